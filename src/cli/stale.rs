//! Says how the files in a folder differ from a fresh compilation.

use std::path::Path;

use itertools::Itertools;
use oneplan::Compiled;
use oneplan::error::Quoted;
use oneplan_format::{File, Plan};
use serde_json::Value;

use crate::markup::{annotation, shown};
use crate::{Verdict, note, print};

pub fn report(compiled: &Compiled, folder: &Path, annotate: bool) -> anyhow::Result<Verdict> {
    let (plan, mut report) = (folder.join(compiled.plan_name()), changes(compiled, folder));
    if report.is_empty() {
        print(format_args!("{}: up to date", shown(&plan)))?;
        return Ok(Verdict::Yes);
    }
    report.push("remedy: run `oneplan compile` on the model, and commit what it writes".into());
    print(format_args!("{}: stale\n  {}", shown(&plan), report.join("\n  ")))?;
    if annotate {
        note(annotation(&plan, "oneplan: stale plan", &report.join("\n")));
    }
    Ok(Verdict::No)
}

/// One line for each change. There are none if the folder is up to date.
fn changes(compiled: &Compiled, folder: &Path) -> Vec<String> {
    let read = |name: &str| {
        std::fs::read(folder.join(name))
            .map_err(|error| format!("cannot read {}: {error}", Quoted(name)))
    };
    let parse = |bytes: Vec<u8>| {
        Plan::parse(&bytes).map_err(|error| error.to_string().lines().take(1).collect())
    };
    let mut changes = match read(&compiled.plan_name()).and_then(parse) {
        Ok(old) => plan_changes(&old, &compiled.plan, compiled.sources),
        Err(why) => return vec![why],
    };
    for (file, fresh) in compiled.contents() {
        match read(&file.path) {
            Ok(bytes) if file.check(&bytes).is_ok() => {}
            Ok(bytes) => changes.push(file_change(file, &bytes, fresh)),
            Err(why) => changes.push(why),
        }
    }
    changes
}

fn plan_changes(old: &Plan, new: &Plan, sources: usize) -> Vec<String> {
    let mut changes = Vec::new();
    for (was, is) in old.files.iter().zip(&new.files).take(sources).filter(|(was, is)| was != is) {
        changes.push(format!(
            "the model file {} has changed: {} bytes with SHA-256 {:.12}... became {} with {:.12}...",
            Quoted(&is.path), was.size, was.sha256, is.size, is.sha256
        ));
    }
    let (old, new) = (old.to_json(), new.to_json());
    let sections =
        [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|plan| plan.keys());
    let reported = !changes.is_empty();
    for section in sections.unique().filter(|&name| !reported || name != "files") {
        changes.extend(first_difference(section.clone(), &old[section], &new[section]));
    }
    changes
}

fn first_difference(place: String, old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        _ if old == new => None,
        (Value::Array(old), Value::Array(new)) if old.len() != new.len() => {
            Some(format!("{place} had {} entries, and now has {}", old.len(), new.len()))
        }
        (Value::Array(old), Value::Array(new)) => (0..old.len())
            .find_map(|at| first_difference(format!("{place}[{at}]"), &old[at], &new[at])),
        (Value::Object(was), Value::Object(is)) => was.keys().chain(is.keys()).find_map(|key| {
            first_difference(format!("{place}.{}", key.escape_debug()), &old[key], &new[key])
        }),
        _ => {
            let spell = |value: &Value| match value {
                Value::Null => "absent".into(),
                _ => format!("{:.80}", value.to_string().replace(char::is_control, " ")),
            };
            Some(format!("{place} was {}, and is now {}", spell(old), spell(new)))
        }
    }
}

fn file_change(file: &File, found: &[u8], fresh: &[u8]) -> String {
    let name = Quoted(&file.path);
    let (Ok(found), Ok(fresh)) = (str::from_utf8(found), str::from_utf8(fresh)) else {
        return format!("{name} differs from the file that the plan needs");
    };
    let same = found.lines().zip(fresh.lines()).take_while(|(found, fresh)| found == fresh);
    format!("{name} differs from line {}", same.count() + 1)
}

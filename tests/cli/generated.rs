//! What the scheduler and the templates make of a scorer, an encoder and a decoder, for a reviewer
//! to read. `INSTA_UPDATE=always` writes the snapshots again.

use crate::user::Folder;

const FAMILIES: [(&str, &str); 3] = [("scorer", "base"), ("encoder", "bert"), ("decoder", "gpt2")];

#[test]
fn schedules_are_as_reviewed() {
    for (family, model) in FAMILIES {
        let ran = Folder::with(&[model]).run(&format!("inspect {model}.onnx --schedule")).exits(0);
        insta::assert_snapshot!(format!("{family}-schedule"), ran.out);
    }
}

#[test]
fn shaders_are_as_reviewed() {
    for (family, model) in FAMILIES {
        let ran = Folder::with(&[model]).run(&format!("inspect {model}.onnx --wgsl")).exits(0);
        insta::assert_snapshot!(format!("{family}-wgsl"), ran.out);
    }
}

#[test]
fn the_readable_wgsl_and_the_schedule_are_those_of_the_plan() {
    let folder = Folder::with(&["bert"]);
    let mut compiled = oneplan::compile_file(crate::common::model("bert"), &Default::default());
    let oneplan::Compiled { plan, files, .. } = compiled.as_mut().unwrap();

    let shown = folder.run("inspect bert.onnx --schedule").exits(0).out;
    let numbered = shown.lines().filter_map(|line| line.trim_start().split_once("  "));
    let numbered = numbered.filter(|(number, _)| number.parse::<usize>().is_ok());
    let templates = numbered.map(|(_, rest)| rest.split(' ').next().unwrap());
    let dispatches = plan.variants.iter().flat_map(|variant| &variant.dispatches);
    let entries = dispatches.map(|dispatch| &plan.kernels[dispatch.kernel].entry);
    itertools::assert_equal(templates, entries.map(|name| name.trim_end_matches(char::is_numeric)));

    let mut files = Vec::from_iter(files.iter().map(|bytes| bytes.to_vec()));
    let readable = folder.run("inspect bert.onnx --wgsl").exits(0).out;
    crate::common::edit_wgsl(plan, &mut files, |_| readable);
    crate::common::assert_plays(plan, &files, &crate::common::cases(&crate::common::model("bert")));
}

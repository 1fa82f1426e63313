//! The plans that both players must pass.

use oneplan::cases::{Case, Request, Worst};
use oneplan_format::{Error as Format, Plan};
use oneplan_runtime::{Error, Player};
use serde_json::Value;

use crate::common::{gpu, repository};

fn lines(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(repository(&format!("conformance/{name}.jsonl"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn play(player: &mut Player, line: &Value) {
    let about = &line["about"];
    let prepared = Case::parse(&line.to_string()).and_then(|mut case| {
        if let Request::Question(question) = &mut case.request {
            question.truncate = line["truncate"] == true;
        }
        Ok((case.request.clone().into_call(player.plan())?, case))
    });
    assert_eq!(prepared.is_err(), line["error"].is_string(), "{about}: {prepared:?}");
    let Ok((call, case)) = prepared else { return };
    let outputs = player.run_blocking(&call).unwrap_or_else(|error| panic!("{about}: {error}"));
    let worst = Worst::of(player.plan(), &outputs, &case.expected).unwrap();
    assert!(
        !case.expected.is_empty() && worst.error <= player.plan().tolerance,
        "{about}: {worst}"
    );
    if let Request::Question(question) = case.request {
        assert_eq!(question.choice(&outputs).unwrap().index, line["choice"], "{about}");
    }
}

#[test]
fn every_plan_gives_its_answers() {
    let mut played = 0;
    for entry in std::fs::read_dir(repository("conformance")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        let Some(name) = name.strip_suffix(".plan.json") else { continue };
        let (plan, files) = Plan::read(&path).unwrap();
        let mut player = Player::load(gpu(), plan, &files).unwrap();
        lines(name).iter().for_each(|line| play(&mut player, line));
        played += 1;
    }
    assert!(played >= 6);
}

#[test]
fn every_damaged_plan_fails_with_its_kind_of_error() {
    let intact = std::fs::read(repository("conformance/weights.plan.json")).unwrap();
    let intact: Value = serde_json::from_slice(&intact).unwrap();
    let case = Case::parse(&lines("weights")[0].to_string()).unwrap();
    let attempt = |plan: Value| {
        let plan = Plan::parse(plan.to_string().as_bytes())?;
        let files = plan.read_files(&repository("conformance"))?;
        let call = case.request.clone().into_call(&plan).unwrap();
        Player::load(gpu(), plan, &files)?.run_blocking(&call)
    };
    assert!(attempt(intact.clone()).is_ok());
    for edit in lines("damaged") {
        let mut plan = intact.clone();
        *plan.pointer_mut(edit["at"].as_str().unwrap()).unwrap() = edit["value"].clone();
        let error = attempt(plan).err().unwrap_or_else(|| panic!("{} was played", edit["about"]));
        let kind = match error {
            Error::Format(Format::Read { .. }) => "read",
            Error::Format(Format::Changed { .. }) => "hash",
            Error::Probe { .. } => "probe",
            _ => "plan",
        };
        assert_eq!(kind, edit["error"], "{}: {error}", edit["about"]);
    }
}

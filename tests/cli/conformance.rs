//! The plans that both players must pass.

use std::collections::BTreeMap;

use oneplan::cases::{Case, Request, Worst};
use oneplan_format::{Call, Element, Error as Format, Plan, Tensor};
use oneplan_runtime::{Error, Player, Session};
use serde_json::{Value, json};

use crate::common::{gpu, repository};

fn lines(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(repository(&format!("conformance/{name}.jsonl"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn load(name: &str) -> Player {
    let (plan, files) = Plan::read(&repository(&format!("conformance/{name}.plan.json"))).unwrap();
    Player::load(gpu(), plan, &files).unwrap()
}

/// The call of a case whose inputs are flat lists that may hold fractions.
fn call_with_floats(plan: &Plan, inputs: &Value) -> Result<Call, Format> {
    let lists: BTreeMap<String, Vec<f64>> = serde_json::from_value(inputs.clone()).unwrap();
    let tensor = |(name, data): (_, Vec<_>)| (name, Tensor { shape: vec![data.len()], data });
    plan.bind_numbers(&Vec::from_iter(lists.into_iter().map(tensor)))
}

fn prepare(plan: &Plan, line: &Value) -> Result<(Call, Case), Box<dyn std::error::Error>> {
    if plan.inputs.iter().any(|input| input.element == Element::F32) {
        let expected = json!({"inputs": {}, "outputs": line["outputs"]});
        return Ok((call_with_floats(plan, &line["inputs"])?, Case::parse(&expected.to_string())?));
    }
    let mut case = Case::parse(&line.to_string())?;
    if let Request::Question(question) = &mut case.request {
        question.truncate = line["truncate"] == true;
    }
    Ok((case.request.clone().into_call(plan)?, case))
}

fn play(player: &mut Player, sessions: &mut BTreeMap<String, Session>, line: &Value) {
    let about = &line["about"];
    let prepared = prepare(player.plan(), line);
    assert_eq!(prepared.is_err(), line["error"].is_string(), "{about}: {prepared:?}");
    let Ok((call, case)) = prepared else { return };
    let outputs = match line["session"].as_str() {
        Some(name) => {
            let session = sessions.entry(name.into()).or_insert_with(|| player.session().unwrap());
            player.run_in_blocking(session, &call)
        }
        None => player.run_blocking(&call),
    };
    let outputs = outputs.unwrap_or_else(|error| panic!("{about}: {error}"));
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
        let (mut player, mut sessions) = (load(name), BTreeMap::new());
        lines(name).iter().for_each(|line| play(&mut player, &mut sessions, line));
        played += 1;
    }
    assert!(played >= 9);
}

#[test]
fn only_its_own_calls_change_a_session() {
    let (mut player, mut other) = (load("state"), load("state"));
    let call = Call { dims: vec![1], inputs: vec![vec![3]] };
    let mut session = player.session().unwrap();
    for total in [3.0, 6.0, 9.0] {
        assert_eq!(player.run_in_blocking(&mut session, &call).unwrap()[0].data, [total]);
        player.wake().unwrap();
        let answers = player.run_all_blocking(&[call.clone(), call.clone()]).unwrap();
        assert!(answers.iter().all(|outputs| outputs[0].data == [3.0]));
        let error = other.run_in_blocking(&mut session, &call).unwrap_err();
        assert!(error.to_string().contains("another player's"), "{error}");
    }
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

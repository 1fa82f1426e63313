//! Each pattern has an example: a sketch, a blank line, and one changed node that is a near miss.

use oneplan::recognise::Library;

use crate::{common, sketch};

#[test]
fn each_pattern_accepts_its_example_and_refuses_its_near_miss() {
    let mut refusals = String::new();
    for pattern in &Library::built_in().unwrap().layers {
        let path =
            common::repository(&format!("tests/recognise/examples/{}.example", pattern.name));
        let text =
            std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let text = text.lines().collect::<Vec<_>>();
        let [example @ .., "", edit] = &text[..] else { panic!("{path:?} has no near miss") };

        let model = sketch::accepted(&example.join("\n"));
        assert_eq!(model.layers.last().unwrap().pattern, pattern.name);

        let result = |line: &str| line.split(' ').next().map(str::to_owned);
        let edited =
            example.iter().map(|&line| if result(line) == result(edit) { edit } else { line });
        let refusal = sketch::refusal(&edited.collect::<Vec<_>>().join("\n"));
        refusals += &format!("{}, with {edit}: {refusal}\n\n", pattern.name);
    }
    insta::assert_snapshot!("near-misses", refusals);
}

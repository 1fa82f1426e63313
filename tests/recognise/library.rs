//! Patterns are checked as a set, and a new element-wise one needs no code.

use itertools::Itertools;
use oneplan::recognise::{Library, recognise_with};

use crate::{common, sketch};

const HEAD: &str = "layer map\nrows r\nfeatures c\n";

fn with(text: &str) -> Result<Library, String> {
    let mut files: Vec<(&str, &str)> = Library::built_in_files().collect();
    files.push(("zz", text));
    Library::load(files).map_err(|error| error.to_string())
}

#[test]
fn two_patterns_that_match_equally_do_not_load() {
    let ties = [
        ("relu", "tensors y\nout[r,c] = relu(y[r,c])"),
        ("relu", "tensors y\nnumbers k\nout[r,c] = k * relu(y[r,c])"),
        ("residual", "tensors p q\nout[r,c] = q[r,c] + p[r,c]"),
        ("residual", "tensors p q\nout[r,c] = p[r,c] - q[r,c]"),
        ("positions", "tensors p\nweights w\nout[r,c] = w[c] + p[r,c]"),
        ("silu", "tensors p q\nout[r,c] = tanh(p[r,c]) * q[r,c]"),
    ];
    for (rival, body) in &ties[..5] {
        let message = with(&format!("{HEAD}{body}")).unwrap_err();
        let names_both = message.starts_with("zz.pattern, line")
            && message.contains(&format!("as well as {rival}.pattern, line"));
        assert!(names_both, "{message}");
    }
    // Both match `tanh(a) * sigmoid(tanh(a))`, though neither is an instance of the other.
    assert!(with(&format!("{HEAD}{}", ties[5].1)).unwrap_err().contains(ties[5].0));

    let twice = "tensors x\nout[r,c] = erf(x[r,c])\nout[r,c] = 2 * erf(x[r,c])";
    assert!(with(&format!("{HEAD}{twice}")).unwrap_err().contains("two of its alternatives"));
    assert!(with(&format!("{HEAD}tensors x\nout[r,c] = erf(x[r,c])")).is_ok());
}

#[test]
fn the_order_of_the_patterns_decides_nothing() {
    let mut reversed = with("missing it\nrows r\ntensors x\nout[r] = erf(x[r])").unwrap();
    reversed.layers.reverse();
    let one_class =
        sketch::graph("ids = Input {2,1} \n x = Gather [9] ids \n y = Softmax x axis=1");
    let files = common::models_in(&common::repository("tests/models"));
    for graph in files.iter().map(|path| crate::read_file(path)).chain([one_class]) {
        let patterns = |library| {
            let model = recognise_with(library, &graph, &[("slots".into(), 5)].into()).unwrap();
            model.layers.into_iter().map(|layer| layer.pattern).collect_vec()
        };
        assert_eq!(patterns(&reversed), patterns(Library::built_in().unwrap()));
    }
}

#[test]
fn slots_are_checked_against_their_builder() {
    let linear = "layer linear\nrows r\nfeatures k c\ntensors x\n";
    let product = "scale * sum(k) x[r,k] * matrix[k,c]";
    let faults = [
        ("layer convolution\nrows r\ntensors x\nout[r] = erf(x[r])".into(), "there is no layer"),
        (
            format!("{linear}weights matrix\nout[r,c] = sum(k) x[r,k] * matrix[k,c]"),
            "needs the number `scale`",
        ),
        (
            format!(
                "{linear}weights matrix offset\nnumbers scale\nout[r,c] = offset[c] + {product}"
            ),
            "no use for the weight `offset[c]`",
        ),
        (
            format!("{linear}weights matrix\nnumbers scale\nout[r,c] = {product}")
                .replace("[k,c]", "[c,k]"),
            "no use for the weight `matrix[c,k]`",
        ),
        (
            format!("{linear}masks matrix\nnumbers scale\nout[r,c] = {product}"),
            "no use for the mask `matrix[k,c]`",
        ),
        (
            "layer first\nrows r\nfeatures p c\ntensors x\nout[r,c] = pick(p = 1) x[r,p,c]".into(),
            "`rows r p`",
        ),
        (format!("{HEAD}tensors x\nout[r,c] = cumsum(c) x[r,c]"), "`cumsum` is not"),
        (
            format!("{HEAD}tensors x y\nout[r,c] = max(x[r,c], y[r])"),
            "cannot read the tensor `y[r]`",
        ),
        (format!("{HEAD}tensors x\nothers y\nout[r,c] = max(x[r,c], y[r,c])"), "cannot read"),
    ];
    for (text, fault) in faults {
        let message = with(&text).unwrap_err();
        assert!(message.starts_with("zz.pattern, line") && message.contains(fault), "{message}");
    }
}

/// A pattern's body, and the nodes that compute the same from `x`, `z` and the mask `real`.
const FORMULAS: [(&str, &str); 8] = [
    (
        "tensors x\nout[r,c] = 1 / (2.5 + erf(x[r,c]))",
        "e = Erf x \n s = Add e 2.5 \n y = Div 1.0 s",
    ),
    ("tensors x\nout[r,c] = erf(x[r,c] / 4 - 0.1)", "q = Div x 4.0 \n s = Sub q 0.1 \n y = Erf s"),
    (
        "tensors x\nnumbers cap\nout[r,c] = cap * erf(x[r,c] / cap)",
        "q = Div x 0.3 \n t = Erf q \n y = Mul t 0.3",
    ),
    ("tensors x z\nout[r,c] = max(x[r,c], z[r,c])", "y = Max z x"),
    (
        "tensors x z\nout[r,c] = erf(x[r,c]) / sqrt(softplus(z[r,c]))",
        "p = Softplus z \n root = Sqrt p \n e = Erf x \n y = Div e root",
    ),
    (
        "tensors x\nweights w\nmasks m\nout[r,c] = where(m[r], sigmoid(x[r,c]), w[c])",
        "s = Sigmoid x \n y = Where real s [5]",
    ),
    (
        "tensors x\nweights w v\nout[r,c] = max(w[c], relu(x[r,c]) * v[c])",
        "p = Relu x \n q = Mul p [5] \n y = Max q [5]",
    ),
    (
        "tensors x z\nout[r,c] = where(isnan(x[r,c]), z[r,c], x[r,c])",
        "odd = IsNaN x \n y = Where odd z x",
    ),
];

#[test]
fn a_formula_may_use_all_of_the_language_on_the_cpu_and_the_gpu() {
    for (body, nodes) in FORMULAS {
        let graph = sketch::graph(&format!(
            "ids = Input {{n,3}} \n x = Gather [9,5] ids \n z = Gather [9,5] ids
            flags = Greater ids 0 \n real = Unsqueeze flags {{2}} \n {nodes}"
        ));
        let library = with(&format!("{HEAD}{body}")).unwrap_or_else(|error| panic!("{error}"));
        let model = recognise_with(&library, &graph, &Default::default());
        let model = model.unwrap_or_else(|error| panic!("{body}: {error}"));
        assert_eq!(model.layers.last().unwrap().pattern, "zz", "{body}");
        assert_eq!(crate::disagreement(&graph, &model, 1), None, "{body}");

        // A player answers only once its probe has, and a probe holds the evaluator's numbers.
        let (plan, files) = common::emitted(&graph, &model);
        common::players(&plan, &files).iter_mut().for_each(|player| player.wake().unwrap());
    }
}

//! Each operation by itself, against the reference interpreter's.

use itertools::{Itertools, izip};
use oneplan_css::{BankUse, Choice, Column, Expr, Field, Machine, Scorer};
use oneplan_layers::scalar::Unary;

use crate::assert_near;
use crate::browser::{Browser, Screen, USUAL, ZOOMS};
use crate::user::Folder;

/// A page that shows each of some results on a row of its own.
fn page(mut machine: Machine, results: Vec<Expr>) -> Folder {
    let choice = || Choice { label: "x".into(), empty: false, sets: Vec::new() };
    let options =
        results.iter().map(|_| Field { label: "x".into(), cell: None, choices: vec![choice()] });
    let scorer = Scorer { title: "test".into(), context: Vec::new(), options: options.collect() };
    let folder = Folder::with(&[]);
    let own = machine.value([by_row(results)]);
    for file in scorer.page(machine, own).unwrap() {
        folder.write(&file.path, file.bytes);
    }
    folder
}

fn computed(machine: Machine, results: Vec<Expr>, screen: Screen) -> Vec<f32> {
    let count = results.len();
    let folder = page(machine, results);
    let mut browser = Browser::open(&folder.path("index.html"), screen);
    assert_eq!(browser.run(), "done");
    browser.outputs(count)
}

fn random(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}

fn spelled(numbers: &[f32]) -> Vec<Expr> {
    numbers.iter().map(|&x| x.into()).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    izip!(a, b).map(|(a, b)| a * b).sum()
}

fn rounded(matrix: &[Vec<f32>]) -> Vec<Column> {
    matrix.iter().map(|column| Column::rounded(column)).collect()
}

/// The current row's number, of one for each row.
fn by_row(numbers: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
    Expr::sum(numbers.into_iter().enumerate().map(|(row, x)| Expr::row().equals(row) * x))
}

#[test]
fn products_hold_at_their_extremes_and_at_any_zoom() {
    // The input is all but as long as it may be, and the first two columns lie along it.
    let x = random(1, 600).iter().map(|x| 3.999 * x.signum() / 600_f32.sqrt()).collect_vec();
    let along = |factor: f32| x.iter().map(|x| x.signum() * factor).collect_vec();
    let matrix = [along(0.3), along(-0.3), random(2, 600), vec![0.7; 600], vec![0.0; 600]];
    let bias = random(4, matrix.len());
    let expected = izip!(&matrix, &bias).map(|(column, bias)| dot(column, &x) + bias).collect_vec();
    // The first width sends the sums over the bus, and the second through the relay.
    for (width, zoom) in [2, 5].into_iter().cartesian_product(ZOOMS) {
        let mut machine = Machine::new(8, width).unwrap();
        let (input, matrix) =
            (machine.value(spelled(&x)), machine.matrix(&rounded(&matrix), &[1.0; 600]).unwrap());
        let sums = machine.product(input, &matrix, &bias).unwrap();
        let sums = machine.spelling(sums);
        assert_near(&computed(machine, sums, zoom), &expected, 2e-3);
    }
}

#[test]
fn a_loud_input_drowns_no_others_and_lopsided_codes_stay_exact() {
    let (mut x, mut ranges) = (random(1, 100), [1.0; 100]);
    (x[7], ranges[7]) = (120.0, 120.0);
    let codes = |seed, middle: f32| {
        let mut codes =
            random(seed, 100).iter().map(|x| (x * 127.0).round() + middle).collect_vec();
        codes[7] = 0.0;
        codes.iter().map(|code| code / 64.0).collect_vec()
    };
    let weights = [codes(2, 0.0), codes(3, 100.0), codes(4, -30.0)];
    let columns = weights.iter().map(|column| Column::exact(column, 1.0 / 64.0).unwrap());
    let mut machine = Machine::new(8, 128).unwrap();
    let matrix = machine.matrix(&columns.collect_vec(), &ranges).unwrap();
    let (input, index) = (machine.value(spelled(&x)), machine.value([1.into()]));
    let sums = machine.product(input, &matrix, &[0.0; 3]).unwrap();
    let column = machine.column(index, &matrix).unwrap();
    let results = [machine.spelling(sums), machine.spelling(column)[5..10].to_vec()].concat();
    let expected = weights.iter().map(|column| dot(column, &x)).chain(weights[1][5..10].to_vec());
    assert_near(&computed(machine, results, ZOOMS[0]), &expected.collect_vec(), 5e-3);
}

#[test]
fn a_table_gives_each_entry_across_its_pages() {
    let table = [random(1, 40_000), random(2, 40_000)];
    let entries = [0_usize, 63, 64, 4095, 4096, 39_999];
    let mut machine = Machine::new(8, 8).unwrap();
    let entry = machine.value([by_row(entries)]);
    let found = machine.look_up(entry, &table).unwrap();
    let found = machine.spelling(found);
    let results = (0..entries.len()).map(|row| found[row % 2].clone()).collect();
    let expected =
        entries.iter().enumerate().map(|(row, &entry)| table[row % 2][entry]).collect_vec();
    assert_near(&computed(machine, results, USUAL), &expected, 1e-4);
}

#[test]
fn the_longest_relay_and_the_widest_bus_fit_one_page() {
    let (x, matrix) = (random(1, 900), (0..4000).map(|seed| random(seed + 2, 900)).collect_vec());
    let mut machine = Machine::new(3, 900).unwrap();
    let entry = machine.value([0.into()]);
    let found = machine.look_up(entry, &x.iter().map(|&x| vec![x]).collect_vec()).unwrap();
    let loaded = machine.matrix(&rounded(&matrix), &[1.0; 900]).unwrap();
    let sums = machine.product(found, &loaded, &[0.0; 4000]).unwrap();
    let (sums, some) = (machine.spelling(sums), [0, 900, 3999]);
    let found = computed(machine, some.map(|at| sums[at].clone()).into(), USUAL);
    assert_near(&found, &some.map(|at| dot(&matrix[at], &x)), 1e-2);
}

#[test]
fn the_greatest_of_many_sums_is_picked_and_the_first_of_equals() {
    let mut matrix = (0..7000).map(|seed| random(seed, 6)).collect_vec();
    let (inputs, mut bias) = ([1, 2, 3, 4].map(|seed| random(9000 + seed, 6)), random(0, 7000));
    let along = inputs[0].iter().map(|x| 2.0 * x.signum()).collect_vec();
    for twin in [6500, 6999] {
        (matrix[twin], bias[twin]) = (along.clone(), 0.0);
    }
    let best = |x: &Vec<f32>| {
        let logits = izip!(&matrix, &bias).map(|(column, bias)| -dot(column, x) - bias);
        logits.position_min_by(f32::total_cmp).unwrap() as f32
    };
    let expected = inputs.iter().map(best).collect_vec();
    assert_eq!(expected[0], 6500.0);
    for zoom in ZOOMS {
        let mut machine = Machine::new(4, 6).unwrap();
        let x = machine.value((0..6).map(|at| by_row(inputs.iter().map(|x| x[at]))));
        let matrix = machine.matrix(&rounded(&matrix), &[1.0; 6]).unwrap();
        let picked = machine.pick(x, &matrix, &bias);
        assert_eq!(computed(machine, vec![picked; 4], zoom), expected);
    }
}

#[test]
fn attention_and_means_read_kept_rows() {
    const ROWS: usize = 9;
    const SIZE: usize = 40;
    let [keys, values] =
        [0, 100].map(|seed| (0..ROWS as u64).map(|row| random(seed + row, 2 * SIZE)).collect_vec());
    let query = random(200, 2 * SIZE);
    let mut machine = Machine::new(ROWS, 2 * SIZE).unwrap();
    let mut store = |rows: &[Vec<f32>], usage| {
        let x = machine.value((0..2 * SIZE).map(|at| by_row(rows.iter().map(|row| row[at]))));
        machine.store(x, ROWS, usage, &[1.0; 2 * SIZE]).unwrap()
    };
    let banks = [store(&keys, BankUse::Keys(2)), store(&values, BankUse::Values(2))];
    let (whole, rows) = (store(&values, BankUse::Values(1)), store(&values, BankUse::Rows));
    machine.end_pass(ROWS);
    let x = machine.value(spelled(&query));
    let counts = |row: usize| usize::from(row != 4);
    let found = [
        machine.attend(x, banks, |row, dot| (dot, counts(row).into())),
        machine.mean((0..ROWS).map(|row| counts(row).into()).collect(), 1.0, whole),
        machine.recall(7.into(), rows),
    ];
    let channels = [0, 39, 79];
    let found = found.map(|x| machine.spelling(x.unwrap()));
    let results = found.iter().flat_map(|x| channels.map(|at| x[at].clone())).collect();

    let mixed = |at: usize, weight: &dyn Fn(usize) -> f32| {
        let weights = (0..ROWS).map(|row| weight(row) * counts(row) as f32).collect_vec();
        dot(&weights, &values.iter().map(|row| row[at]).collect_vec()) / weights.iter().sum::<f32>()
    };
    let score = |at: usize, row: usize| {
        dot(&query[at / SIZE * SIZE..][..SIZE], &keys[row][at / SIZE * SIZE..])
    };
    let expected = [
        channels.map(|at| mixed(at, &|row| Unary::Exp.float(score(at, row)))),
        channels.map(|at| mixed(at, &|_| 1.0)),
        channels.map(|at| values[7][at]),
    ];
    assert_near(&computed(machine, results, ZOOMS[1]), expected.as_flattened(), 1e-3);
}

#[test]
fn norm_softmax_and_activations() {
    let mut machine = Machine::new(64, 8).unwrap();
    let (x, gain, shift) = ([-30.0, 0.7, -0.2, 0.7, 0.1], random(1, 5), random(2, 5));
    let input = machine.value(spelled(&x));
    let normed = machine.norm(input, &gain, &shift, 0.5);
    let mut results = machine.spelling(normed);
    let mean = x.iter().sum::<f32>() / 5.0;
    let deviation = (x.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / 5.0 + 0.5).sqrt();
    let mut expected = izip!(x, gain, shift)
        .map(|(x, gain, shift)| (x - mean) / deviation * gain + shift)
        .collect_vec();

    let counted = [1.0, 0.0, 1.0, 1.0, 1.0];
    results.extend(machine.softmax(izip!(spelled(&x), spelled(&counted)).collect()));
    let powers = izip!(x, counted).map(|(x, counts)| Unary::Exp.float(x) * counts).collect_vec();
    expected.extend(powers.iter().map(|power| power / powers.iter().sum::<f32>()));

    let spellings: [fn(Expr) -> Expr; 4] = [Expr::erf, Expr::sigmoid, Expr::softplus, Expr::tanh];
    for (op, spell) in izip!([Unary::Erf, Unary::Sigmoid, Unary::Softplus, Unary::Tanh], spellings)
    {
        for x in [-1e4, -1.3, 0.0, 0.4, 1e4] {
            results.push(spell(x.into()));
            expected.push(op.float(x));
        }
    }
    results.push(Expr::row().below(99).select(0.5, f32::NEG_INFINITY));
    expected.push(0.5);
    assert_near(&computed(machine, results, USUAL), &expected, 1e-4);
}

#[test]
fn a_number_beyond_its_bank_stops_the_page() {
    let mut machine = Machine::new(4, 1).unwrap();
    let row = machine.value([Expr::row()]);
    machine.store(row, 4, BankUse::Rows, &[2.5]).unwrap();
    machine.end_pass(4);
    let folder = page(machine, spelled(&[1.0, 2.0]));
    let mut browser = Browser::open(&folder.path("index.html"), USUAL);
    assert_eq!(browser.run(), "out-of-range");
    assert!(!browser.rendered().contains("chosen"));
}

/// A page that looks up two numbers and keeps them for two steps, with some rules added.
fn spoiled(rules: &str) -> Folder {
    let mut machine = Machine::new(2, 2).unwrap();
    let entry = machine.value([0.into()]);
    let [first, ..] = [(); 4].map(|()| machine.look_up(entry, &[vec![1.0], vec![2.0]]).unwrap());
    let first = machine.spelling(first);
    let folder = page(machine, first);
    folder.write("model.css", folder.text("model.css") + rules);
    folder
}

#[test]
fn a_browser_that_lacks_a_font_or_a_feature_never_starts() {
    let no_font = spoiled("");
    std::fs::remove_file(no_font.path("fonts/u1.woff")).unwrap();
    let lacking =
        ["* { anchor-name: none !important }", "* { font-variation-settings: normal !important }"];
    for folder in [no_font].into_iter().chain(lacking.map(spoiled)) {
        let mut browser = Browser::open(&folder.path("index.html"), USUAL);
        browser.set("run", "checked", true);
        // The ruler shows that the timelines are being read.
        browser.wait_until(
            "getComputedStyle(document.querySelector('#state')).getPropertyValue('--pruler') > 0",
        );
        assert!(browser.shows("waiting"));
        assert_eq!(browser.number("#state", "step"), 0.0);
    }
}

#[test]
fn a_browser_that_forgets_a_register_stops_the_page() {
    for (rules, end) in
        [("", "done"), (".asleep { content-visibility: visible !important }", "lost")]
    {
        let folder = spoiled(rules);
        assert_eq!(Browser::open(&folder.path("index.html"), USUAL).run(), end);
    }
}

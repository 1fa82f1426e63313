//! Each operation by itself, against the reference interpreter's.

use itertools::{Itertools, izip};
use oneplan::scalar::Unary;
use oneplan_css::{Choice, Column, Expr, Field, Machine, Scorer};

use crate::assert_near;
use crate::browser::Browser;
use crate::user::Folder;

/// A page that shows each of some results on a row of its own.
fn page(machine: Machine, results: Vec<Expr>) -> Folder {
    let choice = || Choice { label: "x".into(), empty: false, sets: Vec::new() };
    let options =
        results.iter().map(|_| Field { label: "x".into(), cell: None, choices: vec![choice()] });
    let scorer = Scorer { title: "test".into(), context: Vec::new(), options: options.collect() };
    let own = results.into_iter().enumerate().map(|(row, x)| Expr::row().equals(row) * x);
    let folder = Folder::with(&[]);
    for file in scorer.page(machine, Expr::sum(own)).unwrap() {
        folder.write(&file.path, file.bytes);
    }
    folder
}

fn computed(machine: Machine, results: Vec<Expr>, flags: &[&str]) -> Vec<f32> {
    let count = results.len();
    let folder = page(machine, results);
    let mut browser = Browser::open(&folder.path("index.html"), flags);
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

#[test]
fn products_hold_at_their_extremes_and_at_any_zoom() {
    // Every input is all but at its bound, so the first two columns give the widest and narrowest box.
    let x = random(1, 600).iter().map(|x| 3.999 * x.signum()).collect_vec();
    let along = |factor: f32| x.iter().map(|x| x.signum() * factor).collect_vec();
    let matrix = [along(0.3), along(-0.3), random(2, 600), random(3, 600), vec![0.0; 600]];
    let bias = random(4, matrix.len());
    let dot = |(column, bias): (&Vec<f32>, &f32)| {
        izip!(column, &x).map(|(w, x)| w * x).sum::<f32>() + bias
    };
    let expected = izip!(&matrix, &bias).map(dot).collect_vec();
    for flags in [
        ["--force-device-scale-factor=0.67", "--window-size=300,200"],
        ["--force-device-scale-factor=3.3", "--hide-scrollbars"],
    ] {
        let mut machine = Machine::new(8, 8).unwrap();
        let columns = matrix.iter().map(|column| Column::rounded(column)).collect_vec();
        let input = machine.value(spelled(&x));
        let sums = machine.product(input, &columns, &bias).unwrap();
        let sums = machine.spelling(sums);
        assert_near(&computed(machine, sums, &flags), &expected, 3e-3);
    }
}

#[test]
fn a_table_gives_each_entry_across_its_fonts() {
    let table = [random(1, 40_000), random(2, 40_000)];
    let entries = [0, 255, 256, 16_383, 16_384, 39_999];
    let mut machine = Machine::new(8, 8).unwrap();
    let entry =
        Expr::sum(entries.iter().enumerate().map(|(row, &entry)| Expr::row().equals(row) * entry));
    let found =
        machine.look_up(entry, &table.each_ref().map(|column| Column::entries(column))).unwrap();
    let found = machine.spelling(found);
    let results = (0..entries.len()).map(|row| found[row % 2].clone()).collect();
    let expected =
        entries.iter().enumerate().map(|(row, &entry)| table[row % 2][entry]).collect_vec();
    assert_near(&computed(machine, results, &[]), &expected, 1e-4);
}

#[test]
fn norm_softmax_activations_and_argmax() {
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

    let (top, place) = machine.argmax(spelled(&x));
    results.extend([top, place]);
    expected.extend([0.7, 1.0]);

    let spellings: [fn(Expr) -> Expr; 4] = [Expr::erf, Expr::sigmoid, Expr::softplus, Expr::tanh];
    for (op, spell) in izip!([Unary::Erf, Unary::Sigmoid, Unary::Softplus, Unary::Tanh], spellings)
    {
        for x in [-1e4, -1.3, 0.0, 0.4, 1e4] {
            results.push(spell(x.into()));
            expected.push(op.float(x));
        }
    }
    assert_near(&computed(machine, results, &[]), &expected, 1e-4);
}

#[test]
fn a_number_beyond_its_bank_stops_the_page() {
    let mut machine = Machine::new(4, 1).unwrap();
    let row = machine.value([Expr::row()]);
    machine.store(row, 4, 1, &[2.5]);
    machine.end_pass(4);
    let folder = page(machine, spelled(&[1.0, 2.0]));
    let mut browser = Browser::open(&folder.path("index.html"), &[]);
    assert_eq!(browser.run(), "out-of-range");
    assert!(!browser.rendered().contains("chosen"));
}

#[test]
fn a_page_without_one_of_its_fonts_never_starts() {
    let mut machine = Machine::new(2, 2).unwrap();
    let entry =
        machine.look_up(0.into(), &[Column::entries(&[1.0]), Column::entries(&[2.0])]).unwrap();
    let entry = machine.spelling(entry);
    let folder = page(machine, entry);
    std::fs::remove_file(folder.path("fonts/u0-0.ttf")).unwrap();
    let mut browser = Browser::open(&folder.path("index.html"), &[]);
    browser.set("run", "checked", true);
    // The gauge shows that the timelines are being read.
    browser.wait_until(
        "getComputedStyle(document.querySelector('#state')).getPropertyValue('--gauge') < 4100",
    );
    assert!(browser.shows("waiting"));
    assert_eq!(browser.number("#state", "step"), 0.0);
}

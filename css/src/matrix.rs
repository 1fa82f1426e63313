//! Products with a fixed matrix: a glyph for each output, and an axis for each input.
//!
//! No width can overflow. The page scales the inputs so that their length is at most [`LENGTH`],
//! and then no sum exceeds that times the length of its column, by the Cauchy-Schwarz inequality.

use itertools::{Itertools, MinMaxResult, izip};

use crate::font::{Axis, DesignSpace, Face, Sum, input, letter, ramp, settings};
use crate::relay::relayed;
use crate::step::{Bound, magnitudes};
use crate::{Expr, Machine, Result, Value, at_most, text};

/// The widest result of one product.
pub const MOST_OUTPUTS: usize = 4000;
const LENGTH: f32 = 4.0;
/// A last input is the sum of the others over this. It undoes the centring of a column's codes.
const TOTAL: i16 = 64;

/// The largest magnitude among some numbers, kept above 0 so that it can divide.
pub fn largest(numbers: &[f32]) -> f32 {
    numbers.iter().fold(1e-30, |most, x| x.abs().max(most))
}

/// The weights behind one output: each code times the scale.
#[derive(Clone, Debug)]
pub struct Column {
    codes: Vec<i16>,
    scale: f32,
}

impl Column {
    /// Rounds finite weights to 12 bits.
    pub fn rounded(weights: &[f32]) -> Self {
        let scale = largest(weights) / 2047.0;
        Self { codes: weights.iter().map(|x| (x / scale).round() as i16).collect(), scale }
    }

    /// Keeps weights that are already small multiples of a scale.
    pub fn exact(weights: &[f32], scale: f32) -> Option<Self> {
        let code = |weight: &f32| {
            let (ratio, code) = (weight / scale, (weight / scale).round());
            (code.abs() < 256.0 && (ratio - code).abs() < 1e-3).then_some(code as i16)
        };
        Some(Self { codes: weights.iter().map(code).collect::<Option<_>>()?, scale })
    }

    /// What to take from each code so that all fit a byte, if they are int8 about a zero point.
    fn centre(&self) -> i16 {
        match self.codes.iter().copied().minmax() {
            MinMaxResult::MinMax(low @ -255.., high @ ..=255) if high - low < 256 => {
                0.clamp(high - 127, low + 128)
            }
            _ => 0,
        }
    }

    fn sum(&self, emphases: &[i16]) -> Sum {
        let centre = self.centre();
        let codes = izip!(&self.codes, emphases).map(|(code, emphasis)| (code - centre) * emphasis);
        let deltas = codes.chain([centre * TOTAL]).collect_vec();
        // An input of x has the strength (x + 1) / 2, so the sum is half of the dot product.
        Sum { halves: -deltas.iter().map(|&delta| i64::from(delta)).sum::<i64>(), deltas }
    }
}

/// A bound on the size of a column's sum, and of each of its deltas.
fn reach(sum: &Sum) -> f32 {
    let (centre, codes) = sum.deltas.split_last().expect("the total has a delta");
    let length = codes.iter().map(|&code| f32::from(code).powi(2)).sum::<f32>().sqrt();
    let centre = f32::from(*centre).abs();
    centre.max((length * LENGTH + centre) / 2.0)
}

/// A matrix in a machine's fonts.
pub struct Matrix {
    pub(crate) face: Face,
    /// What a sum of 1 stands for in each column.
    pub(crate) scales: Vec<f32>,
    /// The dot product with a column's codes that reads as 1.
    unit: f32,
    emphases: Vec<i16>,
    is_centred: bool,
}

/// An axis has 14 bits, and one loud input would leave few of them to the rest. So the loudest are
/// divided by a whole number, and their codes are multiplied by it.
fn emphases(ranges: &[f32], columns: &[Column]) -> Vec<i16> {
    let codes = columns.iter().flat_map(|column| &column.codes);
    let most = i16::MAX / codes.fold(255, |most, code| code.abs().max(most));
    let mut loudest = ranges.iter().sorted_by(|a, b| b.total_cmp(a));
    let usual = loudest.nth(ranges.len() / 50).copied().unwrap_or_default();
    ranges.iter().map(|range| ((range / usual) as i16).clamp(1, most)).collect()
}

impl Machine {
    /// Adds a matrix. `ranges` are the usual sizes of its inputs, which only bear on precision.
    pub fn matrix(&mut self, columns: &[Column], ranges: &[f32]) -> Result<Matrix> {
        at_most(MOST_OUTPUTS, ranges.len(), "inputs to one product")?;
        let emphases = emphases(ranges, columns);
        let sums = columns.iter().map(|column| column.sum(&emphases)).collect_vec();
        let reach = sums.iter().map(reach).fold(0.0, f32::max);
        let axes = (0..=ranges.len()).map(input).map(Axis::signed).collect();
        let regions = (0..=ranges.len()).map(|axis| vec![ramp(axis)]).collect();
        let space = DesignSpace::new(axes, regions, reach)?;
        let (unit, is_centred) =
            (2.0 * space.unit(), columns.iter().any(|column| column.centre() != 0));
        let scales = columns.iter().map(|column| column.scale * unit).collect();
        Ok(Matrix { face: self.fonts.add(space, &[sums])?, scales, unit, emphases, is_centred })
    }

    /// The declarations that give `x` to a matrix's font, and the bound that they divide it by.
    pub(crate) fn inputs(&mut self, x: Value, matrix: &Matrix, least: f32) -> (String, Bound) {
        let x = self.elements(x);
        let total =
            self.pin(Expr::sum(x.clone()) / f32::from(TOTAL) * usize::from(matrix.is_centred));
        let x = izip!(x, &matrix.emphases).map(|(x, &emphasis)| x / f32::from(emphasis));
        let mut x = x.collect_vec();
        let length = Expr::hypot(&x) / LENGTH;
        x.push(total);
        let bound = Bound::above(magnitudes(&x).chain([length, least.into()]), self.step());
        let axes = settings(x.into_iter().map(|x| x / bound.size.clone()));
        (format!("font-variation-settings:{axes}"), bound)
    }

    /// `x` times a matrix, plus a bias.
    pub fn product(&mut self, x: Value, matrix: &Matrix, bias: &[f32]) -> Result<Value> {
        at_most(MOST_OUTPUTS, bias.len(), "results from one product")?;
        let (axes, bound) = self.inputs(x, matrix, 0.0);
        let sums = self.sums([matrix.face.declarations(), axes], bias.len(), &bound)?;
        let results = izip!(sums, &matrix.scales, bias);
        Ok(self.value(results.map(|(sum, &scale, &bias)| sum * scale + bias)))
    }

    /// One column of a matrix, which saves storing a table of the same weights.
    pub fn column(&mut self, index: Value, matrix: &Matrix) -> Result<Value> {
        self.early();
        let (id, depth) = (format!("column{}", self.now()), matrix.emphases.len());
        // Each box has the column's letter and one axis at full strength, but the last has none.
        let axes = (0..=depth).map(|axis| format!("'{}' 1", input(axis))).chain(["normal".into()]);
        let boxes = axes.enumerate().map(|(at, axes)| {
            format!(
                "<a style=\"anchor-name:--{};font-variation-settings:{axes}\"></a>",
                relayed(at)
            )
        });
        let boxes = format!("<div class=\"run column\">{}</div>", boxes.collect::<String>());
        self.relay.add_source(&id, &boxes, false);
        let letters = (0..matrix.scales.len()).map(|at| letter(at).to_string());
        self.css += &text::counter_style(&id, 0, letters);
        self.css += &format!(
            "#{id}{{{}}}#{id} a::before{{content:counter(column,{id})}}\n",
            matrix.face.declarations()
        );
        let number = self.elements(index).remove(0).through("round");
        self.step()
            .declare(format_args!("#{id} .run"), format_args!("counter-reset:column {number}"));

        self.step().wake(format_args!("#{id}"));
        let sums = self.relayed(depth + 2, (matrix.unit / 2.0).into())?;
        let none = self.pin(sums[depth + 1].clone());
        let code = |axis: usize, times: i16| {
            ((sums[axis].clone() - none.clone()) / f32::from(times)).through("round")
        };
        let centre = self.pin(code(depth, TOTAL));
        let codes = izip!(0.., &matrix.emphases).map(|(axis, &times)| code(axis, times));
        let codes = self.value(codes.map(|code| code + centre.clone()));
        let scales = matrix.scales.iter().map(|scale| scale / matrix.unit).collect();
        let scale = self.look_up(index, &[scales])?;
        let scale = self.elements(scale).remove(0);
        let codes = self.spelling(codes);
        Ok(self.value(codes.into_iter().map(|code| code * scale.clone())))
    }
}

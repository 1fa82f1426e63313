//! Restates each layer as operations on one row.

use std::collections::HashMap;

use itertools::{Itertools, izip};
use oneplan_css::{Bank, BankUse, Expr, MOST_OUTPUTS, Machine, Matrix, Value};
use oneplan_layers::{Attention, Condition, Hidden, Ids, Kind, LayerId, Map, MapWeight};

use super::inputs::Inputs;
use super::map::{Leaves, is_sum_or_choice};
use super::passes::Passes;
use super::{columns, refusal};
use crate::Result;

pub struct PageBuilder<'p> {
    pub machine: Machine,
    /// The id that the current row looks up, if the page makes it and no input holds it.
    pub token: Option<Value>,
    /// The matrix whose columns are the entries of the table, if there is one.
    pub tied: Option<&'p Matrix>,
    passes: &'p Passes<'p>,
    ranges: &'p [Vec<f32>],
    inputs: Inputs<'p>,
    /// The layers whose current row the pass has at hand.
    values: HashMap<LayerId, Value>,
    /// The layers that later rows or passes read.
    banks: HashMap<(LayerId, BankUse), Bank>,
}

impl<'p> PageBuilder<'p> {
    pub fn new(passes: &'p Passes, ranges: &'p [Vec<f32>], inputs: Vec<Vec<Expr>>) -> Result<Self> {
        let rows = passes.order.iter().map(|&id| passes.rows(id)).fold(1, usize::max);
        let machine = Machine::new(rows, passes.usual_width())?;
        let inputs = Inputs { elements: inputs, dims: passes.dims };
        let (token, tied, values, banks) = Default::default();
        Ok(Self { machine, token, tied, passes, ranges, inputs, values, banks })
    }

    /// Lowers the wanted layers, and leaves the last pass open.
    pub fn lower(&mut self, wanted: impl Fn(LayerId) -> bool) -> Result<()> {
        let passes = self.passes;
        let order: Vec<_> = passes.order.iter().copied().filter(|&id| wanted(id)).collect();
        let mut rows_before = None;
        for pass in order.chunk_by(|&a, &b| passes.pass(a) == passes.pass(b)) {
            if let Some(rows) = rows_before.replace(passes.rows(pass[0])) {
                self.machine.end_pass(rows);
                self.values.clear();
            }
            for (at, &id) in pass.iter().enumerate() {
                if !self.values.contains_key(&id) {
                    let value = self.layer(id, &pass[at + 1..])?;
                    self.keep(id, value)?;
                }
            }
        }
        Ok(())
    }

    /// The current row of a layer, from this pass or from a bank.
    pub fn operand(&mut self, layer: LayerId) -> Result<Value> {
        if !self.values.contains_key(&layer) {
            let value = self.machine.recall(Expr::row(), self.banks[&(layer, BankUse::Rows)])?;
            self.values.insert(layer, value);
        }
        Ok(self.values[&layer])
    }

    fn keep(&mut self, id: LayerId, value: Value) -> Result<()> {
        self.values.insert(id, value);
        for usage in self.passes.stores(id) {
            let bank = self.machine.store(value, self.passes.rows(id), usage, &self.ranges[id])?;
            self.banks.insert((id, usage), bank);
        }
        Ok(())
    }

    fn layer(&mut self, id: LayerId, later: &[LayerId]) -> Result<Value> {
        let (dims, rows) = (self.passes.dims, self.passes.rows(id));
        let layer = &self.passes.model.layers[id];
        if let Some(table) = self.passes.tables.get(&id) {
            let entry = self.machine.value([table.entry.clone()]);
            return Ok(self.machine.look_up(entry, &table.channels)?);
        }
        Ok(match &layer.kind {
            Kind::Embed { ids: Ids::Input(input), table } => {
                let entry = self.token.unwrap_or_else(|| {
                    self.machine.value([by_row(rows, |row| self.inputs.at(*input, row))])
                });
                match self.tied {
                    Some(matrix) => self.machine.column(entry, matrix)?,
                    None => {
                        self.machine.look_up(entry, &columns::of_table(table, table.shape[0])?)?
                    }
                }
            }
            Kind::Map(map) => {
                let Some(elements) = self.map(map, rows, layer.width)? else {
                    return Err(refusal::of_layer(layer, "asks for NaN, which CSS does not keep"));
                };
                self.machine.value(elements)
            }
            Kind::Dot { a, b, scale } => {
                let (a, b) = (self.operand(*a)?, self.operand(*b)?);
                let pairs = izip!(self.machine.spelling(a), self.machine.spelling(b));
                let dot = Expr::sum(pairs.map(|(a, b)| a * b));
                self.machine.value([dot * *scale])
            }
            Kind::Norm { x, gain, shift, epsilon } => {
                let (x, shift) = (self.operand(*x)?, columns::or_zeros(shift, layer.width)?);
                self.machine.norm(x, &columns::finite(gain)?, &shift, *epsilon)
            }
            Kind::Linear { x, .. } => self.linears(*x, id, later)?,
            Kind::Attention(attention) => self.attention(attention)?,
            Kind::Mean { x, length, counted, floor } => {
                let counted = counted.as_ref().unwrap_or(&Condition::Always(true));
                let counts = |row| {
                    Expr::row().equals(row / length.at(dims)) * self.inputs.holds(counted, row)
                };
                let counts = (0..self.passes.rows(*x)).map(counts).collect();
                self.machine.mean(counts, *floor, self.banks[&(*x, BankUse::Values(1))])?
            }
            Kind::First { x, length } => self
                .machine
                .recall(Expr::row() * length.at(dims), self.banks[&(*x, BankUse::Rows)])?,
            Kind::Embed { ids: Ids::Count { .. }, .. }
            | Kind::Softmax { .. }
            | Kind::UnitLength { .. } => {
                return Err(refusal::of_layer(layer, "has no counterpart in CSS"));
            }
        })
    }

    /// Each element of the current row, if CSS has the functions of the formula.
    fn map(&mut self, map: &Map, rows: usize, width: usize) -> Result<Option<Vec<Expr>>> {
        let mut values: Vec<_> = map.operands.iter().map(|&x| self.operand(x)).try_collect()?;
        let mut vectors = Vec::new();
        for weight in &map.weights {
            vectors.push(match weight {
                MapWeight::Vector(vector) => Some(columns::finite(vector)?),
                MapWeight::Table { table, period } => {
                    let period = period.at(self.passes.dims);
                    let entry = self.machine.value([Expr::row().modulo(period)]);
                    values.push(self.machine.look_up(entry, &columns::of_table(table, period)?)?);
                    None
                }
            });
        }
        let flag =
            |condition| self.machine.pin(by_row(rows, |row| self.inputs.holds(condition, row)));
        let flags = map.conditions.iter().map(flag).collect();

        let spell =
            if is_sum_or_choice(&map.formula) { Machine::spelling } else { Machine::elements };
        let mut spelled = values.into_iter().map(|value| spell(&mut self.machine, value));
        let operands = spelled.by_ref().take(map.operands.len()).collect();
        let weight = |vector: Option<Vec<f32>>| match vector {
            Some(vector) => Some(vector.into_iter().map(Expr::from).collect()),
            None => spelled.next(),
        };
        let weights = vectors.into_iter().filter_map(weight).collect();
        let leaves = Leaves { operands, weights, flags };
        Ok((0..width).map(|column| leaves.element(&map.formula, column)).collect())
    }

    /// Later linear layers of the same operand share the step, as far as the bus holds them.
    fn linears(&mut self, x: LayerId, first: LayerId, later: &[LayerId]) -> Result<Value> {
        let (mut all, mut biases, mut runs) = (Vec::new(), Vec::new(), Vec::new());
        for &id in [first].iter().chain(later) {
            let layer = &self.passes.model.layers[id];
            let fits = !self.values.contains_key(&id)
                && !self.passes.tables.contains_key(&id)
                && all.len() + layer.width <= MOST_OUTPUTS;
            if let Kind::Linear { x: own, matrix, bias } = &layer.kind
                && *own == x
                && (id == first || fits)
            {
                let (columns, bias) = columns::of_linear(matrix, bias)?;
                runs.push((id, all.len()..all.len() + layer.width));
                all.extend(columns);
                biases.extend(bias);
            }
        }
        let (matrix, x) = (self.machine.matrix(&all, &self.ranges[x])?, self.operand(x)?);
        let sums = self.machine.product(x, &matrix, &biases)?;
        let sums = self.machine.spelling(sums);
        let values = runs
            .into_iter()
            .map(|(id, run)| (id, self.machine.value(sums[run].to_vec())))
            .collect_vec();
        values[1..].iter().try_for_each(|&(id, value)| self.keep(id, value))?;
        Ok(values[0].1)
    }

    fn attention(&mut self, attention: &Attention) -> Result<Value> {
        let [queries, keys] =
            [&attention.queries, &attention.keys].map(|size| size.at(self.passes.dims));
        let uses = [BankUse::Keys, BankUse::Values].map(|usage| usage(attention.heads));
        let banks = [(attention.key, uses[0]), (attention.value, uses[1])].map(|x| self.banks[&x]);
        let (query, mask) = (self.operand(attention.query)?, attention.mask.as_ref());
        let score = |row: usize, dot: Expr| {
            let mut visible = mask.map_or(1.into(), |mask| self.inputs.holds(&mask.visible, row));
            if mask.is_some_and(|mask| mask.causal) {
                visible = visible * Expr::from(row % keys).below(Expr::row().modulo(queries) + 1);
            }
            let (score, in_run) =
                (dot * attention.scale, Expr::row().quotient(queries).equals(row / keys));
            match mask.map_or(Hidden::Excluded, |mask| mask.hidden) {
                Hidden::Excluded => (score, in_run * visible),
                Hidden::Replaced(number) => (visible.select(score, number), in_run),
                Hidden::Shifted(number) => (score + visible.select(0, number), in_run),
            }
        };
        Ok(self.machine.attend(query, banks, score)?)
    }
}

/// The current row's number, of one for each row.
fn by_row(rows: usize, number: impl Fn(usize) -> Expr) -> Expr {
    Expr::sum((0..rows).map(|row| Expr::row().equals(row) * number(row)))
}

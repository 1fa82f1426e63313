//! Memory that outlives a row, and the operations across rows that read it.
//!
//! A bank is cut into tiles. Each is an element that latches its rows as axis settings, around the
//! boxes that a font sets under them. A bank sleeps except in the steps that use it.

use itertools::{Itertools, izip};

use crate::font::{letter, settings};
use crate::latch::latches;
use crate::relay::{anchored, chain};
use crate::step::{Bound, EARLY, Fault, magnitudes};
use crate::tile::Tile;
use crate::{Expr, Machine, Result, Value};

/// The cells in a tile. A font's cost grows with the square of its axes, and each has a fixed cost.
const CELLS: usize = 192;

/// A vector for each row of a pass.
#[derive(Clone, Copy, Debug)]
pub struct Bank(usize);

/// How a bank is read. A number is that of its heads, which are equal runs of channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// As the keys of [`Machine::attend`].
    Keys(usize),
    /// As its values, or by [`Machine::mean`].
    Values(usize),
    /// By [`Machine::recall`].
    Rows,
}

/// What the tiles of a bank have in common. Banks of one shape share their rules and font.
#[derive(Clone, Copy, PartialEq)]
struct Shape {
    role: Role,
    /// The rows that one element holds. Its font sees all of them, or the one that is recalled.
    latches: usize,
    tile: Tile,
}

#[derive(Clone)]
pub struct Contents {
    shape: Shape,
    /// The first bank of its shape.
    class: usize,
    /// What a sum of 1 stands for.
    unit: f32,
    /// The step that writes it.
    step: usize,
    rows: usize,
    ranges: Vec<f32>,
}

impl Role {
    fn heads(self) -> usize {
        match self {
            Self::Keys(heads) | Self::Values(heads) => heads,
            Self::Rows => 1,
        }
    }
}

impl Shape {
    fn new(role: Role, rows: usize, width: usize) -> Self {
        let size = width / role.heads();
        let tile = match role {
            Role::Keys(_) => Tile { rows: (CELLS / size).clamp(1, rows), channels: size },
            Role::Values(_) => Tile { rows, channels: (CELLS / rows).clamp(1, size) },
            Role::Rows => Tile { rows: 1, channels: size },
        };
        Self { role, latches: if role == Role::Rows { rows } else { tile.rows }, tile }
    }

    fn css(self, class: &str, font: &str) -> String {
        let Self { role, latches: count, tile } = self;
        let tags = |latch: usize| {
            let tag = |at| format!("--tag{at}:\"{}\"", tile.tag(latch % tile.rows, at));
            (0..tile.channels).map(tag).join(";")
        };
        let reading = |rows: std::ops::Range<usize>| {
            let cells = rows.map(|row| format!("var(--{class}-{row},\"none\" 0)")).join(",");
            format!(".{class}>.run{{{font};font-variation-settings:var(--inputs),{cells}}}\n")
        };
        let recalling =
            |row| format!("@container style(--recalled:{row}){{{}}}", reading(row..row + 1));
        let readings =
            if role == Role::Rows { (0..count).map(recalling).join("") } else { reading(0..count) };
        latches(class, count, tags) + &readings
    }
}

impl Contents {
    fn head_size(&self) -> usize {
        self.ranges.len() / self.shape.role.heads()
    }

    /// The channels of a head, as its tiles divide them.
    fn columns(&self, head: usize) -> Vec<Vec<usize>> {
        let channels = (head * self.head_size()..(head + 1) * self.head_size()).collect_vec();
        channels.chunks(self.shape.tile.channels).map(<[usize]>::to_vec).collect()
    }

    fn html(&self, bank: usize) -> String {
        let tile = |first_row: usize, first_channel: usize, boxes: String| {
            format!(
                "<div class=tile style=--first:{first_row}>\
                 <div class=\"latch c{} m{bank}c{first_channel}\"><div class=run>{boxes}</div></div></div>",
                self.class
            )
        };
        let key = |head: usize, row: usize| format!("k{head}-{row}");
        let dots = |head: usize| {
            let dot =
                |(at, row)| format!("<a style=anchor-name:--{}>{}</a>", key(head, row), letter(at));
            let rows = (0..self.rows).chunks(self.shape.latches);
            let tiles = rows.into_iter().enumerate().map(|(nth, rows)| {
                let boxes = rows.enumerate().map(dot).collect();
                tile(nth * self.shape.latches, head * self.head_size(), boxes)
            });
            tiles.collect::<String>()
        };
        let mixes = |head: usize| {
            let tiles = self.columns(head).into_iter().map(|channels| {
                let boxes = channels.iter().enumerate().map(|(at, &own)| anchored(own, letter(at)));
                tile(0, channels[0], boxes.collect())
            });
            tiles.collect::<String>()
        };
        let head = |head: usize| {
            let inside = match self.shape.role {
                Role::Keys(_) => dots(head),
                Role::Values(_) => {
                    chain((0..self.rows).map(|row| key(head, row)), "class=weights", &mixes(head))
                }
                Role::Rows => mixes(head),
            };
            format!("<div id=m{bank}-{head}>{inside}</div>\n")
        };
        (0..self.shape.role.heads()).map(head).collect()
    }
}

impl Machine {
    /// Keeps `x` for each of `rows` rows.
    /// The page stops with a message if a channel's size is ever beyond its range.
    pub fn store(&mut self, x: Value, rows: usize, role: Role, ranges: &[f32]) -> Result<Bank> {
        self.early();
        let (bank, shape) = (self.banks.len(), Shape::new(role, rows, ranges.len()));
        let (class, unit) = self.class(shape)?;
        let contents =
            Contents { shape, class, unit, step: self.now(), rows, ranges: ranges.to_vec() };
        let x = self.spelling(x);
        let cells = izip!(x, ranges).map(|(x, &range)| self.pin(x / range)).collect_vec();
        let step = self.step();
        step.raise(Fault::OutOfRange, Expr::from(1).below(Expr::greatest(magnitudes(&cells))));
        step.wake(format_args!("#m{bank}"));
        step.set(format_args!("#m{bank}"), "written", Expr::row());
        for channels in (0..role.heads()).flat_map(|head| contents.columns(head)) {
            let cell = |(at, &own): (usize, &usize)| format!("var(--tag{at}) {}", cells[own]);
            let cells = channels.iter().enumerate().map(cell).join(",");
            self.css += &format!(".m{bank}c{}{{--put:{cells}}}\n", channels[0]);
        }
        // A chain can only use the anchors that come before it.
        let is_first = matches!(role, Role::Keys(_));
        self.relay.add_source(&format!("m{bank}"), &contents.html(bank), is_first);
        self.banks.push(contents);
        Ok(Bank(bank))
    }

    /// The class and the unit of a shape, which gets its rules and its font on first use.
    fn class(&mut self, shape: Shape) -> Result<(usize, f32)> {
        if let Some(bank) = self.banks.iter().find(|bank| bank.shape == shape) {
            return Ok((bank.class, bank.unit));
        }
        let (layout, sums, unit) = match shape.role {
            Role::Keys(_) => shape.tile.dots()?,
            Role::Values(_) | Role::Rows => shape.tile.mixes()?,
        };
        let (class, face) = (self.banks.len(), self.fonts.add(layout, &[sums])?);
        self.css += &shape.css(&format!("c{class}"), &face.declarations());
        Ok((class, unit))
    }

    /// One row of a bank. Its number may depend on the current row and on inputs.
    pub fn recall(&mut self, row: Expr, bank: Bank) -> Result<Value> {
        self.early();
        self.step().set(format_args!("#m{}", bank.0), "recalled", row.calc());
        self.step().set(format_args!("#m{}", bank.0), "inputs", settings([1.into()]));
        self.mixed(bank)
    }

    /// The sum of the rows whose truth holds, over their number or over `floor` if that is greater.
    /// The truths may depend on the current row and on inputs.
    pub fn mean(&mut self, counts: Vec<Expr>, floor: f32, bank: Bank) -> Result<Value> {
        self.early();
        let counts = counts.into_iter().map(|counts| self.pin(counts)).collect_vec();
        let total = self.pin(Expr::sum(counts.clone()).max(floor.max(f32::MIN_POSITIVE)));
        let weights = settings(counts.into_iter().map(|counts| counts / total.clone()));
        self.step().set(format_args!("#m{}", bank.0), "inputs", weights);
        self.mixed(bank)
    }

    /// For each head, the values under a softmax of the query's dot products with the keys.
    /// `score` takes a row and its dot product, and gives its score and whether it counts. Those
    /// may also depend on the current row and on inputs. Rows that are yet to be stored never count.
    pub fn attend(
        &mut self,
        query: Value,
        [keys, values]: [Bank; 2],
        score: impl Fn(usize, Expr) -> (Expr, Expr),
    ) -> Result<Value> {
        self.early();
        let contents = self.banks[keys.0].clone();
        let query = self.spelling(query);
        let query = izip!(query, &contents.ranges).map(|(x, &range)| self.pin(x * range));
        for (head, query) in query.collect_vec().chunks(contents.head_size()).enumerate() {
            let step = self.step();
            let bound = Bound::above(magnitudes(query), step).size;
            let inputs = settings(query.iter().map(|x| x.clone() / bound.clone()));
            step.set(format_args!("#m{}-{head}", keys.0), "inputs", inputs);
            step.set(format_args!("#m{}-{head}", values.0), "bound", bound);
        }
        let stored = self.open(keys);

        let weigher = format!("#m{} .weights", values.0);
        self.step().scope.clone_from(&weigher);
        let dots = self.chained(contents.rows, Expr::var("bound") * contents.unit);
        let scores = dots.into_iter().enumerate().map(|(row, dot)| {
            let (score, counts) = score(row, dot);
            (score, counts * Expr::from(row).below(stored.clone()))
        });
        let weights = self.softmax(scores.collect());
        self.step().set(weigher, "inputs", settings(weights));
        self.step().scope = EARLY.into();
        self.mixed(values)
    }

    /// Wakes a bank and sets the tiles that hold something. Returns the rows that it has by now.
    fn open(&mut self, bank: Bank) -> Expr {
        let Contents { step, rows, .. } = self.banks[bank.0];
        let stored = if step < self.pass_start { rows.into() } else { Expr::row() + 1 };
        self.step().wake(format_args!("#m{}", bank.0));
        self.step().set(format_args!("#m{}", bank.0), "stored", stored.calc());
        stored
    }

    fn mixed(&mut self, bank: Bank) -> Result<Value> {
        self.open(bank);
        let Contents { unit, ranges, .. } = self.banks[bank.0].clone();
        let sums = self.relayed(ranges.len(), unit.into())?;
        Ok(self.value(izip!(sums, ranges).map(|(sum, range)| sum * range)))
    }
}

//! Every tile size, with its reason. Widths and depths are in quads.

use serde::Serialize;

/// The token rows that each variant holds.
pub const ROW_LADDER: [usize; 3] = [128, 1024, 32_768];

/// The 16 KiB of workgroup memory that WebGPU guarantees.
const POOL: usize = 1024;
/// The threads that add up one row. Few enough that each can then add all their sums.
const ROW_LANES: usize = 8;

/// The rows that a workgroup prepares.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RowTile {
    pub threads: usize,
    pub rows: usize,
    pub lanes: usize,
    /// Whether the rows fit in workgroup memory.
    pub is_staged: bool,
}

impl RowTile {
    fn new(threads: usize, rows: usize, width: usize) -> Self {
        Self { threads, rows, lanes: ROW_LANES, is_staged: rows * (width + ROW_LANES) <= POOL }
    }

    /// For a kernel that does nothing else.
    pub fn alone(width: usize, rows: usize) -> Self {
        let threads = 128;
        let quads_each = if rows > 2048 { 4 } else { 1 };
        Self::new(threads, (threads * quads_each / width).clamp(1, threads / ROW_LANES), width)
    }
}

/// How a workgroup shares out the product of its few rows with a `depth` by `span` block.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ProductTile {
    pub depth: usize,
    pub span: usize,
    /// Threads are `teams` of rows, by `splits` of the depth, by `lanes` of columns.
    pub teams: usize,
    pub splits: usize,
    pub lanes: usize,
    pub rows_each: usize,
    pub unroll: usize,
}

impl ProductTile {
    /// Splits the depth among as many threads as `room` has space for the sums of.
    fn new(threads: usize, rows: usize, depth: usize, span: usize, room: usize) -> Option<Self> {
        let rows_each = rows.min(knob("rows_each", 4));
        let teams = rows / rows_each;
        let lanes = span.div_ceil(span.div_ceil(threads / teams));
        let most = (threads / teams / lanes).min(room / (rows * span)).min(depth);
        let turns = depth.div_ceil(Some(most).filter(|&most| most > 0)?);
        let unroll = (1..=knob("unroll", 4)).rfind(|&unroll| turns.is_multiple_of(unroll))?;
        Some(Self { depth, span, teams, splits: depth.div_ceil(turns), lanes, rows_each, unroll })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PanelTile {
    pub rows: RowTile,
    pub first: ProductTile,
    pub second: Option<ProductTile>,
}

impl PanelTile {
    pub fn single(rows: usize, depth: usize, quads: usize) -> Option<Self> {
        let height = if rows <= 128 { knob("s_rows", 4) } else { knob("sm_rows", 8) };
        let span = if rows <= 128 { knob("s_span", 16) } else { knob("sm_span", 32) };
        Self::new(rows, knob("s_threads", 256), height, depth, quads.min(span))
    }

    pub fn pair(rows: usize, depth: usize, hidden: usize, quads: usize) -> Option<Self> {
        if rows > knob("pair_most", 256) {
            return None;
        }
        let span = hidden.div_ceil(knob("p_slices", 8)).next_multiple_of(8).min(hidden);
        let tile = Self::new(rows, knob("p_threads", 256), knob("p_rows", 4), depth, span)?;
        let second = ProductTile::new(tile.rows.threads, tile.rows.rows, span, quads, POOL)?;
        Some(Self { second: Some(second), ..tile })
    }

    fn new(rows: usize, threads: usize, height: usize, depth: usize, span: usize) -> Option<Self> {
        let tile = RowTile::new(threads, height, depth);
        let first = ProductTile::new(threads, height, depth, span, POOL)?;
        (rows <= knob("panel_most", 256) && tile.is_staged).then_some(Self {
            rows: tile,
            first,
            second: None,
        })
    }
}

/// A tile of a matrix product.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Tile {
    pub rows: usize,
    pub quads: usize,
    /// How much of the depth is staged at a time.
    pub depth: usize,
    pub rows_each: usize,
    pub quads_each: usize,
    /// Whether the matrix's depth is no multiple of that.
    pub is_ragged: bool,
    pub unroll: usize,
}

impl Tile {
    pub fn choose(rows: usize, depth: usize, quads: usize) -> Self {
        let code = match (rows > 1024, quads > 128) {
            (true, true) => knob("t_wide", 64_16_4_8_1),
            (true, false) => knob("t_narrow", 32_16_4_4_1),
            (false, true) => knob("m_wide", 32_16_4_4_1),
            (false, false) => knob("m_narrow", 32_08_4_4_1),
        };
        let staged = code / 100 % 10;
        Self {
            rows: code / 100_000,
            quads: code / 1000 % 100,
            depth: staged,
            rows_each: code / 10 % 10,
            quads_each: code % 10,
            is_ragged: !depth.is_multiple_of(staged),
            unroll: knob("t_unroll", 4).min(staged),
        }
    }
}

/// Teams of `lanes` threads each serve four queries, and take `lanes * keys_each` keys at a time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct AttentionTile {
    pub queries: usize,
    pub lanes: usize,
    pub keys_each: usize,
    /// A head's values are cut into `slices` of `span`, each for another workgroup.
    pub slices: usize,
    pub span: usize,
    /// The lanes that share one quad of the values.
    pub splits: usize,
    #[serde(skip)]
    may_project: bool,
}

impl AttentionTile {
    pub fn choose(rows: usize, queries: usize, heads: usize, value: usize) -> Self {
        let slices = value.div_ceil(128);
        let span = value.div_ceil(slices);
        let is_small = rows <= knob("a_most", 256);
        let (lanes, teams, keys_each) = match (is_small, rows * heads > 8192) {
            (true, _) => (knob("a_lanes", 64), knob("a_teams", 1), knob("a_keys", 1)),
            (false, false) => (knob("am_lanes", 32), knob("am_teams", 4), knob("am_keys", 2)),
            (false, true) => (knob("ab_lanes", 8), knob("ab_teams", 16), knob("ab_keys", 2)),
        };
        let threads = lanes * teams;
        let lanes = lanes.max(span.next_power_of_two());
        let mut teams = (threads / lanes).max(1);
        if !is_small {
            let needed = queries.div_ceil(4);
            teams = needed.div_ceil(needed.div_ceil(teams));
        }
        let splits = (1 << (lanes / span).ilog2()).min(knob("a_splits", 8));
        Self {
            queries: 4 * teams,
            lanes,
            keys_each,
            slices,
            span,
            splits,
            may_project: is_small && slices == 1,
        }
    }

    pub fn projection(self, quads: usize) -> Option<ProductTile> {
        let threads = self.lanes * self.queries / 4;
        ProductTile::new(threads, self.queries, self.span, quads, POOL - threads)
            .filter(|_| self.may_project)
    }
}

fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

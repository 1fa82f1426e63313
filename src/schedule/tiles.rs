//! Every tile size, with its reason. Widths and depths are in quads.

use serde::Serialize;

/// A variant is tuned for calls of `usual` token rows, and holds up to `rows`.
pub struct Rung {
    pub usual: usize,
    pub rows: usize,
}

/// The variants of a plan. Each costs download size, and the time to compile its kernels.
pub fn ladder(is_fixed_length: bool) -> &'static [Rung] {
    match is_fixed_length {
        // A panel's time grows with its rows, and meets that of large tiles at about 700.
        true => &[Rung { usual: 1, rows: 704 }, Rung { usual: 4096, rows: 32_768 }],
        // A single text may be of middling length, and is worth tiles of middling size.
        false => &[
            Rung { usual: 32, rows: 160 },
            Rung { usual: 512, rows: 1024 },
            Rung { usual: 4096, rows: 32_768 },
        ],
    }
}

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
    /// The blocks of four by four weights that a thread fetches at once, for each of its columns.
    pub blocks_each: usize,
    /// Whether every thread has a whole share.
    pub is_full: bool,
}

impl ProductTile {
    /// Splits the depth among as many threads as `room` has space for the sums of.
    fn new(threads: usize, rows: usize, depth: usize, span: usize, room: usize) -> Option<Self> {
        let rows_each = rows.min(knob("rows_each", 4));
        let teams = rows / rows_each;
        let lanes = span.div_ceil(span.div_ceil(threads / teams));
        let most = (threads / teams / lanes).min(room / (rows * span)).min(depth);
        let turns = depth.div_ceil(Some(most).filter(|&most| most > 0)?);
        let splits = depth.div_ceil(turns);
        let blocks_each =
            turns.div_ceil(turns.div_ceil((knob("blocks", 8) / span.div_ceil(lanes)).max(1)));
        let is_full =
            depth % (splits * blocks_each) + span % lanes == 0 && teams * splits * lanes == threads;
        Some(Self { depth, span, teams, splits, lanes, rows_each, blocks_each, is_full })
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
        let span = (knob("p_block", 2048) / depth)
            .clamp(hidden.div_ceil(knob("p_most", 16)), hidden.div_ceil(knob("p_slices", 8)))
            .next_multiple_of(8)
            .min(hidden);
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
    /// The groups of threads that each take a share of a slab's depth.
    pub splits: usize,
}

impl Tile {
    pub fn choose(rows: usize, depth: usize, quads: usize, has_norm: bool) -> Self {
        let name = match (rows > 1024, quads > 128 || has_norm) {
            (true, true) => ("t_wide", "64,32,4,8,2,1"),
            (true, false) => ("t_narrow", "32,16,8,8,1,2"),
            (false, true) => ("m_wide", "32,16,8,4,1,2"),
            (false, false) => ("m_narrow", "16,8,16,4,1,4"),
        };
        let v = knobs(name.0, name.1);
        Self {
            rows: v[0],
            quads: v[1],
            depth: v[2],
            rows_each: v[3],
            quads_each: v[4],
            splits: v[5],
            is_ragged: !depth.is_multiple_of(v[2]),
        }
    }
}

/// Threads are `splits` of the keys, by `queries`, by `parts` of a head.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct AttentionTile {
    pub queries: usize,
    pub splits: usize,
    pub parts: usize,
    /// Whether keys and values pass through workgroup memory.
    pub is_staged: bool,
    /// How many times four keys each split takes from one staged chunk.
    pub rounds: usize,
}

impl AttentionTile {
    pub fn choose(rows: usize, heads: usize, [key, value]: [usize; 2]) -> Self {
        let widest = key.max(value);
        if rows > knob("a_most", 128) && widest <= 16 {
            let v = if rows * heads > knob("a_big", 8192) {
                knobs("ab", "64,2,16")
            } else {
                knobs("am", "32,4,32")
            };
            let tile = v[0];
            let splits = v[1].min(POOL / (tile * value)).max(1);
            let rounds = (v[2] * 16 / (key + value).max(16) / (4 * splits)).max(1);
            return Self { queries: tile, splits, parts: 1, is_staged: true, rounds };
        }
        let v = knobs("a", "256,4,2");
        let parts = widest.div_ceil(v[2]).next_power_of_two().min(v[0]);
        let tile = if parts <= 8 { v[1] } else { 1 };
        let splits = (v[0] / (parts * tile)).min(POOL / (tile * value)).max(1);
        Self { queries: tile, splits, parts, is_staged: false, rounds: 1 }
    }

    pub fn projection(self, depth: usize, quads: usize) -> Option<ProductTile> {
        let threads = self.queries * self.splits * self.parts;
        let is_worthwhile = !self.is_staged && self.queries > 1;
        is_worthwhile.then(|| ProductTile::new(threads, self.queries, depth, quads, POOL))?
    }
}

/// Threads are `splits` of a run's rows by `span` columns.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MeanTile {
    pub span: usize,
    pub splits: usize,
}

impl MeanTile {
    /// A run of up to 8 rows is added up by its reader, in less time than a dispatch takes.
    pub fn choose(run: usize) -> Option<Self> {
        (run > 8).then_some(Self { span: 8, splits: 32 })
    }
}

fn knobs(name: &str, default: &str) -> Vec<usize> {
    std::env::var(name).unwrap_or(default.into()).split(',').map(|v| v.parse().unwrap()).collect()
}

fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

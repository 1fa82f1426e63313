//! Every tile size, with its reason. Widths and depths are in quads.
//!
//! The sizes were measured on an NVIDIA H200 under Dawn. All stay within WebGPU's default limits.

use serde::Serialize;

/// The 16 KiB of workgroup memory that WebGPU guarantees.
const POOL: usize = 1024;
/// The most threads that it guarantees. Kernels for few rows use them all, since their time goes
/// in waiting for weights and each thread can wait for some.
const THREADS: usize = 256;
/// Up to this many rows, a product is faster as a panel than in tiles.
const FEW_ROWS: usize = 256;
/// A panel uses each weight for four rows. More would leave most of a large GPU without work.
const PANEL_ROWS: usize = 4;

/// A variant is tuned for calls of `usual` token rows, and holds up to `rows`.
pub struct Rung {
    pub usual: usize,
    pub rows: usize,
}

/// The variants for a model whose rows are `width` wide. Each adds to the download.
pub fn ladder(is_fixed_length: bool, width: usize) -> Vec<Rung> {
    let batches = Rung { usual: 4096, rows: 32_768 };
    if is_fixed_length {
        // A panel's time grows as rows times width squared, and one wave of large tiles' as width.
        return vec![Rung { usual: 1, rows: 45_000 / width.max(64) }, batches];
    }
    // One text may be of any length, so middling sizes get tiles of their own.
    vec![Rung { usual: 32, rows: 160 }, Rung { usual: 512, rows: 1024 }, batches]
}

/// The rows that a workgroup prepares.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RowTile {
    pub threads: usize,
    pub rows: usize,
    /// The threads that reduce one row.
    pub lanes: usize,
    /// Whether the rows fit in workgroup memory.
    pub is_staged: bool,
}

impl RowTile {
    /// Few enough that every thread can then add up all their sums, with no further barrier.
    const LANES: usize = 8;

    fn new(threads: usize, rows: usize, width: usize) -> Self {
        Self { threads, rows, lanes: Self::LANES, is_staged: rows * (width + Self::LANES) <= POOL }
    }

    /// For a kernel that does nothing else. A thread takes one quad until there are plenty.
    pub fn alone(width: usize, rows: usize) -> Self {
        let (threads, quads_each) = (128, if rows > 2048 { 4 } else { 1 });
        Self::new(threads, (threads * quads_each / width).clamp(1, threads / Self::LANES), width)
    }
}

/// How a workgroup shares out the product of its few rows with a `depth` by `span` block.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ProductTile {
    pub rows: usize,
    pub depth: usize,
    pub span: usize,
    /// Threads are `splits` of the depth by `lanes` of columns.
    pub splits: usize,
    pub lanes: usize,
    /// The blocks of four by four weights that a thread fetches at once, for each of its columns.
    pub blocks_each: usize,
    /// Whether every thread has a whole share.
    pub is_full: bool,
}

impl ProductTile {
    /// Sixteen loads under way at once fill 64 registers. Twice that is no faster.
    const BLOCKS: usize = 4;

    /// Splits the depth among as many threads as there is room for the sums of.
    fn new(threads: usize, depth: usize, span: usize) -> Option<Self> {
        let (rows, columns_each) = (PANEL_ROWS, span.div_ceil(threads));
        let lanes = span.div_ceil(columns_each);
        let most_splits = (threads / lanes).min(POOL / (rows * span));
        let steps = (most_splits > 0).then(|| depth.div_ceil(most_splits))?;
        let (splits, turns) =
            (depth.div_ceil(steps), (steps * columns_each).div_ceil(Self::BLOCKS));
        let blocks_each = steps.div_ceil(turns);
        let is_full =
            depth % (splits * blocks_each) + span % lanes == 0 && splits * lanes == threads;
        Some(Self { rows, depth, span, splits, lanes, blocks_each, is_full })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PanelTile {
    pub rows: RowTile,
    pub first: ProductTile,
    pub second: Option<ProductTile>,
}

impl PanelTile {
    /// Every slice prepares its rows again, so slices widen once there are enough workgroups.
    pub fn single(rows: usize, depth: usize, quads: usize) -> Option<Self> {
        Self::new(rows, depth, quads.min(if rows <= 64 { 16 } else { 32 }))
    }

    /// Every slice leaves a split-K sum for the next kernel to read. Eight of them balance that
    /// against idle cores, or up to twelve where a slice would have over 128 KiB of each matrix.
    pub fn pair(rows: usize, depth: usize, hidden: usize, quads: usize) -> Option<Self> {
        let span = (2048 / depth).clamp(hidden.div_ceil(12), hidden.div_ceil(8));
        let span = span.next_multiple_of(8).min(hidden);
        let second = ProductTile::new(THREADS, span, quads)?;
        Some(Self { second: Some(second), ..Self::new(rows, depth, span)? })
    }

    fn new(rows: usize, depth: usize, span: usize) -> Option<Self> {
        let tile = RowTile::new(THREADS, PANEL_ROWS, depth);
        let first = ProductTile::new(THREADS, depth, span)?;
        (rows <= FEW_ROWS && tile.is_staged).then_some(Self { rows: tile, first, second: None })
    }
}

/// A tile of a matrix product, of which each thread sums `rows_each` by `quads_each`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Tile {
    pub rows: usize,
    pub quads: usize,
    pub rows_each: usize,
    pub quads_each: usize,
    /// How much of the matrix's depth is staged at a time.
    pub depth: usize,
    /// The groups of threads that each take a share of that.
    pub splits: usize,
    /// Whether the matrix's depth is no multiple of it.
    pub is_ragged: bool,
}

impl Tile {
    /// `rows` is that of the whole call, so that all of a variant's products share two kernels.
    pub fn choose(rows: usize, matrix_depth: usize, quads: usize, has_norm: bool) -> Self {
        // Each tile along a row works out the row's norm again.
        let is_wide = quads > 128 || has_norm;
        let ([rows, quads], [rows_each, quads_each], depth, splits) = match (rows > 1024, is_wide) {
            // Sixteen multiply-adds for each load from workgroup memory, the most that fits.
            (true, true) => ([64, 32], [8, 2], 4, 1),
            // A narrow result has too few large tiles to share out evenly.
            (true, false) => ([32, 16], [8, 1], 8, 2),
            // Fewer rows need smaller tiles to reach every core, and a split depth to keep it busy.
            (false, true) => ([32, 16], [4, 1], 8, 2),
            (false, false) => ([16, 8], [4, 1], 16, 4),
        };
        let is_ragged = !matrix_depth.is_multiple_of(depth);
        Self { rows, quads, rows_each, quads_each, depth, splits, is_ragged }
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
    /// How many times each split takes four keys from one staged chunk.
    pub rounds: usize,
}

impl AttentionTile {
    /// A query and its sums take 128 registers at this head size.
    const WIDEST_WHOLE_HEAD: usize = 16;

    /// It ignores the lengths, so that towers of different lengths share a kernel.
    pub fn choose(rows: usize, heads: usize, [key, value]: [usize; 2]) -> Self {
        let widest = key.max(value);
        if rows > FEW_ROWS && widest <= Self::WIDEST_WHOLE_HEAD {
            // Splitting the keys costs a merge, which pays only while cores would be idle.
            let (queries, splits) = if rows * heads > 8192 { (64, 1) } else { (32, 4) };
            let splits = splits.min(POOL / (queries * value));
            let chunk = 3 * POOL / 4 / (key + value).max(16);
            let rounds = chunk / (4 * splits);
            return Self { queries, splits, parts: 1, is_staged: true, rounds };
        }
        // With two quads of four keys each, one trip to memory brings all that a thread needs.
        let parts = widest.div_ceil(2).next_power_of_two().min(THREADS);
        let queries = if widest <= Self::WIDEST_WHOLE_HEAD { PANEL_ROWS } else { 1 };
        let splits = (THREADS / (parts * queries)).min(POOL / (queries * value)).max(1);
        Self { queries, splits, parts, is_staged: false, rounds: 1 }
    }

    /// The keys that a workgroup takes at a turn.
    pub fn keys(self) -> usize {
        4 * self.splits * self.rounds
    }

    /// The product of a head's result with its rows of the next matrix, if that is a panel's job.
    pub fn projection(self, depth: usize, quads: usize) -> Option<ProductTile> {
        let threads = self.queries * self.splits * self.parts;
        ProductTile::new(threads, depth, quads).filter(|tile| tile.rows == self.queries)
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
    /// Eight quads are one cache line.
    pub fn choose(run: usize) -> Option<Self> {
        (run > 8).then_some(Self { span: 8, splits: THREADS / 8 })
    }
}

pub fn quads(width: usize) -> usize {
    width.div_ceil(4)
}

/// Whether each head of a row starts on a quad.
pub fn splits_into_quads(width: usize, heads: usize) -> bool {
    heads == 1 || (width / heads).is_multiple_of(4)
}

//! How large a model may be. `docs/limits.md` compares each figure with real models.

/// A model file or one of its external data files. Protobuf itself ends here.
pub const FILE_BYTES: u64 = (1 << 31) - 1;
/// All of a model's external data files together.
pub const EXTERNAL_BYTES: u64 = 4 << 30;
/// The memory taken by a file's nodes, attributes and declarations, without names and weights.
pub const STRUCTURE_BYTES: usize = 48 << 20;
/// The nodes in a file, those of its functions included.
pub const NODES: usize = 50_000;
/// The nodes after functions and compound operators are expanded.
pub const EXPANDED_NODES: usize = 100_000;
/// The encoded size of the function bodies that are inlined, each counted once per call.
pub const INLINED_BYTES: usize = 16 << 20;
/// Functions that call functions.
pub const FUNCTION_DEPTH: usize = 32;
pub const RANK: usize = 16;
/// The elements of a folded constant, unless one of its operands is larger still.
pub const FOLDED_ELEMENTS: usize = 1 << 22;
/// The elements that the reference interpreter holds at once in one run, without constants.
pub const LIVE_ELEMENTS: usize = 1 << 29;

/// The constants of a model whose files have this size. Many constants can name the same bytes,
/// and each would be decoded.
pub fn constant_bytes(file_bytes: u64) -> u64 {
    file_bytes.saturating_mul(32).clamp(16 << 20, 4 << 30)
}

/// The number of elements of a shape, if it is at most `most`. An empty axis does not excuse the
/// others, because strides and loops still grow with them.
pub fn elements_within(shape: &[usize], most: usize) -> Option<usize> {
    let bound = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)))?;
    (bound <= most).then(|| shape.iter().product())
}

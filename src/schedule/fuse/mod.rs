//! Groups layers into kernels. The pass is pure, and lowering makes exactly one job of each group.
//!
//! Only matrix products, attention and outputs get a group by right. Every other layer becomes the
//! prologue of the group that first reads it, or the epilogue of the product that it follows.

mod attention;
mod fuser;
mod group;
mod products;

use oneplan_layers::Model;

use self::fuser::{Fuser, MOST_INLINED, Placement};
pub use self::group::{
    Destination, FusedNorm, Group, PanelGroup, Products, RowReduction, Source, TiledGroup,
};
use super::capacity::Capacity;
use super::pack::Storage;
use crate::Result;

/// Each group follows the groups whose results it reads.
pub fn fuse(model: &Model, capacity: &Capacity, storage: &Storage) -> Result<Vec<Group>> {
    let mut fuser = Fuser::new(model, capacity, storage);
    for id in 0..model.layers.len() {
        match fuser.placement(id) {
            _ if !fuser.is_open(id) => {}
            Placement::Product { x } => fuser.product(id, x),
            Placement::Attention(attention) => fuser.attention(id, attention)?,
            Placement::Softmax { x, length } => fuser.softmax(id, x, length)?,
            _ if fuser.inlined(id) > MOST_INLINED => fuser.store(id),
            Placement::ElementWise | Placement::Pooling { .. } | Placement::RowReduction => {}
        }
    }
    (0..model.outputs.len()).try_for_each(|index| fuser.output(index))?;
    Ok(fuser.groups)
}

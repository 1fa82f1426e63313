//! Makes one job of each fused group: gives its tensors room, places its weights, and spells its
//! prologue and epilogue as programs. It decides nothing about what runs where.

mod attention;
mod inputs;
mod linear;
mod program;
mod rows;
mod state;

use oneplan_layers::Model;

use self::state::Lowering;
use super::capacity::Capacity;
use super::fuse::Group;
use super::job::Job;
use super::pack::Packer;
use super::probe::Loop;

pub struct Lowered {
    /// Each follows the jobs whose tensors it reads.
    pub jobs: Vec<Job>,
    /// The size in quads of each scratch tensor.
    pub tensors: Vec<usize>,
    /// The loops that take several rows at a turn.
    pub loops: Vec<Loop>,
}

pub fn lower(model: &Model, groups: &[Group], capacity: &Capacity, packer: &mut Packer) -> Lowered {
    let mut lowering = Lowering::new(model, capacity, packer);
    let job = |(index, group): (usize, &Group)| {
        let job = match group {
            Group::Rows { reduction, value, destination } => {
                lowering.rows(reduction.as_ref(), value, *destination)
            }
            Group::Panel(panel) => lowering.panel(panel),
            Group::Tiled(tiled) => lowering.tiled(tiled),
            Group::Attention { layer, tile, projection } => {
                lowering.attention(*layer, *tile, *projection)
            }
            Group::PadHeads { attention, operand } => lowering.pad_heads(*attention, *operand),
            Group::Mean { layer, source, tile } => lowering.long_mean(*layer, source, *tile),
            Group::SoftmaxStatistics { layer } => lowering.softmax_statistics(*layer),
        };
        Job { group: Some(index), ..job }
    };
    let jobs = groups.iter().enumerate().map(job).collect();
    Lowered { jobs, tensors: lowering.tensors, loops: lowering.loops }
}

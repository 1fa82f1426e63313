//! The layers file of a plan: a [`Model`] whose weights stay in the plan's other files.
//!
//! After [`MAGIC`] and a version byte comes postcard's encoding of this crate's types, which goes
//! by the order of their fields and variants. Users store these files. So a new variant goes last,
//! and any other change needs a new version, with a migration from the old one.

mod weight;

use serde::{Deserialize, Serialize};

use crate::map::LayerId;
use crate::model::{Layer, Model};
use crate::tensor::{Place, Stored};

/// Its zero tells Git that the file is not text.
pub const MAGIC: &[u8] = b"oneplan layers\0";
const VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its layers file is not one that oneplan wrote")]
    Unreadable,
    #[error("its layers file is of a later release than this player")]
    Later,
    #[error("its layers read past the end of its files")]
    OutsideFiles,
    #[error("its layers have other inputs or outputs than it states")]
    OtherModel,
}

#[derive(Serialize, Deserialize)]
pub struct LayersFile {
    /// The layers whose matrix is [quantized](crate::weight::Weight::quantized), each with the size of its
    /// blocks. Finding that takes a pass over all the matrix's elements.
    blocks: Vec<(LayerId, [usize; 2])>,
    model: Model,
}

impl LayersFile {
    /// `place` says where the plan's files have a tensor that the model's own files lack. If they
    /// do not have it either, this file holds its bytes.
    pub fn new(
        model: &Model,
        blocks: Vec<(LayerId, [usize; 2])>,
        place: impl Fn(&Stored) -> Option<Place>,
    ) -> Self {
        let mut model = model.clone();
        let placed = |it: &Stored| Stored { place: it.place.or_else(|| place(it)), ..it.clone() };
        for (_, weight) in model.layers.iter_mut().flat_map(|it| it.kind.describe_mut().weights) {
            *weight = weight.with_stored(&|stored| placed(stored).into());
        }
        Self { blocks, model }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, [MAGIC, &[VERSION]].concat()).expect("every list has a length")
    }

    /// A tensor that has a place comes back without its bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let file: Self = match bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first) {
            Some((&VERSION, body)) => postcard::from_bytes(body).map_err(|_| Error::Unreadable)?,
            Some((&version, _)) if version > VERSION => return Err(Error::Later),
            _ => return Err(Error::Unreadable),
        };
        let follows_operands = |(id, layer): (LayerId, &Layer)| {
            layer.kind.operands().into_iter().all(|operand| operand < id)
        };
        let is_ordered = file.model.layers.iter().enumerate().all(follows_operands);
        is_ordered.then_some(file).ok_or(Error::Unreadable)
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn block(&self, layer: LayerId) -> Option<[usize; 2]> {
        self.blocks.iter().find(|(id, _)| *id == layer).map(|(_, block)| *block)
    }
}

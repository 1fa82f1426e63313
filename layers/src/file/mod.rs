//! The layers file of a plan: a [`Model`] as JSON, whose weights stay in the plan's other files.
//!
//! Users store these files, and their JSON follows the names of this crate's types. A field that
//! is added needs a default, and one that is renamed needs its old name for serde.

mod weight;

use serde::{Deserialize, Serialize};

use crate::map::LayerId;
use crate::model::{Layer, Model};
use crate::tensor::{Place, Stored};

/// The newest version of the file.
const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its layers file is damaged, or of a later release: {0}")]
    Unreadable(String),
    #[error("its layers read past the end of its files")]
    OutsideFiles,
    #[error("its layers have other inputs or outputs than it states")]
    OtherModel,
}

#[derive(Serialize, Deserialize)]
pub struct LayersFile {
    format: u32,
    /// The layers whose matrix is [quantized](crate::weight::Weight::quantized), each with the size of its
    /// blocks. Finding that takes a pass over all the matrix's elements.
    blocks: Vec<(LayerId, [usize; 2])>,
    pub(crate) model: Model,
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
        Self { format: FORMAT, blocks, model }
    }

    /// A tensor that has a place comes back without its bytes.
    pub(crate) fn parse(json: &[u8]) -> Result<Self, Error> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let file: Self =
            serde_json::from_slice(json).map_err(|error| Error::Unreadable(error.to_string()))?;
        if file.format > FORMAT {
            return Err(Error::Unreadable(format!("it has format {}", file.format)));
        }
        let follows_operands = |(id, layer): (LayerId, &Layer)| {
            layer.kind.operands().into_iter().all(|operand| operand < id)
        };
        if !file.model.layers.iter().enumerate().all(follows_operands) {
            return Err(Error::Unreadable("a layer reads a later one".into()));
        }
        Ok(file)
    }

    pub(crate) fn block(&self, layer: LayerId) -> Option<[usize; 2]> {
        self.blocks.iter().find(|(id, _)| *id == layer).map(|(_, block)| *block)
    }
}

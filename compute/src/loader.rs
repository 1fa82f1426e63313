//! Reads a plan's layers file, and lays out the weights that it names.

use std::sync::Arc;

use bytes::Bytes;
use oneplan_layers::WeightUse;
use oneplan_layers::file::{Error, LayersFile};
use oneplan_layers::tensor::{Place, Stored};
use oneplan_layers::weight::Weight;

use crate::program::Program;
use crate::step::{Ready, Step};

/// Makes a [`Program`] a layer at a time, so that a page stays responsive meanwhile.
pub struct Loader {
    file: LayersFile,
    steps: Vec<Step>,
    /// Layers may share a weight, which is then laid out once.
    ready: Vec<(WeightUse, Weight, Arc<Ready>)>,
}

impl Loader {
    /// Takes the contents of a plan's layers file.
    pub fn new(layers: &[u8]) -> Result<Self, Error> {
        Ok(Self { file: LayersFile::parse(layers)?, steps: Vec::new(), ready: Vec::new() })
    }

    /// About how many bytes the weights will take.
    pub fn expected_bytes(&self) -> usize {
        let mut places = Vec::new();
        let weights = self.file.model().layers.iter().flat_map(|layer| layer.kind.weights());
        let mut bytes = 0;
        for stored in weights.flat_map(Weight::stored) {
            if !places.contains(&stored.place) {
                places.push(stored.place);
                bytes += stored.byte_count();
            }
        }
        bytes
    }

    /// Lays out the weights of one more layer, and says whether there was one. `read` gives so
    /// many bytes from a place in the plan's files, if they reach that far.
    pub fn advance(&mut self, read: &dyn Fn(Place, usize) -> Option<Bytes>) -> Result<bool, Error> {
        let id = self.steps.len();
        let Some(layer) = self.file.model().layers.get(id) else { return Ok(false) };
        let fetch = |stored: &Stored| {
            let Some(place) = stored.place else { return Ok(stored.clone().into()) };
            let bytes = read(place, stored.byte_count()).ok_or(Error::OutsideFiles)?;
            Ok(Stored { bytes, ..stored.clone() }.into())
        };
        let mut weights = Vec::new();
        for (usage, weight) in layer.kind.describe().weights {
            let earlier = self.ready.iter().position(|it| it.0 == usage && it.1 == *weight);
            if earlier.is_none() {
                let ready =
                    Ready::new(usage, &weight.try_with_stored(&fetch)?, self.file.block(id));
                self.ready.push((usage, weight.clone(), ready.into()));
            }
            weights.push(self.ready[earlier.unwrap_or(self.ready.len() - 1)].2.clone());
        }
        self.steps.push(Step::new(layer.clone(), weights));
        Ok(true)
    }

    /// # Panics
    ///
    /// If [`Loader::advance`] has layers left.
    pub fn finish(self) -> Program {
        assert_eq!(self.steps.len(), self.file.model().layers.len(), "every layer is loaded");
        Program::new(self.file.model(), self.steps, self.ready.iter().map(|it| it.2.size()).sum())
    }
}

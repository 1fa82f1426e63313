//! Matrix products, with their prologues and epilogues.

use itertools::Itertools;
use oneplan_layers::{Kind, LayerId};

use super::fuser::{Fuser, MOST_INLINED, Placement, State};
use super::group::{FusedNorm, Group, PanelGroup, Products, Source, TiledGroup};
use crate::schedule::live::Reader;
use crate::schedule::tiles::{PanelTile, Tile, quads};

impl Fuser<'_> {
    pub fn is_product(&self, id: LayerId) -> bool {
        matches!(self.placement(id), Placement::Product { .. })
    }

    pub fn product(&mut self, id: LayerId, x: LayerId) {
        let width = |id: LayerId| quads(self.model.layers[id].width);
        let layers = self.siblings(id, x);
        let (depth, columns) = (width(x), layers.iter().map(|&id| width(id)).sum());
        let (source, norm) = self.absorb_norm(x, &layers);
        self.states[id] = State::InHand;

        // A panel leaves a map of several operands to its reader, whose prologue does it as fast.
        let last = self.epilogue_end(&layers, |_| false);
        let usual = self.capacity.usual(self.rows(id));
        let second = self.follower(last).filter(|&next| layers.len() == 1 && self.is_product(next));
        let pair = second.and_then(|next| PanelTile::pair(usual, depth, columns, width(next)));
        let group = match pair.or_else(|| PanelTile::single(usual, depth, columns)) {
            Some(tile) => {
                let second = second.filter(|_| pair.is_some());
                let (source, saves_source) = self.prologue(source, norm, &layers);
                let products = self.products(norm, layers, last);
                if let Some(second) = second {
                    (self.states[last], self.states[second]) = (State::Fused, State::Unfinished);
                }
                Group::Panel(PanelGroup { source, saves_source, products, second, tile })
            }
            None => {
                self.store(source);
                // What this group saves is not there yet for its other workgroups to read.
                let is_ready = |x| x < id && norm.is_none_or(|norm| !self.needs(x, norm.layer));
                let last = self.epilogue_end(&layers, is_ready);
                let tile = Tile::choose(self.capacity.usual_rows(), depth, columns, norm.is_some());
                Group::Tiled(TiledGroup {
                    source,
                    products: self.products(norm, layers, last),
                    tile,
                })
            }
        };
        self.groups.push(group);
    }

    /// The linear layers that make the query, key and value of an attention from one operand.
    fn siblings(&self, id: LayerId, x: LayerId) -> Vec<LayerId> {
        let layer_of = |reader: &Reader| match *reader {
            Reader::Layer(id, _) => Some(id),
            Reader::Output => None,
        };
        let is_attention = |reader: &Reader| {
            layer_of(reader).is_some_and(|id| matches!(self.placement(id), Placement::Attention(_)))
        };
        let feeds_attention = |&sibling: &LayerId| {
            self.is_product(sibling)
                && self.rows(sibling) == self.rows(id)
                && self.readers[sibling].iter().all(is_attention)
        };
        let siblings =
            self.readers[x].iter().filter_map(layer_of).filter(feeds_attention).collect_vec();
        let matrices = siblings.iter().map(|&id| self.model.layers[id].kind.weights()[0]);
        match siblings.first() == Some(&id) && self.storage.can_join(&matrices.collect_vec()) {
            true => siblings,
            false => vec![id],
        }
    }

    /// Lets some products of `x` compute `x` too, if it is a norm. Gives the layer to start from.
    fn absorb_norm(&mut self, x: LayerId, products: &[LayerId]) -> (LayerId, Option<FusedNorm>) {
        let Kind::Norm { x: source, .. } = self.model.layers[x].kind else { return (x, None) };
        if !self.is_open(x) || self.rows(x) != self.rows(products[0]) {
            return (x, None);
        }
        let is_saved = self.readers[x].len() > products.len();
        self.states[x] = if is_saved { State::Stored } else { State::Fused };
        (source, Some(FusedNorm { layer: x, is_saved }))
    }

    /// How a panel computes its source, and whether it saves that.
    fn prologue(
        &mut self,
        x: LayerId,
        norm: Option<FusedNorm>,
        products: &[LayerId],
    ) -> (Source, bool) {
        let is_shared = self.rows(x) != self.rows(products[0]);
        let source = if is_shared { self.stored(x) } else { self.source(x) };
        // Most norms must save their source. Those that need not do so anyway, to share the kernel.
        let is_wanted = match norm {
            Some(norm) => self.readers[x].len() > 1 || !norm.is_saved,
            None => self.readers[x].len() > products.len(),
        };
        let saves = is_wanted && self.states[x] != State::Stored;
        if saves {
            self.states[x] = State::Stored;
        }
        (source, saves)
    }

    /// The last of the maps that follow a lone product, as long as their other operands are ready.
    fn epilogue_end(&self, products: &[LayerId], is_ready: impl Fn(LayerId) -> bool) -> LayerId {
        let next = |&last: &LayerId| {
            self.follower(last).filter(|&next| {
                products.len() == 1
                    && matches!(self.placement(next), Placement::ElementWise)
                    && self.operands(next).into_iter().all(|x| x == last || is_ready(x))
                    && self.inlined(next) <= MOST_INLINED
            })
        };
        std::iter::successors(Some(products[0]), next).last().unwrap_or(products[0])
    }

    /// Whether computing one layer would read another.
    fn needs(&self, id: LayerId, other: LayerId) -> bool {
        id == other || self.is_open(id) && self.operands(id).iter().any(|&x| self.needs(x, other))
    }

    fn products(
        &mut self,
        norm: Option<FusedNorm>,
        layers: Vec<LayerId>,
        last: LayerId,
    ) -> Products {
        let epilogue = self.source(last);
        layers[1..].iter().chain([&last]).for_each(|&id| self.states[id] = State::Stored);
        Products { norm, layers, epilogue }
    }
}

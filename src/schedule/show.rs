//! The fused groups of a variant, as `inspect --schedule` prints them.

use itertools::Itertools;
use oneplan_layers::{LayerId, Model};

use super::fuse::{Destination, Group, Products, Source};
use super::job::Job;

/// Each dispatch, and under it the parts of each group that it computes.
pub fn table(model: &Model, groups: &[Group], dispatches: &[Vec<Job>]) -> String {
    let mut lines = Vec::new();
    for (number, jobs) in dispatches.iter().enumerate() {
        for (place, job) in jobs.iter().enumerate() {
            let mut lead = match place {
                0 => format!("{number:>4}  {}", job.key.template),
                _ => "      and".to_owned(),
            };
            for (label, text) in job.group.iter().flat_map(|&at| Names(model).parts(&groups[at])) {
                lines.push(format!("{:17}{label:10}{text}", std::mem::take(&mut lead)));
            }
        }
    }
    lines.join("\n")
}

struct Names<'m>(&'m Model);

type Parts = Vec<(&'static str, String)>;

impl Names<'_> {
    fn parts(&self, group: &Group) -> Parts {
        match group {
            Group::Rows { reduction, value, destination } => {
                let mut parts = match reduction {
                    Some(it) => vec![("reduces", self.applied(it.layer, &it.sources))],
                    None => vec![("computes", self.source(value))],
                };
                parts.extend(reduction.as_ref().and_then(|_| self.epilogue(value)));
                if let Destination::Output(index) = destination {
                    parts.push(("writes", format!("output {index}")));
                }
                parts
            }
            Group::Panel(panel) => {
                let source = saved(self.source(&panel.source), panel.saves_source);
                let mut parts = self.products(source, &panel.products);
                parts.extend(panel.second.map(|id| ("split-K", self.layer(id))));
                parts
            }
            Group::Tiled(tiled) => self.products(format!("#{}", tiled.source), &tiled.products),
            Group::Attention { layer, projection, .. } => {
                let projection = projection.map(|(id, _)| ("split-K", self.layer(id)));
                [("computes", self.of_stored(*layer))].into_iter().chain(projection).collect()
            }
            Group::PadHeads { attention, operand } => {
                let x = self.0.layers[*attention].kind.operands()[*operand];
                vec![("pads", format!("the heads of #{x}"))]
            }
            Group::Mean { layer, source, .. } => {
                vec![("reduces", self.applied(*layer, std::slice::from_ref(source)))]
            }
            Group::SoftmaxStatistics { layer } => vec![("begins", self.of_stored(*layer))],
        }
    }

    fn products(&self, source: String, products: &Products) -> Parts {
        let mut parts = vec![("prologue", source)];
        parts.extend(
            products.norm.map(|norm| ("norm", saved(self.layer(norm.layer), norm.is_saved))),
        );
        parts.push(("product", products.layers.iter().map(|&id| self.layer(id)).join(", ")));
        parts.extend(self.epilogue(&products.epilogue));
        parts
    }

    fn epilogue(&self, source: &Source) -> Option<(&'static str, String)> {
        matches!(source, Source::Inline(..)).then(|| ("epilogue", self.source(source)))
    }

    fn source(&self, source: &Source) -> String {
        match source {
            Source::Stored(id) | Source::Accumulator(id) => format!("#{id}"),
            Source::Unfinished(id) => format!("the rest of #{id}"),
            Source::Inline(id, sources) if sources.is_empty() => self.layer(*id),
            Source::Inline(id, sources) => self.applied(*id, sources),
        }
    }

    fn of_stored(&self, id: LayerId) -> String {
        let operands = self.0.layers[id].kind.operands().into_iter();
        self.applied(id, &operands.map(Source::Stored).collect_vec())
    }

    fn applied(&self, id: LayerId, sources: &[Source]) -> String {
        format!("{}({})", self.layer(id), sources.iter().map(|it| self.source(it)).join(", "))
    }

    fn layer(&self, id: LayerId) -> String {
        format!("{}#{id}", self.0.layers[id].pattern)
    }
}

fn saved(text: String, is_saved: bool) -> String {
    if is_saved { text + ", saved" } else { text }
}

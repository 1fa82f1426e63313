//! The jobs that write weights into their places.

use std::sync::Arc;

use itertools::Itertools;
use oneplan_layers::size::Size;
use oneplan_layers::weight::{ViewAxis, Weight};

use super::packer::Packer;
use super::recipe::follow;
use crate::schedule::job::{Grid, Job};
use crate::schedule::kernel::{Argument, Format, Kernel, Load, Matrix, Packing};
use crate::schedule::options::BINDING_BYTES;

/// The workgroups that share one weight, whatever its size, so that all can share a dispatch.
const GROUPS: usize = 512;

/// Some columns of a matrix: the weight whose rows start with them, or zeros, and their number.
pub type Part = (Option<Weight>, usize);

impl Packer<'_> {
    /// Makes room for `rows` rows of parts that lie side by side, and fills it.
    pub fn place(
        &mut self,
        rows: usize,
        parts: Vec<Part>,
        packing: Packing,
        format: Format,
    ) -> Matrix {
        let unit @ [height, width] = packing.unit();
        let all_columns: usize = parts.iter().map(|part| part.1).sum();
        let pitch = all_columns.div_ceil(width);
        let region = self.pages.allocate(rows.div_ceil(height) * pitch * 16);

        let mut first = region.offset / 16;
        for (weight, columns) in parts.into_iter().coalesce(merged) {
            for (weight, page) in weight.iter().cartesian_product(region.pages()) {
                let load = Load {
                    packing,
                    unit,
                    groups: GROUPS,
                    at: first.wrapping_sub((page - region.page) * (BINDING_BYTES / 16)).into(),
                    rows: weight.shape[0].into(),
                    columns: columns.into(),
                    length: weight.shape[1].into(),
                    all_columns: all_columns.into(),
                    recipe: follow(weight, &mut self.staging),
                };
                let grid = Grid::over_rows(GROUPS, &Size::ONE, 1);
                self.add_load(Job { target: Some(page), ..Job::new(&Kernel::Load(load), grid) });
            }
            first += columns / width;
        }
        let pages = region.pages().map(Argument::Page).collect();
        Matrix { pages, at: (region.offset / 16).into(), pitch: pitch.into(), format }
    }

    fn add_load(&mut self, job: Job) {
        match self.loads.iter_mut().find(|jobs| jobs[0].can_join(&job)) {
            Some(jobs) => jobs.push(job),
            None => self.loads.push(vec![job]),
        }
    }
}

/// Undoes the slicing of one stored matrix into neighbouring parts, which shortens the plan.
fn merged(left: Part, right: Part) -> Result<Part, (Part, Part)> {
    let join = || {
        let (a, b) = (left.0.as_ref()?, right.0.as_ref()?);
        let ((source, offset, [down, across]), next) = (a.as_slice()?, b.as_slice()?);
        let follows = Arc::ptr_eq(&source.recipe, &next.0.recipe)
            && (a.shape[1], b.shape[1]) == (left.1, right.1)
            && next.1 == offset + across.size * across.stride
            && (next.2[0], next.2[1].stride) == (down, across.stride);
        let across = ViewAxis { size: left.1 + right.1, ..across };
        follows.then(|| (Some(source.view(offset, &[down, across])), across.size))
    };
    join().ok_or((left, right))
}

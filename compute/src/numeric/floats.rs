//! Memory in which no vector straddles two cache lines.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; Floats::LINE]);

/// Whole cache lines of floats.
#[derive(Default)]
pub struct Floats(Vec<Line>);

impl Floats {
    pub const LINE: usize = 16;

    pub fn zeros(count: usize) -> Self {
        Self(vec![Line::zeroed(); count.div_ceil(Self::LINE)])
    }

    /// Room for `count` floats. It holds what it held before, unless it had to grow.
    pub fn room(&mut self, count: usize) -> &mut [f32] {
        if self.len() < count {
            // Freed first, so that the two are never held together.
            *self = Self::default();
            *self = Self::zeros(count);
        }
        &mut self[..count]
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

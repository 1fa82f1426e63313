//! The flags that say how a model is compiled.

use std::collections::BTreeMap;

use oneplan::schedule::Precision;
use oneplan::{Options, Pool};

#[derive(clap::Args)]
pub struct Bounds {
    /// The greatest size of a dynamic axis; may be repeated. The batch axis needs none
    #[arg(long = "dim", value_name = "NAME=MAX", value_parser = named_size)]
    dims: Vec<(String, u32)>,
}

impl Bounds {
    pub fn bounds(&self) -> BTreeMap<String, usize> {
        self.dims.iter().map(|(name, max)| (name.clone(), *max as usize)).collect()
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options for compiling")]
pub struct Flags {
    #[command(flatten)]
    bounds: Bounds,
    /// The precision of the weights on the GPU; an f16 plan states its own tolerance
    #[arg(long, value_enum, default_value = "f32")]
    precision: Precision,
    /// Reduce the first output to one vector per text, named "embedding"
    #[arg(long, value_enum)]
    pool: Option<Pool>,
    /// Scale each vector of the first output to unit length
    #[arg(long)]
    normalize: bool,
}

impl Flags {
    pub fn options(&self) -> Options {
        let Self { precision, pool, normalize, .. } = *self;
        Options { bounds: self.bounds.bounds(), precision, pool, normalize, ..Options::default() }
    }
}

pub fn named_size(text: &str) -> Result<(String, u32), &'static str> {
    let (name, size) = text.rsplit_once('=').ok_or("write a name and a size, as in length=128")?;
    let size = size.parse().ok().filter(|&size| size > 0);
    Ok((name.into(), size.ok_or("the size must be a whole number from 1")?))
}

//! Parses a plan and checks every index and size in it, so that a runtime can rely on them.

use serde::Deserialize;

use crate::error::require;
use crate::{
    Count, Dispatch, Element, Error, Extent, FORMAT, HEADER_WORDS, Load, MOST_ARGUMENTS, Plan,
    Result, Role, Upload, Variant, element_count,
};

/// The largest `.plan.json` file. Real ones are a few hundred times smaller.
pub const MOST_PLAN_BYTES: usize = 8 << 20;
const MOST_INPUTS: usize = 32;
const MOST_AXES: usize = 8;
const MOST_STATE_BUFFERS: usize = 8;
const MOST_REPEATS: u32 = 1024;
const MOST_PROBE_ELEMENTS: usize = 1 << 22;

impl Plan {
    /// Parses and validates the contents of a `.plan.json` file.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }

        if let Some(error) = Error::impostor("the plan", bytes) {
            return Err(error);
        }
        require!(!bytes.is_empty(), Damaged, "the file is empty");
        require!(bytes.len() <= MOST_PLAN_BYTES, Damaged, "it has over {MOST_PLAN_BYTES} bytes");
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error: serde_json::Error| {
            Error::Damaged(error.to_string().replace(char::is_control, "\u{fffd}"))
        };
        // Another version may have another shape, so its number is read first.
        let Versioned { format } = serde_json::from_slice(json).map_err(damaged)?;
        if !(1..=u64::from(FORMAT)).contains(&format) {
            return Err(Error::Version(format));
        }
        let plan: Self = serde_json::from_slice(json).map_err(damaged)?;
        plan.validate()?;
        Ok(plan)
    }

    /// The plan as JSON. Going through text keeps each `f32` in its shortest spelling.
    pub fn to_json(&self) -> serde_json::Value {
        let text = serde_json::to_string(self).expect("a plan's keys are strings");
        serde_json::from_str(&text).expect("serde_json reads what it writes")
    }

    /// Checks a plan that was built in memory. The other methods assume that this passes.
    pub fn validate(&self) -> Result<()> {
        require!(!self.files.is_empty(), Damaged, "it lists no files");
        for file in self.files.iter().chain(self.companion_files()) {
            require!(file.is_confined(), Damaged, "the path {:?} leaves its folder", file.path);
            let is_hash = file.sha256.bytes().all(|digit| digit.is_ascii_hexdigit());
            require!(is_hash && file.sha256.len() == 64, Damaged, "{:?} has no hash", file.path);
        }
        let tolerable = self.tolerance >= 0.0 && self.tolerance.is_finite();
        require!(tolerable, Damaged, "its tolerance is {}", self.tolerance);
        for kernel in &self.kernels {
            let (entry, known) = (&kernel.entry, kernel.file < self.files.len());
            require!(known, Damaged, "the file of kernel {entry:?} is not listed");
        }
        self.validate_interface()?;
        self.validate_state()?;
        require!(self.state.is_empty() || self.layers.is_none(), Damaged, "layers keep no state");
        self.validate_load(&self.load)?;
        require!(!self.variants.is_empty(), Damaged, "it has no variants");
        self.variants.iter().try_for_each(|variant| self.validate_variant(variant))
    }

    fn validate_interface(&self) -> Result<()> {
        let (dims, inputs) = (self.dims.len(), self.inputs.len());
        require!((1..HEADER_WORDS).contains(&dims), Damaged, "it has {dims} dimensions");
        require!((1..=MOST_INPUTS).contains(&inputs), Damaged, "it has {inputs} inputs");
        require!(!self.outputs.is_empty(), Damaged, "it has no outputs");
        for input in &self.inputs {
            self.validate_shape(&input.name, &input.shape)?;
            let [least, greatest] = input.range;
            require!(least <= 0 && greatest >= 0, Damaged, "input {:?} excludes 0", input.name);
        }
        for output in &self.outputs {
            self.validate_shape(&output.name, &output.shape)?;
        }
        let covered = self.pipeline.iter().all(|pipeline| pipeline.inputs.len() == inputs);
        require!(covered, Damaged, "its pipeline does not cover its inputs");
        let Some(roles) = &self.text else { return Ok(()) };
        require!(roles.len() == inputs, Damaged, "its text encoding does not cover its inputs");
        for (role, input) in roles.iter().zip(&self.inputs) {
            require!(input.element == Element::I32, Damaged, "text cannot fill {:?}", input.name);
            let axes = if matches!(role, Role::Options | Role::OptionsMask) { 2 } else { 1 };
            require!(input.shape.len() >= axes, Damaged, "{:?} cannot hold text", input.name);
        }
        Ok(())
    }

    fn validate_shape(&self, name: &str, shape: &[Extent]) -> Result<()> {
        let valid = |(axis, extent): (usize, &Extent)| match *extent {
            Extent::Fixed(length) => length > 0,
            // Calls are split and joined along the batch, so it must be the outermost axis.
            Extent::Scaled(factor, dim) => {
                factor > 0 && dim < self.dims.len() && (dim > 0 || axis == 0)
            }
        };
        let valid = shape.len() <= MOST_AXES && shape.iter().enumerate().all(valid);
        require!(valid, Damaged, "{name:?} has an impossible shape");
        Ok(())
    }

    fn validate_state(&self) -> Result<()> {
        let buffers = self.state.len();
        require!(buffers <= MOST_STATE_BUFFERS, Damaged, "it has {buffers} state buffers");
        // Calls are split and joined along the batch, which would mix up their state.
        require!(buffers == 0 || self.dims[0].max == 1, Damaged, "it has both state and a batch");
        validate_sizes(&self.state)
    }

    fn validate_load(&self, load: &Load) -> Result<()> {
        let sizes = [&load.buffers[..], &load.staging].concat();
        validate_sizes(&sizes)?;
        for (index, &Upload { file, from, length, buffer, to }) in load.uploads.iter().enumerate() {
            let end = from.saturating_add(length.into());
            let in_file = self.files.get(file).is_some_and(|file| end <= file.size);
            require!(in_file, Damaged, "upload {index} reads outside its file");
            let size = buffer.checked_sub(2).and_then(|own| sizes.get(own));
            let end = u64::from(to) + u64::from(length);
            let in_buffer = to % 4 == 0 && size.is_some_and(|&size| end <= size.into());
            require!(in_buffer, Damaged, "upload {index} writes outside its buffer");
        }
        self.validate_dispatches("the load", &load.dispatches, 2 + sizes.len())
    }

    fn validate_variant(&self, variant: &Variant) -> Result<()> {
        let name = format!("variant {:?}", variant.name);
        require!(variant.buffers.len() >= 2, Damaged, "{name} lacks its call and result buffers");
        validate_sizes(&variant.buffers)?;
        let times = variant.repeat.as_ref().map(|repeat| &repeat.times);
        let mut counts = [&variant.batch].into_iter().chain(&variant.submits).chain(times);
        require!(
            counts.all(|count| self.knows_dims(count)),
            Damaged,
            "{name} uses an unknown dimension"
        );
        let buffers = self.load.buffers.len() + variant.buffers.len();
        self.validate_dispatches(&name, &variant.dispatches, buffers)?;
        self.validate_dispatches(&format!("the repeat of {name}"), variant.repeated(), buffers)?;
        let turns = variant.turns(&Vec::from_iter(self.dims.iter().map(|dim| dim.max)));
        require!(turns <= MOST_REPEATS, Damaged, "{name} repeats over {MOST_REPEATS} times");
        let is_tighter = variant.tolerance.is_none_or(|own| (0.0..=self.tolerance).contains(&own));
        require!(is_tighter, Damaged, "the tolerance of {name} is outside the plan's");
        self.validate_probe(&name, variant)
    }

    fn validate_probe(&self, name: &str, variant: &Variant) -> Result<()> {
        let (dims, samples) = (&variant.probe.dims, &variant.probe.samples);
        let mut greatest = variant.probe.greatest.iter().zip(&self.inputs);
        let fits = self.check_dims(dims).is_ok()
            && greatest.all(|(&max, input)| max <= input.range[1].unsigned_abs())
            && dims[0] <= variant.batch.at(dims)
            && self.call_words(dims) <= MOST_PROBE_ELEMENTS
            && variant.has_room(self, dims);
        require!(fits, Damaged, "the probe of {name} does not fit it");
        let words = self.result_words(dims);
        let sampled = samples.iter().all(|&(index, _)| (index as usize) < words);
        require!(sampled, Damaged, "the probe of {name} samples outside the result");
        require!(!samples.is_empty(), Damaged, "the probe of {name} has no samples");
        Ok(())
    }

    fn validate_dispatches(&self, owner: &str, all: &[Dispatch], buffers: usize) -> Result<()> {
        for (index, Dispatch { kernel, buffers: bound, arguments, workgroups, .. }) in
            all.iter().enumerate()
        {
            let valid = self.kernels.get(*kernel).is_some_and(|kernel| kernel.reads <= bound.len())
                && bound.iter().all(|&buffer| buffer < buffers)
                && arguments.len() <= MOST_ARGUMENTS
                && (1..=3).contains(&workgroups.len())
                && workgroups.iter().all(|count| self.knows_dims(count));
            require!(valid, Damaged, "dispatch {index} of {owner} is out of range");
        }
        Ok(())
    }

    fn knows_dims(&self, count: &Count) -> bool {
        match count {
            Count::Fixed(_) => true,
            Count::Dim([dim]) => *dim < self.dims.len(),
            Count::Formula(formula) => self.knows_dims(&formula.0) && self.knows_dims(&formula.2),
        }
    }

    /// How many words a call with these dimensions writes, its header included.
    pub fn call_words(&self, dims: &[u32]) -> usize {
        let counts = self.inputs.iter().map(|input| element_count(&input.shape, dims));
        counts.fold(HEADER_WORDS, usize::saturating_add)
    }

    /// How many words a call with these dimensions reads back.
    pub fn result_words(&self, dims: &[u32]) -> usize {
        let counts = self.outputs.iter().map(|output| element_count(&output.shape, dims));
        counts.fold(0, usize::saturating_add)
    }
}

impl Variant {
    /// The dispatches of one turn of its repeat.
    pub fn repeated(&self) -> &[Dispatch] {
        self.repeat.as_ref().map_or(&[], |repeat| &repeat.dispatches)
    }

    fn turns(&self, dims: &[u32]) -> u32 {
        self.repeat.as_ref().map_or(0, |repeat| repeat.times.at(dims))
    }

    /// Whether a call with these dimensions fits its buffers and the limit on repeats.
    pub fn has_room(&self, plan: &Plan, dims: &[u32]) -> bool {
        plan.call_words(dims) <= self.buffers[0] as usize / 4
            && plan.result_words(dims) <= self.buffers[1] as usize / 4
            && self.turns(dims) <= MOST_REPEATS
    }
}

fn validate_sizes(sizes: &[u32]) -> Result<()> {
    for size in sizes {
        require!(*size > 0 && size % 4 == 0, Damaged, "a buffer has {size} bytes");
    }
    Ok(())
}

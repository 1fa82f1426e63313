//! Binds tensors to a plan's inputs and dimensions.

use crate::error::require;
use crate::{Element, Error, Extent, Input, Plan, Result, element_count};

/// The most elements in the inputs of one call, and in its outputs.
const MOST_CALL_ELEMENTS: usize = 1 << 28;

/// A dense, row-major tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<T> {
    pub shape: Vec<usize>,
    pub data: Vec<T>,
}

/// The inputs of one run, from [`Plan::bind`] or [`Plan::encode`].
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The size of each of the plan's dimensions. The first is the batch.
    pub dims: Vec<u32>,
    /// The elements of each of the plan's inputs. An `f32` is held by its bits.
    pub inputs: Vec<Vec<i32>>,
}

impl Plan {
    /// Makes a call from tensors by input name. Names that the model lacks are ignored.
    pub fn bind(&self, tensors: &[(impl AsRef<str>, Tensor<i64>)]) -> Result<Call> {
        self.bind_converted(tensors, |input, value| {
            let narrow = i32::try_from(value).map_err(|_| input.out_of_range(value))?;
            Ok(input.element.word(narrow))
        })
    }

    /// Like [`Plan::bind`], for a model with inputs of `f32`. Its other inputs take whole numbers.
    pub fn bind_numbers(&self, tensors: &[(impl AsRef<str>, Tensor<f64>)]) -> Result<Call> {
        self.bind_converted(tensors, |input, value| match input.element {
            Element::F32 if input.holds(value) => Ok((value as f32).to_bits().cast_signed()),
            Element::I32 if input.holds(value) && value.fract() == 0.0 => Ok(value as i32),
            Element::F32 | Element::I32 => Err(input.bad_number(value)),
        })
    }

    /// Like [`Plan::bind`], without copying the elements.
    pub fn bind_owned(&self, mut tensors: Vec<(impl AsRef<str>, Tensor<i32>)>) -> Result<Call> {
        for (name, tensor) in &mut tensors {
            let Some(input) = self.input(name.as_ref()) else { continue };
            tensor.data.iter_mut().for_each(|value| *value = input.element.word(*value));
        }
        self.bind_words(tensors)
    }

    fn input(&self, name: &str) -> Option<&Input> {
        self.inputs.iter().find(|input| input.name == name)
    }

    fn bind_converted<T: Copy>(
        &self,
        tensors: &[(impl AsRef<str>, Tensor<T>)],
        to_word: impl Fn(&Input, T) -> Result<i32>,
    ) -> Result<Call> {
        let mut converted = Vec::new();
        for (name, Tensor { shape, data }) in tensors {
            let Some(input) = self.input(name.as_ref()) else { continue };
            let data = data.iter().map(|&value| to_word(input, value)).collect::<Result<_>>()?;
            converted.push((name, Tensor { shape: shape.clone(), data }));
        }
        self.bind_words(converted)
    }

    fn bind_words(&self, mut tensors: Vec<(impl AsRef<str>, Tensor<i32>)>) -> Result<Call> {
        let mut dims = vec![None; self.dims.len()];
        let mut inputs = Vec::new();
        for input in &self.inputs {
            let Some((_, tensor)) =
                tensors.iter_mut().find(|(name, _)| name.as_ref() == input.name)
            else {
                let names: Vec<_> = self.inputs.iter().map(|input| &input.name).collect();
                let name = &input.name;
                return Err(Error::Shape(format!("input {name:?} is missing, of {names:?}")));
            };
            self.bind_shape(input, &tensor.shape, &mut dims)?;
            inputs.push(std::mem::take(&mut tensor.data));
        }
        let call = Call { dims: dims.iter().map(|size| size.unwrap_or(1)).collect(), inputs };
        self.check(&call)?;
        Ok(call)
    }

    fn bind_shape(&self, input: &Input, shape: &[usize], dims: &mut [Option<u32>]) -> Result<()> {
        let mut bind = |(extent, &length): (&Extent, &usize)| match *extent {
            Extent::Fixed(fixed) => length == fixed as usize,
            Extent::Scaled(factor, dim) => {
                let size = u32::try_from(length / factor as usize).unwrap_or(u32::MAX);
                length % factor as usize == 0 && *dims[dim].get_or_insert(size) == size
            }
        };
        if shape.len() == input.shape.len() && input.shape.iter().zip(shape).all(&mut bind) {
            return Ok(());
        }
        let spell = |extent: &Extent| match *extent {
            Extent::Fixed(length) => length.to_string(),
            Extent::Scaled(factor, dim) => {
                let factor = if factor == 1 { String::new() } else { format!("{factor}*") };
                let size = dims[dim].map(|size| format!("={size}")).unwrap_or_default();
                format!("{factor}{}{size}", self.dims[dim].name.escape_debug())
            }
        };
        let (name, wanted) = (&input.name, input.shape.iter().map(spell).collect::<Vec<_>>());
        let wanted = wanted.join(", ");
        Err(Error::Shape(format!("input {name:?} has shape {shape:?}, but must be [{wanted}]")))
    }

    /// Checks a call's sizes and values.
    pub fn check(&self, call: &Call) -> Result<()> {
        self.check_dims(&call.dims)?;
        let (given, wanted) = (call.inputs.len(), self.inputs.len());
        require!(given == wanted, Shape, "the call has {given} inputs, not {wanted}");
        for (input, data) in self.inputs.iter().zip(&call.inputs) {
            let (name, given) = (&input.name, data.len());
            let wanted = element_count(&input.shape, &call.dims);
            require!(given == wanted, Shape, "input {name:?} has {given} elements, not {wanted}");
            input.check_values(data)?;
        }
        Ok(())
    }

    /// Checks that a call may have dimensions of these sizes.
    pub fn check_dims(&self, sizes: &[u32]) -> Result<()> {
        let (given, wanted) = (sizes.len(), self.dims.len());
        require!(given == wanted, Shape, "the call has {given} dimensions, not {wanted}");
        for (dim, size) in self.dims.iter().zip(sizes) {
            let (name, max) = (&dim.name, dim.max);
            let holds = (1..=max).contains(size);
            require!(holds, Shape, "dimension {name:?} is {size}, but the plan takes 1 to {max}");
        }
        let fits = self.call_words(sizes).max(self.result_words(sizes)) <= MOST_CALL_ELEMENTS;
        require!(fits, Shape, "the call has over {MOST_CALL_ELEMENTS} elements; split its batch");
        Ok(())
    }

    /// Cuts the words of the result buffer into the outputs.
    pub fn split_result(&self, dims: &[u32], mut words: &[f32]) -> Vec<Tensor<f32>> {
        let cut = |output: &crate::Output| {
            let (data, rest) = words.split_at(element_count(&output.shape, dims));
            words = rest;
            let shape = output.shape.iter().map(|extent| extent.at(dims)).collect();
            Tensor { shape, data: data.to_vec() }
        };
        self.outputs.iter().map(cut).collect()
    }

    /// How far a value is from the expected one, where the plan's tolerance is the most allowed.
    pub fn error(expected: f32, value: f32) -> f32 {
        let (expected, value) = (f64::from(expected), f64::from(value));
        let error = (value - expected).abs() / expected.abs().max(1.0);
        if error.is_nan() { f32::INFINITY } else { error as f32 }
    }
}

impl Element {
    /// The word that stands for a whole number.
    pub fn word(self, value: i32) -> i32 {
        match self {
            Self::I32 => value,
            Self::F32 => (value as f32).to_bits().cast_signed(),
        }
    }
}

impl Input {
    fn holds(&self, value: f64) -> bool {
        (f64::from(self.range[0])..=f64::from(self.range[1])).contains(&value)
    }

    fn check_values(&self, words: &[i32]) -> Result<()> {
        let [least, greatest] = self.range;
        let error = match self.element {
            Element::I32 => {
                let stray = words.iter().find(|value| !(least..=greatest).contains(value));
                stray.map(|&value| self.out_of_range(value.into()))
            }
            Element::F32 => {
                // The ends are rounded as the elements were.
                let mut values = words.iter().map(|word| f32::from_bits(word.cast_unsigned()));
                let stray = values.find(|value| !(least as f32..=greatest as f32).contains(value));
                stray.map(|value| self.bad_number(value.into()))
            }
        };
        error.map_or(Ok(()), Err)
    }

    fn bad_number(&self, value: f64) -> Error {
        let kind = match self.element {
            Element::I32 => "whole numbers",
            Element::F32 => "numbers",
        };
        Error::Number { input: self.name.clone(), value, kind, range: self.range }
    }

    fn out_of_range(&self, value: i64) -> Error {
        Error::Range { input: self.name.clone(), value, range: self.range }
    }
}

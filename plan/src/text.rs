//! Turns text into a call, and its logits into a choice.

use crate::error::require;
use crate::{Call, Error, Extent, Input, Plan, Result, Role, Tensor, element_count};

/// A context and the options to choose among.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub context: String,
    /// `None` is an empty slot.
    pub options: Vec<Option<String>>,
    /// Whether to drop the bytes of a context or option that do not fit, instead of failing.
    pub truncate: bool,
}

/// The answer to a [`Question`], with a number for each of its options.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    /// The option with the greatest logit. It is never an empty slot.
    pub index: usize,
    pub logits: Vec<f32>,
    /// The softmax over the filled slots, and 0 for the empty ones.
    pub probabilities: Vec<f32>,
}

impl Question {
    pub fn new(context: &str, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::with_gaps(context, options.into_iter().map(Some))
    }

    /// A question in which some slots are empty.
    pub fn with_gaps<S: Into<String>>(
        context: &str,
        slots: impl IntoIterator<Item = Option<S>>,
    ) -> Self {
        let options = slots.into_iter().map(|slot| slot.map(Into::into)).collect();
        Self { context: context.into(), options, truncate: false }
    }

    /// Reads the choice from the outputs of the call that [`Plan::encode`] made.
    pub fn choice(&self, outputs: &[Tensor<f32>]) -> Result<Choice> {
        let Some(logits) = outputs.first().and_then(|first| first.data.get(..self.options.len()))
        else {
            return Err(Error::Damaged("its first output lacks a logit per option".into()));
        };
        let filled = |&slot: &usize| self.options[slot].is_some();
        let better = |best: usize, slot| if logits[slot] > logits[best] { slot } else { best };
        let index = (0..logits.len()).filter(filled).reduce(better).ok_or_else(no_options)?;
        let weight = |slot| if filled(&slot) { (logits[slot] - logits[index]).exp() } else { 0.0 };
        let total: f32 = (0..logits.len()).map(weight).sum();
        require!(total.is_finite(), Text, "the model gives logits that are not finite");
        let probabilities = (0..logits.len()).map(|slot| weight(slot) / total).collect();
        Ok(Choice { index, logits: logits.to_vec(), probabilities })
    }

    fn option(&self, slot: usize) -> Option<&str> {
        self.options.get(slot)?.as_deref()
    }

    /// What the last axes of an input must hold, innermost first.
    fn needs(&self, role: Role) -> Vec<Need> {
        let slots = Need::Slots(self.options.len());
        let longest = self.options.iter().flatten().map(String::len).max().unwrap_or(0);
        match role {
            Role::Context | Role::ContextMask => {
                vec![Need::Bytes("the context", self.context.len())]
            }
            Role::Options | Role::OptionsMask => vec![Need::Bytes("an option", longest), slots],
            Role::Slots => vec![slots],
        }
    }

    /// The elements of one input. Where a model fixes its batch above 1, every row is the same.
    fn fill(&self, role: Role, input: &Input, dims: &[u32]) -> Vec<i32> {
        let axis = |back: usize| input.shape.iter().nth_back(back).map_or(1, |axis| axis.at(dims));
        let (length, slots) = (axis(0), axis(1));
        let id = |text: Option<&str>, at: usize| {
            text.and_then(|text| text.as_bytes().get(at)).map_or(0, |&byte| i32::from(byte) + 1)
        };
        let element = |index: usize| {
            let (at, slot) = (index % length, index / length % slots);
            match role {
                Role::Context => id(Some(&self.context), at),
                Role::ContextMask => id(Some(&self.context), at).min(1),
                Role::Options => id(self.option(slot), at),
                Role::OptionsMask => id(self.option(slot), at).min(1),
                Role::Slots => self.option(at).is_some().into(),
            }
        };
        (0..element_count(&input.shape, dims)).map(element).collect()
    }
}

enum Need {
    Bytes(&'static str, usize),
    Slots(usize),
}

fn no_options() -> Error {
    Error::Text("there is no option to choose: every slot is empty".into())
}

impl Plan {
    /// Makes a call from text, with the smallest dimensions that hold it.
    pub fn encode(&self, question: &Question) -> Result<Call> {
        let Some(roles) = &self.text else {
            return Err(Error::Text("the model does not score options; give it tensors".into()));
        };
        question.options.iter().flatten().next().ok_or_else(no_options)?;
        let mut dims = vec![1; self.dims.len()];
        for (&role, input) in roles.iter().zip(&self.inputs) {
            for (need, &extent) in question.needs(role).into_iter().zip(input.shape.iter().rev()) {
                self.make_room(need, extent, question.truncate, &mut dims)?;
            }
        }
        self.check_dims(&dims)?;
        let inputs = roles.iter().zip(&self.inputs);
        let inputs = inputs.map(|(&role, input)| question.fill(role, input, &dims)).collect();
        let call = Call { dims, inputs };
        self.check(&call)?;
        Ok(call)
    }

    fn make_room(&self, need: Need, axis: Extent, truncate: bool, dims: &mut [u32]) -> Result<()> {
        let (Need::Bytes(_, length) | Need::Slots(length)) = need;
        if let Extent::Scaled(factor, dim) = axis {
            let size = length.div_ceil(factor as usize).min(self.dims[dim].max as usize);
            dims[dim] = dims[dim].max(size as u32);
        }
        let room = axis.at(dims);
        match need {
            _ if length <= room => Ok(()),
            Need::Bytes(..) if truncate => Ok(()),
            Need::Bytes(what, _) => Err(Error::Text(format!(
                "{what} has {length} bytes, but the model takes {room}; \
                 shorten it, or ask for truncation"
            ))),
            Need::Slots(_) => Err(Error::Text(format!(
                "there are {length} options, but the model has {room} slots"
            ))),
        }
    }
}

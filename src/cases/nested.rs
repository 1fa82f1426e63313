//! Reads lists within lists straight into a tensor, so that memory stays near the size of the text.

use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;

use oneplan_format::Tensor;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::error::Quoted;

pub trait Element: Sized {
    /// The element for a number, or what the number is not.
    fn of(number: f64) -> Result<Self, &'static str>;
}

impl Element for f32 {
    fn of(number: f64) -> Result<Self, &'static str> {
        Ok(number as f32)
    }
}

/// Tools that keep every number as a float write `3.0` for 3.
impl Element for i32 {
    fn of(number: f64) -> Result<Self, &'static str> {
        match number as i32 {
            whole if f64::from(whole) == number => Ok(whole),
            _ if number.fract() == 0.0 => Err("within 32 bits"),
            _ => Err("a whole number"),
        }
    }
}

/// An object of tensors by name.
pub struct Named<T>(pub Vec<(String, Tensor<T>)>);

impl<'de, T: Element> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

struct Entries<T>(PhantomData<T>);

impl<'de, T: Element> Visitor<'de> for Entries<T> {
    type Value = Named<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of tensors by name")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Named<T>, A::Error> {
        let (mut tensors, mut names) = (Vec::new(), HashSet::new());
        while let Some(name) = map.next_key::<String>()? {
            let mut found = Found { lengths: Vec::new(), rank: None, data: Vec::new() };
            map.next_value_seed(Level { name: &name, depth: 0, found: &mut found })?;
            if !names.insert(name.clone()) {
                return Err(de::Error::custom(format_args!("{} is given twice", Quoted(&name))));
            }
            let shape = found.lengths.into_iter().flatten().collect();
            tensors.push((name, Tensor { shape, data: found.data }));
        }
        Ok(Named(tensors))
    }
}

/// A tensor as far as it has been read.
struct Found<T> {
    /// The length of the lists at each depth, once one has ended.
    lengths: Vec<Option<usize>>,
    /// The depth of the numbers, once there is one.
    rank: Option<usize>,
    data: Vec<T>,
}

/// A list or a number, inside `depth` lists.
struct Level<'a, T> {
    name: &'a str,
    depth: usize,
    found: &'a mut Found<T>,
}

impl<T> Level<'_, T> {
    fn ragged<E: de::Error>(&self) -> E {
        E::custom(format_args!("the rows of {} differ in length", Quoted(self.name)))
    }
}

impl<'de, T: Element> DeserializeSeed<'de> for Level<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: Element> Visitor<'de> for Level<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a number or a list in {}", Quoted(self.name))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (name, depth) = (self.name, self.depth);
        if self.found.rank.is_some_and(|rank| rank <= depth) {
            return Err(self.ragged());
        } else if self.found.lengths.len() == depth {
            self.found.lengths.push(None);
        }
        let mut length = 0;
        while items
            .next_element_seed(Level { name, depth: depth + 1, found: self.found })?
            .is_some()
        {
            length += 1;
        }
        match *self.found.lengths[depth].get_or_insert(length) == length {
            true => Ok(()),
            false => Err(self.ragged()),
        }
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        if self.found.lengths.len() != self.depth {
            return Err(self.ragged());
        }
        let element = T::of(number).map_err(|kind| {
            E::custom(format_args!("{} holds {number}, which is not {kind}", Quoted(self.name)))
        })?;
        self.found.rank = Some(self.depth);
        self.found.data.push(element);
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<(), E> {
        self.visit_f64(flag.into())
    }
}

//! A model as a graph of recognised layers, with no trace of ONNX or of any GPU.
//!
//! Every layer yields a dense row-major `f32` matrix of `rows` by `width`. Rows run over the
//! batch first, then over any slots, then over positions. An operand or input with fewer rows
//! than its reader expects is shared by the batch: row `r` reads its row `r % rows`.
//!
//! [`Kind`] says what each layer computes, and [`Kind::describe`] what it reads. The compiler's
//! targets, its quantizer and the CPU player all start from here.

pub mod file;
pub mod scalar;
pub mod size;
pub mod tensor;
pub mod weight;

mod condition;
mod describe;
mod feed;
mod map;
mod model;
mod origin;
mod queries;

pub use condition::{Condition, InputId, Test};
pub use describe::{Access, Attended, Description, Operand, WeightUse};
pub use feed::Feed;
pub use map::{Formula, Function, LayerId, Map, MapWeight};
pub use model::{Attention, BATCH, Dim, Hidden, Ids, Input, Kind, Layer, Mask, Model, Output};
pub use oneplan_format::Role;
pub use origin::{Origin, Quoted};

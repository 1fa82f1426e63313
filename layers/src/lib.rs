//! A model as a graph of recognised layers, with no trace of ONNX or of any GPU.
//!
//! Every layer yields a dense row-major `f32` matrix of `rows` by `width`. Rows run over the
//! batch first, then over any slots, then over positions. An operand or input with fewer rows
//! than its reader expects is shared by the batch: row `r` reads its row `r % rows`.
//!
//! [`Kind`] says what each layer computes, [`Kind::describe`] what it reads, and [`Evaluator`]
//! computes it. The compiler's targets and its quantizer all start from here.

pub mod numeric;
pub mod scalar;
pub mod size;
pub mod tensor;
pub mod weight;

mod evaluate;
mod feed;
mod model;
mod origin;
mod parts;
mod rows;

pub use evaluate::{Evaluator, Results};
pub use feed::Feed;
pub use model::*;
pub use oneplan_format::Role;
pub use origin::{Origin, Quoted};

//! The element-wise operators, with the meaning that ONNX gives them.
//!
//! Truth is 1 or 0. Functions come from `libm`, so they give the same bits on every machine.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unary {
    Abs,
    Ceil,
    Erf,
    Exp,
    Floor,
    IsNaN,
    Log,
    Neg,
    Not,
    Reciprocal,
    Relu,
    Round,
    Sigmoid,
    Softplus,
    Sqrt,
    Tanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero.
    Div,
    /// The result has the sign of the divisor.
    Mod,
    /// The result has the sign of the dividend.
    Remainder,
    Pow,
    Min,
    Max,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Xor,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    ShiftLeft,
    ShiftRight,
}

impl Unary {
    #[inline]
    pub fn float(self, x: f32) -> f32 {
        match self {
            Self::Abs => x.abs(),
            Self::Ceil => x.ceil(),
            Self::Erf => libm::erff(x),
            Self::Exp => libm::expf(x),
            Self::Floor => x.floor(),
            Self::IsNaN => x.is_nan().into(),
            Self::Log => libm::logf(x),
            Self::Neg => -x,
            Self::Not => (x == 0.0).into(),
            Self::Reciprocal => 1.0 / x,
            Self::Relu => Binary::Max.float(x, 0.0),
            Self::Round => x.round_ties_even(),
            Self::Sigmoid => 1.0 / (1.0 + libm::expf(-x)),
            Self::Softplus => Self::Relu.float(x) + libm::log1pf(libm::expf(-x.abs())),
            Self::Sqrt => x.sqrt(),
            Self::Tanh => libm::tanhf(x),
        }
    }

    #[inline]
    pub fn int(self, x: i64) -> i64 {
        match self {
            Self::Abs => x.wrapping_abs(),
            Self::Ceil | Self::Floor | Self::Round => x,
            Self::Neg => x.wrapping_neg(),
            Self::Not => (x == 0).into(),
            Self::Relu => x.max(0),
            _ => self.float(x as f32) as i64,
        }
    }
}

impl Binary {
    /// Whether the result is a truth, whatever the operands are.
    pub fn is_comparison(self) -> bool {
        use Binary::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
        matches!(self, Equal | Less | LessOrEqual | Greater | GreaterOrEqual)
    }

    #[inline]
    pub fn float(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Mod => match a % b {
                rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest,
            },
            Self::Remainder => a % b,
            Self::Pow => libm::powf(a, b),
            // Unlike `f32::min` and `f32::max`, these pass a NaN on.
            Self::Min if a < b || a.is_nan() => a,
            Self::Max if a > b || a.is_nan() => a,
            Self::Min | Self::Max => b,
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterOrEqual => (a >= b).into(),
            _ => self.int(a as i64, b as i64).map_or(f32::NAN, |bits| bits as f32),
        }
    }

    /// `None` is a division by zero. The caller wraps the result to its type.
    #[inline]
    pub fn int(self, a: i64, b: i64) -> Option<i64> {
        let amount = u32::try_from(b).unwrap_or(u32::MAX);
        Some(match self {
            Self::Div | Self::Mod | Self::Remainder if b == 0 => return None,
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.wrapping_div(b),
            Self::Mod => match a.wrapping_rem(b) {
                rest if rest != 0 && (rest < 0) != (b < 0) => rest + b,
                rest => rest,
            },
            Self::Remainder => a.wrapping_rem(b),
            Self::Pow if b < 0 => 1_i64.checked_div(a)?.pow(2 - (b & 1) as u32),
            Self::Pow => a.wrapping_pow(u32::try_from(b).unwrap_or(64 + (b & 1) as u32)),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterOrEqual => (a >= b).into(),
            Self::And => (a != 0 && b != 0).into(),
            Self::Or => (a != 0 || b != 0).into(),
            Self::Xor => ((a != 0) != (b != 0)).into(),
            Self::BitwiseAnd => a & b,
            Self::BitwiseOr => a | b,
            Self::BitwiseXor => a ^ b,
            Self::ShiftLeft => a.unbounded_shl(amount),
            Self::ShiftRight => (a as u64).unbounded_shr(amount) as i64,
        })
    }
}

//! The small language in which a bundle tells the host what to check and what to start.
//!
//! A step that gives a value pushes it on a stack, and later steps name it by its place. These steps admit an extent
//! of at most 64:
//!
//! ```json
//! [{"extent": 0}, {"constant": ["i64", 64]}, {"apply": ["le", [0, 1]]}, {"need": 2}]
//! ```

use serde::{Deserialize, Serialize};
use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, UnaryOp};

/// A place on the stack.
pub type Value = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Step {
    /// Gives the element with these bits.
    Constant(Type, u64),
    /// Gives the extent of this number, as `i64`.
    Extent(usize),
    /// Gives the scalar at this place among the parameters.
    Scalar(usize),
    /// Gives the address of a parameter's element at index zero, as `i64`.
    Address(usize),
    /// Gives the length of a parameter's dimension, as `i64`.
    Length(usize, usize),
    /// Gives the stride of a parameter's dimension, in elements, as `i64`.
    Stride(usize, usize),
    /// Gives the result of an operation.
    Apply(Op, Vec<Value>),
    /// Refuses the arguments unless this `bool` is true.
    Need(Value),
    /// Gives the address of memory for this launch, which starts with `zeroed` zeros. For no bytes it gives 0.
    Workspace {
        bytes: Value,
        zeroed: Value,
    },
    /// Takes `steps` so many times, each after pushing its number. Their values are popped.
    Repeat {
        count: Value,
        steps: Vec<Step>,
    },
    /// Takes one list of steps. Their values are popped.
    If {
        condition: Value,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    Grid(Box<Grid>),
}

/// Queues an entry, unless it has no programs. Its parameter is 128 bytes for each map, then 8 for each field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grid {
    pub entry: usize,
    pub programs: Value,
    pub maps: Vec<TensorMap>,
    pub fields: Vec<Value>,
}

/// A tensor as NVIDIA's copy engine sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TensorMap {
    pub address: Value,
    pub element_bytes: u32,
    pub swizzle_bytes: u32,
    /// One to five, starting with the one whose elements are adjacent.
    pub dimensions: Vec<Dimension>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dimension {
    pub length: Value,
    /// In bytes.
    pub stride: Value,
    /// How many elements one instruction copies.
    pub window: u32,
    /// How many positions lie from each of them to the next.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub step: u32,
}

fn one() -> u32 {
    1
}

fn is_one(step: &u32) -> bool {
    *step == 1
}

/// An element type, stored as the name that kernels use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Type(pub DType);

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        DType::from_name(&name).map(Self).ok_or_else(|| format!("there is no type `{name}`"))
    }
}

impl From<Type> for String {
    fn from(dtype: Type) -> Self {
        dtype.0.name().to_owned()
    }
}

/// One of the primitive operations, whose results the language fixes to the bit. It is stored as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Op(pub Elementwise);

const PLAIN: [(&str, Elementwise); 27] = {
    use Elementwise::{Binary, Compare, MulAdd, Select, Unary};
    [
        ("neg", Unary(UnaryOp::Neg)),
        ("not", Unary(UnaryOp::Not)),
        ("abs", Unary(UnaryOp::Abs)),
        ("floor", Unary(UnaryOp::Floor)),
        ("ceil", Unary(UnaryOp::Ceil)),
        ("round_ties_even", Unary(UnaryOp::RoundTiesEven)),
        ("sqrt", Unary(UnaryOp::Sqrt)),
        ("add", Binary(BinaryOp::Add)),
        ("sub", Binary(BinaryOp::Sub)),
        ("mul", Binary(BinaryOp::Mul)),
        ("div", Binary(BinaryOp::Div)),
        ("rem", Binary(BinaryOp::Rem)),
        ("and", Binary(BinaryOp::And)),
        ("or", Binary(BinaryOp::Or)),
        ("xor", Binary(BinaryOp::Xor)),
        ("shl", Binary(BinaryOp::Shl)),
        ("shr", Binary(BinaryOp::Shr)),
        ("minimum", Binary(BinaryOp::Minimum)),
        ("maximum", Binary(BinaryOp::Maximum)),
        ("lt", Compare(CompareOp::Lt)),
        ("le", Compare(CompareOp::Le)),
        ("gt", Compare(CompareOp::Gt)),
        ("ge", Compare(CompareOp::Ge)),
        ("eq", Compare(CompareOp::Eq)),
        ("ne", Compare(CompareOp::Ne)),
        ("mul_add", MulAdd),
        ("select", Select),
    ]
};

impl TryFrom<String> for Op {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let op = match name.split_once('.') {
            Some(("cast", to)) => DType::from_name(to).map(Elementwise::Cast),
            Some(("bitcast", to)) => DType::from_name(to).map(Elementwise::Bitcast),
            _ => PLAIN.iter().find(|&&(plain, _)| plain == name).map(|&(_, op)| op),
        };
        op.map(Self).ok_or_else(|| format!("there is no operation `{name}`"))
    }
}

/// An operation that the format lacks gets a name that no reader accepts.
impl From<Op> for String {
    fn from(Op(op): Op) -> Self {
        match (op, PLAIN.iter().find(|&&(_, plain)| plain == op)) {
            (_, Some(&(name, _))) => name.to_owned(),
            (Elementwise::Cast(to), _) => format!("cast.{to}"),
            (Elementwise::Bitcast(to), _) => format!("bitcast.{to}"),
            _ => format!("{op:?}"),
        }
    }
}

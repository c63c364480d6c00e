//! All that a bundle holds besides its code. The names of these fields are those of the JSON.

use serde::{Deserialize, Serialize};

use crate::{Step, Type, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The release that wrote it, for people.
    pub producer: String,
    /// The name that it was exported for, for people.
    pub target: String,
    /// What it was exported to cover, for people.
    pub covers: Vec<String>,
    pub needs: Needs,
    pub signature: Signature,
    /// A launch takes the first whose guard admits its arguments.
    pub variants: Vec<Variant>,
}

/// The hardware that can run the code.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Needs {
    Cpu {
        architecture: String,
        features: Vec<String>,
    },
    /// Compute capabilities are written as in 89 for `sm_89`.
    Nvidia {
        oldest: u32,
        newest: Option<u32>,
    },
}

/// What the kernel asks of any arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub name: String,
    /// Their names. The first dimension whose length is an extent binds it.
    pub extents: Vec<String>,
    /// Only constants, extents, scalars and operations. The other fields refer to these values.
    pub values: Vec<Step>,
    pub parameters: Vec<Parameter>,
    pub requirements: Vec<Requirement>,
    /// Further values that must be possible lengths.
    pub lengths: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    pub role: Role,
    #[serde(rename = "type")]
    pub dtype: Type,
    /// A scalar's is empty.
    pub shape: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Input,
    Output,
    Scalar,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub condition: Value,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// Steps with no effect. The action goes on from their values.
    pub guard: Vec<Step>,
    /// The number of the bundle's piece of code: an ELF object, or PTX.
    pub code: usize,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Action {
    /// Calls a function of the object, with the bits of these values.
    Call { symbol: String, words: Vec<Value> },
    /// Takes steps that queue the grids of these functions of the PTX.
    Queue { entries: Vec<Entry>, steps: Vec<Step> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    pub threads: u32,
    /// All of it is dynamic.
    pub shared_bytes: u32,
}

//! Values for some parts of a plan.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// Values for some parts of a plan, for [`Kernel::pinned`](crate::Kernel::pinned). The compiler chooses the rest.
///
/// As text they are `name=value` pairs, parted by spaces or commas.
///
/// ```
/// let pins = tegula::Pins::new().block("m", 64).threads(128).stages(3);
/// assert_eq!(pins, "block.m=64 threads=128 stages=3".parse()?);
/// # tegula::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pins(pub(crate) tegula_compiler::Pins);

impl Pins {
    /// No pins.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pins the most positions in a block of the axis with this name.
    #[must_use]
    pub fn block(self, axis: &str, size: usize) -> Self {
        self.set(&format!("block.{axis}"), size)
    }

    /// Pins the threads of a GPU's program, or the most that a launch on the CPU uses.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        self.set("threads", threads)
    }

    /// Pins how many steps' operands a GPU's pipeline has room for.
    #[must_use]
    pub fn stages(self, stages: usize) -> Self {
        self.set("stages", stages)
    }

    /// Pins any part by its name, as in `set("tile.k", "6x2")`. [`Plan::parts`](crate::Plan::parts) has the names.
    #[must_use]
    pub fn set(mut self, part: &str, value: impl fmt::Display) -> Self {
        self.0.insert(part.to_owned(), value.to_string());
        self
    }

    /// The value of the part with this name.
    pub fn get(&self, part: &str) -> Option<&str> {
        self.0.get(part).map(String::as_str)
    }

    /// Each name and its value, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(part, value)| (part.as_str(), value.as_str()))
    }

    /// Whether nothing is pinned.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for Pins {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let words = text
            .split(|letter: char| letter.is_whitespace() || letter == ',')
            .filter(|word| !word.is_empty());
        let mut pins = Self::new();
        for word in words {
            let Some((part, value)) =
                word.split_once('=').filter(|(part, value)| !part.is_empty() && !value.is_empty())
            else {
                return Err(Error::argument(format!("`{word}` is not a pin"))
                    .with_help("write a part's name and its value, as in `block.m=64`"));
            };
            if pins.0.insert(part.to_owned(), value.to_owned()).is_some() {
                return Err(Error::argument(format!("`{part}` is pinned twice")));
            }
        }
        Ok(pins)
    }
}

impl fmt::Display for Pins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.iter().map(|(part, value)| format!("{part}={value}"))).join(" "))
    }
}

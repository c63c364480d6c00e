//! How a device would run a kernel.

use std::fmt;

/// How a device would run a kernel on certain arguments, from [`Kernel::explain`](crate::Kernel::explain).
///
/// `Display` prints every section under a heading. The text is for people, and may change in any release.
#[derive(Clone, Debug)]
pub struct Explanation {
    plan: String,
    ir: String,
    assembly: Option<String>,
}

impl Explanation {
    pub(crate) fn new(plan: String, ir: String, assembly: Option<String>) -> Self {
        Self { plan, ir, assembly }
    }

    /// What the compiler chose, such as block sizes.
    pub fn plan(&self) -> &str {
        &self.plan
    }

    /// The kernel in the compiler's intermediate representation.
    pub fn ir(&self) -> &str {
        &self.ir
    }

    /// The device's instructions. The reference device has none.
    pub fn assembly(&self) -> Option<&str> {
        self.assembly.as_deref()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "== Plan ==\n{}\n\n== IR ==\n{}", self.plan.trim_end(), self.ir.trim_end())?;
        match &self.assembly {
            Some(assembly) => write!(f, "\n\n== Assembly ==\n{}", assembly.trim_end()),
            None => Ok(()),
        }
    }
}

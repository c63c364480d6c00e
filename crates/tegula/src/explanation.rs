//! How a device would run a kernel.

use std::fmt;

use tegula_compiler::Remark;
use tegula_ir::Argument;

use crate::backend::Call;
use crate::report::{Listing, Resources};
use crate::{Device, Fallback, Work};

/// How a device would run a kernel on certain arguments, from [`Kernel::explain`](crate::Kernel::explain).
///
/// `Display` prints every section under a heading. The text is for people, and may change in any release.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// As in `add(a: f32 2x3, …)`.
    pub(crate) call: String,
    pub(crate) device: String,
    pub(crate) work: Work,
    pub(crate) source: Listing,
    plan: String,
    /// The lines of the plan.
    pub(crate) remarks: Vec<Remark>,
    pub(crate) resources: Resources,
    fallbacks: Vec<Fallback>,
    ir: String,
    assembly: Option<String>,
    metal: Option<String>,
}

impl Explanation {
    /// What every back end can tell.
    pub(crate) fn new(plan: String, ir: String, assembly: Option<String>) -> Self {
        Self {
            call: String::new(),
            device: String::new(),
            work: Work(tegula_ir::Counts::default()),
            source: Listing::default(),
            plan,
            remarks: Vec::new(),
            resources: Resources::None,
            fallbacks: Vec::new(),
            ir,
            assembly,
            metal: None,
        }
    }

    pub(crate) fn with_metal(self, source: String) -> Self {
        Self { metal: Some(source), ..self }
    }

    /// Adds what a back end that compiles can tell.
    pub(crate) fn compiled(
        self,
        remarks: Vec<Remark>,
        resources: Resources,
        fallbacks: Vec<tegula_compiler::Fallback>,
    ) -> Self {
        Self { remarks, resources, fallbacks: fallbacks.into_iter().map(Fallback::new).collect(), ..self }
    }

    /// Adds what is the same on every device.
    pub(crate) fn of_call(mut self, device: &Device, call: Call<'_>, work: Work) -> Self {
        if let Some(line) = call.describe_steering() {
            self.plan = format!("{line}\n{}", self.plan);
        }
        let arguments = call.arguments.iter().enumerate().map(|(place, argument)| {
            let name = tegula_ir::binding::parameter_name(call.ir, place);
            match argument {
                Argument::Tensor(tensor) => {
                    let shape = Vec::from_iter(tensor.shape.iter().map(usize::to_string)).join("x");
                    format!("{name}: {} {shape}", tensor.dtype).trim_end().to_owned()
                }
                Argument::Scalar(value) => format!("{name} = {}", tegula_ir::show_scalar(*value)),
            }
        });
        Self {
            call: format!("{}({})", call.ir.name, Vec::from_iter(arguments).join(", ")),
            device: format!("{device}: {}", device.description()),
            source: Listing::of(call.ir),
            work,
            ..self
        }
    }

    /// The launch's bytes and operations.
    ///
    /// [`Kernel::explain`](crate::Kernel::explain) reads no elements, so where loaded lengths or indices decide
    /// the counts, they are [estimates](Work::is_estimate) from above.
    pub fn work(&self) -> &Work {
        &self.work
    }

    /// What the compiler chose, such as block sizes, and why.
    pub fn plan(&self) -> &str {
        &self.plan
    }

    /// The most registers that a thread uses: of 32 bits on a GPU, and vector registers on the CPU.
    pub fn registers(&self) -> Option<u32> {
        self.resources.registers()
    }

    /// The most shared memory that a program of a GPU uses, in bytes.
    pub fn shared_bytes(&self) -> Option<u32> {
        self.resources.shared_bytes()
    }

    /// The places where the code is much slower than it could be. Those on a negligible share of the work are
    /// left out.
    pub fn fallbacks(&self) -> &[Fallback] {
        &self.fallbacks
    }

    /// The kernel in the compiler's intermediate representation.
    pub fn ir(&self) -> &str {
        &self.ir
    }

    /// The device's instructions, or its WGSL. The reference device has none.
    pub fn assembly(&self) -> Option<&str> {
        self.assembly.as_deref()
    }

    /// On wgpu, the Metal source that the WGSL becomes.
    pub fn metal(&self) -> Option<&str> {
        self.metal.as_deref()
    }

    /// All that `Display` prints but the code.
    pub fn summary(&self) -> String {
        let fallbacks = Vec::from_iter(self.fallbacks.iter().map(Fallback::to_string)).join("\n");
        let sections = [
            ("Work", self.work.to_string()),
            ("Plan", self.plan.clone()),
            ("Resources", self.resources.to_string()),
            ("Slow fallbacks", fallbacks),
        ];
        let section = |(title, text): (&str, String)| {
            format!("== {title} ==\n{}", if text.is_empty() { "none" } else { text.trim_end() })
        };
        sections.map(section).join("\n\n")
    }

    /// The forms of the generated code, each with its title.
    pub(crate) fn code(&self) -> Vec<(&'static str, &str)> {
        let title = if self.metal.is_some() { "WGSL" } else { "Assembly" };
        let forms = [("IR", Some(self.ir())), (title, self.assembly()), ("Metal", self.metal())];
        forms.into_iter().filter_map(|(title, text)| Some((title, text?.trim_end()))).collect()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary())?;
        self.code().iter().try_for_each(|(title, text)| write!(f, "\n\n== {title} ==\n{text}"))
    }
}

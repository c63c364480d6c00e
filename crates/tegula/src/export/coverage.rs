//! Which arguments an exported kernel accepts.

use tegula_compiler::export::{self as compiler, Storage};
use tegula_ir::index::MAX_SIZE;
use tegula_ir::{Kernel, TensorDef, TensorRole};

use crate::{Error, Result};

/// A set of arguments that [`Kernel::export`](crate::Kernel::export) compiles for.
///
/// A new one has any extents, and tensors whose elements are adjacent along their last dimension. The other strides
/// and all scalars are always free. State the lengths that you know, because the code is planned for them.
///
/// ```
/// use tegula::Coverage;
///
/// let decoding = Coverage::new().up_to("m", 1).up_to("k", 4096).adjacent_along("b", 0);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Coverage {
    /// In the order given. The last word on a name holds.
    terms: Vec<(String, Term)>,
}

#[derive(Clone, Copy, Debug)]
enum Term {
    UpTo(usize),
    AdjacentAlong(usize),
    Strided,
}

impl Coverage {
    /// Any extents, with row-major tensors or slices of them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Plans for this length of an extent, and covers the shorter ones too. A length of 1 covers only 1.
    pub fn up_to(self, extent: &str, length: usize) -> Self {
        self.with(extent, Term::UpTo(length))
    }

    /// Takes a tensor whose elements are adjacent along this dimension instead, such as 0 for a transposed matrix.
    pub fn adjacent_along(self, tensor: &str, dimension: usize) -> Self {
        self.with(tensor, Term::AdjacentAlong(dimension))
    }

    /// Takes a tensor with any strides, which is slower. A tensor of 4-bit elements cannot be one.
    pub fn strided(self, tensor: &str) -> Self {
        self.with(tensor, Term::Strided)
    }

    fn with(mut self, name: &str, term: Term) -> Self {
        self.terms.push((name.to_owned(), term));
        self
    }

    pub(super) fn resolve(&self, kernel: &Kernel) -> Result<compiler::Coverage> {
        let mut extents = vec![None; kernel.extents.len()];
        let mut tensors = vec![Storage::default(); kernel.tensors.len()];
        let refuse = |problem: String| Err(Error::argument(format!("`{}`: {problem}", kernel.name)));
        for (name, term) in &self.terms {
            if let Term::UpTo(length) = *term {
                let names = kernel.extents.values().map(|extent| Some(extent.as_str()));
                let number = find(kernel, "extent", name, names)?;
                if !(1..=MAX_SIZE as usize).contains(&length) {
                    return refuse(format!(
                        "`{name}` cannot be covered up to {length}, but only up to 1 to 2^48"
                    ));
                }
                extents[number] = Some(length as u64);
                continue;
            }
            let passed =
                kernel.tensors.values().map(|tensor| is_passed(tensor).then_some(tensor.name.as_str()));
            let number = find(kernel, "tensor", name, passed)?;
            let TensorDef { dtype, shape, .. } = &kernel.tensors.as_values_slice()[number];
            match *term {
                Term::AdjacentAlong(dimension) if dimension >= shape.len() => {
                    return refuse(format!(
                        "`{name}` has rank {}, and so no dimension {dimension}",
                        shape.len()
                    ));
                }
                Term::AdjacentAlong(dimension) => {
                    tensors[number] = Storage { inner: Some(dimension), is_strided: false }
                }
                _ if dtype.is_packed() => {
                    return refuse(format!("`{name}` is {dtype}, so it cannot be strided"));
                }
                _ => tensors[number].is_strided = true,
            }
        }
        Ok(compiler::Coverage { extents, tensors })
    }
}

fn is_passed(tensor: &TensorDef) -> bool {
    tensor.role != TensorRole::Scratch
}

fn find<'a>(
    kernel: &Kernel,
    kind: &str,
    name: &str,
    names: impl Iterator<Item = Option<&'a str>> + Clone,
) -> Result<usize> {
    names.clone().position(|known| known == Some(name)).ok_or_else(|| {
        let names = Vec::from_iter(names.flatten().map(|known| format!("`{known}`")));
        Error::argument(format!("`{}` has no {kind} `{name}`", kernel.name))
            .with_help(format!("its {kind}s are {}", names.join(", ")))
    })
}

/// As in "m = 1, k <= 4096, any n, a with strides [*, 1], b with strides [1, *]".
pub(super) fn describe(kernel: &Kernel, coverage: &compiler::Coverage) -> String {
    let extents = kernel.extents.values().zip(&coverage.extents).map(|(name, greatest)| match greatest {
        None => format!("any {name}"),
        Some(1) => format!("{name} = 1"),
        Some(greatest) => format!("{name} <= {greatest}"),
    });
    let tensors = kernel.tensors.values().zip(&coverage.tensors);
    let tensors = tensors.filter(|(tensor, _)| is_passed(tensor) && !tensor.shape.is_empty());
    let strides = tensors.map(|(TensorDef { name, shape, .. }, storage)| {
        let inner = storage.inner.unwrap_or(shape.len() - 1);
        let is_unit = |dimension| dimension == inner && !storage.is_strided;
        let strides =
            Vec::from_iter((0..shape.len()).map(|dimension| if is_unit(dimension) { "1" } else { "*" }));
        format!("{name} with strides [{}]", strides.join(", "))
    });
    Vec::from_iter(extents.chain(strides)).join(", ")
}

//! How much a call has to do.

use crate::call::Call;
use crate::call::typical::Family;

#[derive(Clone, Copy)]
pub(super) enum Work {
    /// Each input and output counts once.
    Bytes(f64),
    /// Those of products only, with two for a multiply-add.
    Operations(f64),
}

impl Work {
    pub(super) fn of(call: &Call) -> Self {
        let extent = |name| call.extent(name).unwrap_or(1) as f64;
        match Family::of(call.entry) {
            Family::Pointwise | Family::Rows => {
                let sizes = call.tensors.iter().filter_map(|slot| slot.layout.byte_count().ok());
                Self::Bytes(sizes.map(|bytes| bytes as f64).sum())
            }
            Family::Product => {
                // A convolution runs over its output's sides, not its image's.
                let extents =
                    call.extents().into_iter().filter(|&(name, _)| !["height", "width"].contains(&name));
                Self::Operations(2.0 * extents.map(|(_, length)| length as f64).product::<f64>())
            }
            Family::Experts => Self::Operations(
                6.0 * ["tokens", "top", "hidden", "inner"].map(extent).iter().product::<f64>(),
            ),
            Family::Attention => {
                // A kernel has either `keys` or the other two.
                let (queries, keys) = (extent("queries"), extent("keys") * extent("slots") * extent("page"));
                // The mask hides a triangle from the queries that see any key.
                let seeing = queries.min(keys);
                let pairs = if call.is_set("causal") {
                    seeing * (keys - (seeing - 1.0) / 2.0)
                } else {
                    queries * keys
                };
                Self::Operations(
                    2.0 * extent("batch") * extent("heads") * pairs * (extent("d") + extent("dv")),
                )
            }
        }
    }

    pub(super) fn amount(self) -> f64 {
        match self {
            Self::Bytes(amount) | Self::Operations(amount) => amount,
        }
    }
}

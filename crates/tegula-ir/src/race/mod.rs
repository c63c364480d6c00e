//! Proves that no two programs of a `parallel`, and no two positions of a store, touch the same element.
//!
//! The proof takes each store with each access to the same tensor, itself included, and supposes that an
//! execution of one and an execution of the other meet. Each dimension then gives an equation. For
//! `y.store((b, t + pos.load(b)), ..)` with itself they are
//!
//! ```text
//! b = b′        t + pos[b] = t′ + pos[b′]
//! ```
//!
//! The first makes the two loads agree, and so the second leaves `t = t′`: the executions were one and the
//! same. Where only run-time values can tell, as in `i·stride + j`, the launch checks them.

mod agreement;
mod condition;
mod difference;
mod mixing;
mod pair;
mod report;
mod survey;

use std::collections::HashSet;

use self::condition::{Check, Emitter};
use self::survey::{Site, Survey};
use crate::{Diagnostic, Kernel, Write};

/// Refuses a kernel whose accesses may race, and adds the requirements that the proof rests on.
///
/// The kernel must be [well formed](crate::verify).
pub fn prove_race_free(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let checks = prove_all_pairs(&Survey::of(kernel))?;
    let mut emitter = Emitter::new(kernel);
    checks.iter().try_for_each(|check| emitter.require(check))
}

fn prove_all_pairs(survey: &Survey<'_>) -> Result<Vec<Check>, Diagnostic> {
    let mut checks = Vec::new();
    mixing::check_kinds_stay_apart(survey)?;
    let stores = || survey.sites.iter().filter(|site| site.write == Some(Write::Exclusive));
    for store in stores() {
        checks.extend(pair::prove(survey, store, store)?);
    }
    // An unrolled loop has many pairs that differ only by a shift of both indices, and one proof serves them all.
    let mut proved = HashSet::new();
    for store in stores() {
        let is_rival = |other: &&Site| {
            other.tensor == store.tensor
                && (other.write.is_none() || other.op < store.op)
                && survey.share_a_parallel(store, other)
        };
        for other in survey.sites.iter().filter(is_rival) {
            if proved.insert((store.family, other.family, store.shift_from(other))) {
                checks.extend(pair::prove(survey, store, other)?);
            }
        }
    }
    Ok(checks)
}

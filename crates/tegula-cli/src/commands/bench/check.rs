//! Compares a launch's outputs with the reference device's.
//!
//! The interpreter is far too slow for a large call. But a part of an output depends on just a part of the
//! inputs, such as some rows, so it runs the same kernel on a few of those parts.

use std::collections::HashMap;
use std::ops::Range;

use fastrand::Rng;
use tegula::{DType, Device};

use super::elements;
use crate::array::{Array, Layout};
use crate::call::typical::Family;
use crate::call::{Call, Slot};
use crate::error::{Result, error};
use crate::shape;

/// A call with no more work than this, in bytes or operations, is checked whole.
const WHOLE_WORK: u64 = 400_000;
/// Besides the first and the last.
const RANDOM_SAMPLES: usize = 4;

/// The range of each extent that is cut.
type Sample = HashMap<&'static str, Range<usize>>;

#[derive(Clone, Copy)]
struct Sums {
    terms: usize,
    /// Whether matrix units may have kept only 14 bits of them.
    are_short: bool,
}

/// `inputs` and `outputs` are the call's tensors, after the launch on `device`.
pub(super) fn check(
    (call, device): (&Call, &Device),
    work: u64,
    inputs: &[Array],
    outputs: &[Array],
    random: &mut Rng,
) -> Result<()> {
    let (input_slots, output_slots) = call.tensors.split_at(inputs.len());
    for (slot, output) in output_slots.iter().zip(outputs) {
        if let count @ 1.. = elements::count_poisoned(output) {
            return Err(error!("{count} elements of `{}` were not written", slot.name));
        }
    }
    let has_small_floats =
        input_slots.iter().any(|slot| matches!(slot.layout.dtype, DType::F8E4M3 | DType::F8E5M2));
    let sums = Sums { terms: terms(call), are_short: has_small_floats && device.cuda_index().is_some() };
    for sample in if work <= WHOLE_WORK { vec![Sample::new()] } else { samples(call, random) } {
        let parts = input_slots.iter().zip(inputs).map(|(slot, input)| input.window(&ranges(slot, &sample)));
        let layouts = output_slots.iter().map(|slot| {
            Layout::row_major(slot.layout.dtype, ranges(slot, &sample).iter().map(Range::len).collect())
        });
        let expected = call.run(&Device::reference()?, &parts.collect::<Result<Vec<_>>>()?, layouts)?;

        for ((slot, output), expected) in output_slots.iter().zip(outputs).zip(expected) {
            let ranges = ranges(slot, &sample);
            if let Some((offset, how)) = first_difference(&output.window(&ranges)?, &expected, sums) {
                return Err(error!("`{}{:?}` {how}", slot.name, index_at(offset, &ranges)));
            }
        }
    }
    Ok(())
}

/// The extents along which an output's positions are independent, and how many of each a sample takes.
fn independent_extents(family: Family) -> &'static [(&'static str, usize)] {
    match family {
        Family::Pointwise => &[("rows", 9), ("cols", 334)],
        Family::Rows => &[("rows", 2)],
        Family::Product => &[("batch", 1), ("m", 7), ("n", 17), ("filters", 1)],
        Family::Experts => &[("tokens", 1)],
        Family::Attention => &[("batch", 1), ("heads", 1), ("queries", 1)],
    }
}

/// The most terms that one output element sums.
fn terms(call: &Call) -> usize {
    let independent = independent_extents(Family::of(call.entry));
    let summed =
        call.extents().into_iter().filter(|(name, _)| independent.iter().all(|(other, _)| other != name));
    summed.map(|(_, length)| length).max().unwrap_or(1)
}

fn samples(call: &Call, random: &mut Rng) -> Vec<Sample> {
    let mut samples = vec![sample(call, |_| 0), sample(call, |last| last)];
    samples.extend((0..RANDOM_SAMPLES).map(|_| sample(call, |last| random.usize(..=last))));
    samples.sort_by_cached_key(|sample| {
        Vec::from_iter(call.tensors.iter().flat_map(|slot| ranges(slot, sample)).map(|range| range.start))
    });
    samples.dedup();
    samples
}

/// `start` chooses where a range starts, up to its argument.
fn sample(call: &Call, mut start: impl FnMut(usize) -> usize) -> Sample {
    let family = Family::of(call.entry);
    let mut sample = Sample::new();
    for &(name, most) in independent_extents(family) {
        if let Some(length) = call.extent(name) {
            let taken = most.min(length);
            let start = start(length - taken);
            sample.insert(name, start..start + taken);
        }
    }
    if family == Family::Attention {
        let extent = |name| call.extent(name).unwrap_or(1);
        let kv_head = sample["heads"].start / (extent("heads") / extent("kv_heads"));
        sample.insert("kv_heads", kv_head..kv_head + 1);
        if call.is_set("causal") {
            // The mask is aligned to the last query, so the keys lose as many from their end as the queries.
            let later_queries = extent("queries") - sample["queries"].end;
            sample.insert("keys", 0..extent("keys").saturating_sub(later_queries));
        }
    }
    sample
}

fn ranges(slot: &Slot, sample: &Sample) -> Vec<Range<usize>> {
    let dimensions = slot.axes.iter().zip(&slot.layout.shape);
    dimensions.map(|(axis, &length)| sample.get(axis.as_str()).cloned().unwrap_or(0..length)).collect()
}

/// The index in the whole tensor of a window's element.
fn index_at(mut offset: usize, ranges: &[Range<usize>]) -> Vec<usize> {
    let mut index = vec![0; ranges.len()];
    for (position, range) in index.iter_mut().zip(ranges).rev() {
        *position = range.start + offset % range.len();
        offset /= range.len();
    }
    index
}

/// Where, and how, `actual` first differs by more than rounding can explain in such sums.
fn first_difference(actual: &Array, expected: &Array, sums: Sums) -> Option<(usize, String)> {
    let dtype = expected.layout().dtype;
    let (Some((actual, epsilon)), Some((expected, _))) =
        (elements::floats(actual), elements::floats(expected))
    else {
        let width = shape::element_bytes(dtype);
        let mut pairs = actual.bytes().chunks(width).zip(expected.bytes().chunks(width));
        let offset = pairs.position(|(actual, expected)| actual != expected)?;
        return Some((offset, "is not what the reference device gives".to_owned()));
    };

    // A sum's error goes with the size of its terms, not with what is left after they cancel. The largest of
    // many results shows that size; for a few, it is that of a random walk.
    let spread = (sums.terms as f64).sqrt();
    let largest =
        expected.iter().map(|value| value.abs()).filter(|value| value.is_finite()).fold(0.0, f64::max);
    let summed = if expected.len() < 16 { largest.max(spread) } else { largest };
    let accumulator_epsilon = if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let smallest_step = if dtype == DType::F16 { tegula::f16::MIN_POSITIVE_SUBNORMAL.into() } else { 0.0 };
    let drift = accumulator_epsilon * (8.0 + 4.0 * spread) + if sums.are_short { 2f64.powi(-8) } else { 0.0 };
    let tolerance = 2.0 * epsilon * largest + drift * summed + smallest_step;

    let agree = |(&actual, &expected): (&f64, &f64)| {
        actual == expected || (actual - expected).abs() <= tolerance || (actual.is_nan() && expected.is_nan())
    };
    let offset = actual.iter().zip(&expected).position(|pair| !agree(pair))?;
    let (actual, expected) = (actual[offset], expected[offset]);
    Some((offset, format!("is {actual:.7e}, but the reference device gives {expected:.7e}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::ByteOrder;
    use crate::bytes::Bytes;
    use crate::call::typical::{self, Size};
    use crate::call::{Request, words};

    /// What the check says of `kernel`'s output once its last element is replaced.
    fn verdict(kernel: &str, lengths: &[(&str, usize)], spoil: fn(f32) -> f32) -> Result<()> {
        let lengths = lengths.iter().map(|&(name, length)| (name.to_owned(), length)).collect();
        let call = typical::complete(Request::new(words::find_kernel(kernel)?), lengths, Size::Small)?;
        let (output, inputs) = call.tensors.split_last().unwrap();
        let random = &mut Rng::with_seed(1);
        let inputs: Vec<_> =
            inputs.iter().map(|slot| elements::random(&slot.layout, random).unwrap()).collect();
        let right = call.run(&Device::reference()?, &inputs, [output.layout.clone()].into_iter())?;

        let mut bytes = right[0].bytes().to_vec();
        let last = bytes.last_chunk_mut().unwrap();
        *last = spoil(f32::from_ne_bytes(*last)).to_ne_bytes();
        check(
            (&call, &Device::reference()?),
            u64::MAX,
            &inputs,
            &[Array::new(output.layout.clone(), Bytes::new(bytes), ByteOrder::NATIVE)?],
            random,
        )
    }

    #[test]
    fn a_wrong_element_is_found_and_located() {
        let cases = [
            ("softmax", &[][..], "`y[16, 65]` is"),
            ("add", &[("rows", 100), ("cols", 400)], "`y[99, 399]` is"),
            ("matmul", &[("m", 60), ("k", 70), ("n", 50)], "`c[59, 49]` is"),
            ("attention", &[("queries", 40), ("keys", 50)], "`out[0, 3, 39, 15]` is"),
        ];
        for (kernel, lengths, expected) in cases {
            verdict(kernel, lengths, |right| right).unwrap();
            let message = verdict(kernel, lengths, |right| right + 0.001).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn nan_and_unwritten_elements_are_found() {
        assert!(verdict("exp", &[], |_| f32::NAN).unwrap_err().to_string().contains("is NaN"));
        let message = verdict("exp", &[], |_| f32::from_bits(u32::MAX)).unwrap_err().to_string();
        assert!(message.contains("not written"), "{message}");
    }
}

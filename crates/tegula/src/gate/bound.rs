//! The most that a proposal could save in one scenario.
//!
//! The graph is timed whole, and without the stages that the proposal changes. What those must cost at the least is
//! then put back. Wherever something is unknown, it is taken to favour the proposal.

use tegula_ir::{Argument, Counts, Traffic};

use super::Finding;
use super::proposal::{Fate, Proposal};
use super::sandbox::{Places, Sandbox};
use crate::graph::{Step, Touch};
use crate::{Device, Graph, Result, Work};

pub(super) fn measure(name: &str, graph: &Graph, proposal: &Proposal, rounds: u32) -> Result<Finding> {
    let (steps, device) = (graph.steps(), graph.device());
    let fates = proposal.fates(steps)?;
    let mut sandbox = Sandbox::new(device);
    let whole = sandbox.admit(graph, &[])?;

    let staying = Vec::from_iter([Fate::Host, Fate::AtFloor].into_iter().filter(|fate| fates.contains(fate)));
    let with = |keeps: &dyn Fn(Fate) -> bool| Variant::without(steps, &fates, &whole, |fate| !keeps(fate));
    let mut variants = vec![with(&|_| true), with(&|fate| fate == Fate::Kept)];
    variants.extend(staying.iter().map(|&stays| with(&|fate| fate == Fate::Kept || fate == stays)));
    // One run, a step at a time, shows each step's work and records its outputs.
    let mut counts = vec![Counts::default(); steps.len()];
    for (place, step) in steps.iter().enumerate() {
        if !matches!(fates[place], Fate::Kept | Fate::Removed) {
            counts[place] = count(step, graph, &sandbox, &whole)?;
        }
        sandbox.run(&[sandbox.moved(step, &whole)])?;
        variants.iter_mut().try_for_each(|variant| variant.follow(place, step, &mut sandbox, &whole))?;
    }

    let remainders = staying.iter().map(|&stays| Remainder::of(stays, steps, &fates, &counts, device));
    let remainders = remainders.collect::<Result<Vec<_>>>()?;

    let times = sandbox.race(&Vec::from_iter(variants.into_iter().map(|variant| variant.steps)), rounds)?;
    let savings = times.iter().map(|round| {
        let (whole, rest) = (round[0], round[1]);
        let put_back =
            remainders.iter().zip(&round[2..]).map(|(remainder, with)| remainder.least(with - rest));
        // Whoever builds it can always keep the current best.
        (whole - rest - put_back.sum::<f64>()).max(0.0)
    });
    Ok(Finding::timed(name, times.iter().map(|round| round[0]), savings))
}

/// The steps with one fate that change but stay. Times are in seconds.
#[derive(Default)]
struct Remainder {
    floor_now: f64,
    /// With all that is fused into them.
    floor_after: f64,
    /// The greatest share of its time that one of them could be spared.
    spared: f64,
}

impl Remainder {
    fn of(stays: Fate, steps: &[Step], fates: &[Fate], counts: &[Counts], device: &Device) -> Result<Self> {
        let mut remainder = Self::default();
        for place in (0..steps.len()).filter(|&place| fates[place] == stays) {
            let members =
                (0..steps.len()).filter(|&other| other == place || fates[other] == Fate::FusedInto(place));
            let fusion = Fusion::of(members.map(|member| (&steps[member], &counts[member], member == place)));
            // An estimate of work may be too high, and so gives no floor.
            if !fusion.work.is_estimate() {
                remainder.floor_now += device.floor(&Work(counts[place].clone()))?.seconds();
                remainder.floor_after += device.floor(&fusion.work)?.seconds();
            }
            remainder.spared = remainder.spared.max(if stays == Fate::AtFloor { 1.0 } else { fusion.spared });
        }
        Ok(remainder)
    }

    /// The least that they could take, given what they take now. A measured ceiling can be beaten, and then the
    /// floor is lowered by as much.
    fn least(&self, now: f64) -> f64 {
        f64::max(now * (1.0 - self.spared), self.floor_after - (self.floor_now - now).max(0.0))
    }
}

/// A graph without some of its steps. The others read what those wrote in the whole graph, even where the graph
/// goes on to reuse that memory.
struct Variant {
    is_left_out: Vec<bool>,
    steps: Vec<Step>,
    places: Places,
}

impl Variant {
    fn without(steps: &[Step], fates: &[Fate], whole: &Places, leaves_out: impl Fn(Fate) -> bool) -> Self {
        let left_out = steps.iter().zip(fates).filter(|&(_, &fate)| leaves_out(fate));
        let touched = Vec::from_iter(left_out.flat_map(|(step, _)| step.touches()));
        // A tensor that is made for those steps might go with them, and so need no clearing.
        let is_spared = |step: &Step| {
            step.name().is_none()
                && step
                    .touches()
                    .iter()
                    .any(|cleared| touched.iter().any(|touch| touch.overlaps(&cleared.span)))
        };
        let is_left_out = steps.iter().zip(fates).map(|(step, &fate)| leaves_out(fate) || is_spared(step));
        Self { is_left_out: is_left_out.collect(), steps: Vec::new(), places: whole.clone() }
    }

    /// The step has just run on `whole`.
    fn follow(&mut self, place: usize, step: &Step, sandbox: &mut Sandbox<'_>, whole: &Places) -> Result<()> {
        if !self.is_left_out[place] {
            self.steps.push(sandbox.moved(step, &self.places));
            return Ok(());
        }
        let mut written = step.touches().into_iter().filter(|touch| touch.writes);
        written.try_for_each(|touch| sandbox.freeze(&touch.span, whole, &mut self.places))
    }
}

fn count(step: &Step, graph: &Graph, sandbox: &Sandbox<'_>, places: &Places) -> Result<Counts> {
    let counts = step.with_call(|call| {
        tegula_ir::count_work(call.ir, call.arguments, call.extents, |place| match call.arguments[place] {
            // SAFETY: the tensor is one of the graph's.
            Argument::Tensor(tensor) => unsafe { sandbox.elements(graph, places, tensor) },
            Argument::Scalar(_) => Ok(Vec::new()),
        })
    });
    Ok(counts.transpose()?.unwrap_or_default())
}

/// Some launches as one, which keeps to itself what they hand each other and reads a shared input once.
struct Fusion {
    work: Work,
    /// The share of the host's bytes that it no longer moves.
    spared: f64,
}

impl Fusion {
    /// Takes each member in order, with its counts and whether it is the host.
    fn of<'a>(members: impl Iterator<Item = (&'a Step, &'a Counts, bool)>) -> Self {
        let bytes = |traffic: &Traffic| traffic.read + traffic.written;
        let (mut joined, mut hosts_bytes) = (Counts::default(), 0.0);
        let mut flows: Vec<(Touch, Traffic, bool)> = Vec::new();
        for (step, counts, is_host) in members {
            let earlier_flows = flows.len();
            for touch in step.touches() {
                let mut traffic = counts.traffic[touch.place];
                hosts_bytes += if is_host { bytes(&traffic) } else { 0.0 };
                let sources = flows[..earlier_flows]
                    .iter_mut()
                    .filter(|flow| touch.reads && touch.overlaps(&flow.0.span));
                for (source, its_traffic, _) in sources {
                    traffic.read =
                        if source.writes { 0.0 } else { (traffic.read - its_traffic.read).max(0.0) };
                    its_traffic.written = 0.0;
                }
                flows.push((touch, traffic, is_host));
            }
            for (total, part) in
                [(&mut joined.products, &counts.products), (&mut joined.others, &counts.others)]
            {
                part.iter().for_each(|(&dtype, operations)| *total.entry(dtype).or_default() += operations);
            }
            joined.is_estimate |= counts.is_estimate;
        }
        let left: f64 = flows.iter().filter(|flow| flow.2).map(|flow| bytes(&flow.1)).sum();
        joined.traffic = flows.into_iter().map(|(_, traffic, _)| traffic).collect();
        Self { work: Work(joined), spared: if hosts_bytes > 0.0 { 1.0 - left / hosts_bytes } else { 0.0 } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn what_stays_is_held_to_its_floor_unless_it_beats_that_already() {
        let at_floor = Remainder { floor_now: 4.0, floor_after: 5.0, spared: 1.0 };
        assert_eq!([10.0, 3.0].map(|now| at_floor.least(now)), [5.0, 4.0]);
        assert_eq!(Remainder { spared: 0.25, ..at_floor }.least(10.0), 7.5);
    }

    #[kernel]
    fn add(a: &[f32; n], b: &[f32; n], y: &mut [f32; n]) {
        parallel(n, |i| y.store(i, a.load(i) + b.load(i)));
    }

    #[test]
    fn a_fusion_moves_only_what_enters_and_leaves_it() -> Result<()> {
        let device = Device::reference()?;
        let [a, b, mut sum, mut y] = [(); 4].map(|()| Tensor::<f32>::zeros(&device, [10]).unwrap());
        let graph = device.record(|| add(&a, &b, &mut sum).and_then(|()| add(&sum, &b, &mut y)))?;
        let mut sandbox = Sandbox::new(&device);
        let (places, steps) = (sandbox.admit(&graph, &[])?, graph.steps());
        let counts =
            [count(&steps[0], &graph, &sandbox, &places)?, count(&steps[1], &graph, &sandbox, &places)?];
        let Fusion { work, spared } =
            Fusion::of((0..2).map(|place| (&steps[place], &counts[place], place == 0)));
        assert_eq!((work.bytes_read(), work.bytes_written(), work.operations()), (80, 40, 20));
        assert!((spared - 1.0 / 3.0).abs() < 1e-9);
        Ok(())
    }
}

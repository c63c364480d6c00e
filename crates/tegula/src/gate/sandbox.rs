//! Replays the steps of graphs on copies of all that they write.

use std::ops::Range;
use std::time::{Duration, Instant};

use tegula_ir::{Argument, TensorArgument};

use crate::graph::{Step, Touch};
use crate::measure::{ALIGNMENT, Stopwatch, dense_bytes, median, span};
use crate::prelude::*;
use crate::{Graph, Result};

/// A quick graph is sampled for this long in each round, so that the rounds span more than one moment's luck.
const SHORTEST_TURN: Duration = Duration::from_millis(2);

pub(super) struct Sandbox<'a> {
    /// They keep alive what the steps only read.
    graphs: Vec<&'a Graph>,
    device: &'a Device,
    buffers: Vec<Buffer>,
}

struct Buffer {
    tensor: Tensor<u8>,
    /// What it holds before each run.
    image: Vec<u8>,
}

/// Which buffer stands in for each range of a graph's memory that it writes.
#[derive(Clone)]
pub(super) struct Places(Vec<(Range<usize>, usize)>);

impl Places {
    fn position(&self, span: &Range<usize>) -> Option<usize> {
        let position = self.0.partition_point(|(range, _)| range.end <= span.start);
        self.0
            .get(position)
            .filter(|(range, _)| !span.is_empty() && range.start <= span.start)
            .map(|_| position)
    }

    pub(super) fn has(&self, span: &Range<usize>) -> bool {
        self.position(span).is_some()
    }
}

impl<'a> Sandbox<'a> {
    pub(super) fn new(device: &'a Device) -> Self {
        Self { graphs: Vec::new(), device, buffers: Vec::new() }
    }

    /// Copies what `graph` writes. Each of `wholes` that it writes any part of lies in one buffer.
    pub(super) fn admit(&mut self, graph: &'a Graph, wholes: &[TensorArgument<'_>]) -> Result<Places> {
        self.graphs.push(graph);
        let mut touches = Vec::from_iter(graph.steps().iter().flat_map(Step::touches));
        touches.extend(wholes.iter().map(|&tensor| Touch::reading(tensor)));
        touches.retain(|touch| !touch.span.is_empty());
        touches.sort_by_key(|touch| touch.span.start);
        // Ranges that overlap are in one allocation.
        touches.dedup_by(|next, joined| {
            let overlaps = joined.overlaps(&next.span);
            if overlaps {
                joined.span.end = joined.span.end.max(next.span.end);
                joined.writes |= next.writes;
            }
            overlaps
        });
        let mut places = Vec::new();
        for touch in touches.into_iter().filter(|touch| touch.writes) {
            // SAFETY: the range is within memory that the graph or the caller holds.
            let image = unsafe { image_of(graph, &touch) }?;
            places.push((touch.span, self.add(image)?));
        }
        Ok(Places(places))
    }

    fn add(&mut self, image: Vec<u8>) -> Result<usize> {
        self.buffers.push(Buffer { tensor: Tensor::from_slice(self.device, &image, [image.len()])?, image });
        Ok(self.buffers.len() - 1)
    }

    /// The step, on the buffers of `places`.
    pub(super) fn moved(&self, step: &Step, places: &Places) -> Step {
        step.moved(|address, span| self.address(places, address, span))
    }

    fn address(&self, places: &Places, address: *mut u8, span: &Range<usize>) -> *mut u8 {
        self.locate(places, address, span).map_or(address, |(buffer, offset)| {
            self.buffers[buffer].tensor.view().as_ptr().cast_mut().wrapping_add(offset)
        })
    }

    /// The buffer and the offset in it of the first element of a tensor with this span.
    fn locate(&self, places: &Places, address: *mut u8, span: &Range<usize>) -> Option<(usize, usize)> {
        let (range, buffer) = &places.0[places.position(span)?];
        Some((*buffer, range.start % ALIGNMENT + (address.addr() - range.start)))
    }

    /// Copies the memory around `span` as `now` has it, and makes `later` use the copy.
    pub(super) fn freeze(&mut self, span: &Range<usize>, now: &Places, later: &mut Places) -> Result<()> {
        if let Some(position) = now.position(span) {
            later.0[position].1 = self.add(self.buffers[now.0[position].1].tensor.to_vec()?)?;
        }
        Ok(())
    }

    /// Lets `change` edit what a tensor's buffer holds before each run, given the offset of its first element.
    pub(super) fn edit(
        &mut self,
        places: &Places,
        tensor: TensorArgument<'_>,
        change: impl FnOnce(&mut [u8], usize),
    ) {
        if let Some((buffer, origin)) = self.locate(places, tensor.address, &span(tensor)) {
            change(&mut self.buffers[buffer].image, origin);
        }
    }

    /// The elements of a tensor of `graph`, as `places` has them now, in row-major order.
    ///
    /// # Safety
    ///
    /// The graph or the caller must hold the tensor's memory.
    pub(super) unsafe fn elements(
        &self,
        graph: &Graph,
        places: &Places,
        tensor: TensorArgument<'_>,
    ) -> Result<Vec<u8>> {
        let touch = Touch::reading(tensor);
        let copy;
        let address = if places.has(&touch.span) {
            self.address(places, tensor.address, &touch.span)
        } else {
            // SAFETY: the caller's promise is the same.
            let image = unsafe { image_of(graph, &touch) }?;
            copy = Tensor::from_slice(self.device, &image, [image.len()])?;
            let origin = touch.span.start % ALIGNMENT + (tensor.address.addr() - touch.span.start);
            copy.view().as_ptr().cast_mut().wrapping_add(origin)
        };
        // SAFETY: the address is in a copy of our own, with the tensor's whole span around it.
        unsafe { dense_bytes(self.device, Argument::Tensor(TensorArgument { address, ..tensor })) }
    }

    pub(super) fn reset(&mut self) -> Result<()> {
        self.buffers.iter_mut().try_for_each(|buffer| buffer.tensor.copy_from_slice(&buffer.image))
    }

    /// Runs steps that came from [`moved`](Self::moved).
    pub(super) fn run(&self, steps: &[Step]) -> Result<()> {
        self.graph_of(steps)?.replay()
    }

    fn graph_of(&self, steps: &[Step]) -> Result<Graph> {
        // SAFETY: each step touches our buffers and the memory of our graphs, and no graph made here leaves `self`.
        unsafe { Graph::of_steps(self.device, steps) }
    }

    /// The seconds of one run of each variant, in each round.
    pub(super) fn race(&mut self, variants: &[Vec<Step>], rounds: u32) -> Result<Vec<Vec<f64>>> {
        // All variants start with the same restoring, whose time therefore drops out of their differences.
        let restoring = self.restoring(variants)?;
        let graphs = variants.iter().map(|steps| self.graph_of(&[restoring.steps(), steps].concat()));
        let graphs = graphs.collect::<Result<Vec<_>>>()?;
        let stopwatches = graphs.iter().map(Stopwatch::of_graph);
        let mut stopwatches = stopwatches.collect::<Result<Vec<_>>>()?;

        let count = variants.len();
        let take_round = |round: usize| {
            let mut times = vec![0.0; count];
            // Each variant takes its turn at going first.
            for variant in (0..count).map(|turn| (round + turn) % count) {
                let (start, mut samples) = (Instant::now(), Vec::new());
                while samples.is_empty() || start.elapsed() < SHORTEST_TURN {
                    samples.push(stopwatches[variant].sample()?);
                }
                times[variant] = median(&mut samples);
            }
            Ok(times)
        };
        (0..rounds as usize).map(take_round).collect()
    }

    /// A graph that puts back whatever one run would change for the next, such as a position or a running total.
    fn restoring(&mut self, variants: &[Vec<Step>]) -> Result<Graph> {
        let mut is_carried = vec![false; self.buffers.len()];
        for steps in variants {
            self.reset()?;
            self.run(steps)?;
            let touches = Vec::from_iter(steps.iter().flat_map(Step::touches));
            for (buffer, is_carried) in self.buffers.iter().zip(&mut is_carried) {
                let start = buffer.tensor.view().as_ptr().addr();
                if !*is_carried && reads_first(&touches, &(start..start + buffer.image.len())) {
                    *is_carried = buffer.tensor.to_vec()? != buffer.image;
                }
            }
        }
        self.reset()?;
        let carried = self.buffers.iter_mut().zip(is_carried).filter(|&(_, is_carried)| is_carried);
        let pairs = carried.map(|(Buffer { tensor, image }, _)| {
            Ok((Tensor::from_slice(self.device, image, [image.len()])?, tensor))
        });
        let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
        self.device.record(|| pairs.iter_mut().try_for_each(|(saved, tensor)| restore(saved, *tensor)))
    }
}

/// Whether some of `range` may be read before it is written.
pub(super) fn reads_first(touches: &[Touch], range: &Range<usize>) -> bool {
    let mut written: Vec<&Range<usize>> = Vec::new();
    touches.iter().filter(|touch| touch.overlaps(range)).any(|touch| {
        let is_covered =
            written.iter().any(|span| span.start <= touch.span.start && touch.span.end <= span.end);
        written.extend(touch.writes.then_some(&touch.span));
        touch.reads && !is_covered
    })
}

/// The bytes of a span, after as many zeros as keep its alignment, on which speed and a GPU's code depend.
///
/// # Safety
///
/// As for [`Graph::read`].
unsafe fn image_of(graph: &Graph, touch: &Touch) -> Result<Vec<u8>> {
    // SAFETY: the caller's promise is the same.
    let mut image = unsafe { graph.read(touch.address.with_addr(touch.span.start), touch.span.len()) }?;
    let lead = touch.span.start % ALIGNMENT;
    image.try_reserve_exact(lead).map_err(|_| crate::memory::out_of_memory(touch.span.len() as u128))?;
    image.splice(..0, std::iter::repeat_n(0, lead));
    Ok(image)
}

#[kernel]
fn restore(saved: &[u8; n], tensor: &mut [u8; n]) {
    parallel(n, |i| tensor.store(i, saved.load(i)));
}

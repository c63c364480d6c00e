//! Asks for memory before it is needed, where the processor would not guess.

use tegula_ir::index::Atom;
use tegula_ir::{Access, Axis, OpId, OpKind, Value};

use super::Lowering;
use super::buffer::CACHE_LINE;
use super::cursor::Cursor;
use super::loops::LaneLoop;
use crate::cpu::plan::Prefetch;
use crate::machine::{Reg, Statement};
use crate::survey::Step;

/// A load whose elements are fetched this many bytes ahead of a loop.
#[derive(Clone, Copy)]
pub(super) struct Ahead<'a> {
    access: &'a Access,
    bytes: Reg,
}

impl<'a> Lowering<'a> {
    /// Adds what the plan has a stage fetch to its loop.
    pub(super) fn fetch_ahead(&mut self, stage: OpId, lanes: &mut LaneLoop<'a>) {
        for &(load, prefetch) in &self.plan.stages[stage].prefetches {
            let Some(access) = self.kernel.definition(load).and_then(OpKind::access) else { continue };
            let bytes = match prefetch {
                Prefetch::Ahead(bytes) => Some(self.code.size(bytes)),
                Prefetch::NextBlock(block) => self.distance_to_next(access, block),
            };
            lanes.ahead.extend(bytes.map(|bytes| Ahead { access, bytes }));
        }
    }

    /// The bytes from an access to the same one in the next block along `block`.
    fn distance_to_next(&mut self, access: &Access, block: Axis) -> Option<Reg> {
        let (start, end) = self.range(block, &Cursor::default());
        let (size, mut bytes) = (self.code.sub(end, start), self.code.int(0));
        for (&index, stride) in access.index.iter().zip(self.tensors[access.tensor].strides.clone()) {
            let form = self.survey.forms.get(index);
            for atom in [Atom::Position(block), Atom::Value(self.kernel.axes[block].start)] {
                let slope = self.code.mul_int(stride, form.split_linear(atom)?.0.as_constant()?);
                let distance = self.code.mul(slope, size);
                bytes = self.code.add(bytes, distance);
            }
        }
        Some(bytes)
    }

    /// Fetches what lies ahead of `elements` adjacent elements from the cursor on.
    pub(super) fn prefetch(&mut self, ahead: Ahead<'a>, cursor: &Cursor, elements: u32) {
        let here = self.address(ahead.access, cursor);
        let there = self.code.offset(here, ahead.bytes);
        let bytes =
            u64::from(elements) * u64::from(self.kernel.tensors[ahead.access.tensor].dtype.bits()) / 8;
        self.prefetch_bytes(there, bytes);
    }

    pub(super) fn prefetch_bytes(&mut self, start: Reg, bytes: u64) {
        for line in 0..bytes.div_ceil(CACHE_LINE) {
            let distance = self.code.size(line * CACHE_LINE);
            let pointer = self.code.offset(start, distance);
            self.code.push(Statement::Prefetch(pointer));
        }
    }

    /// Whether an access is adjacent along `axis`, and its address can be worked out for positions of `axes` that
    /// may not exist.
    pub(super) fn can_prefetch(&self, access: &Access, axis: Axis, axes: &[Axis]) -> bool {
        let is_linear =
            |&index: &Value| axes.iter().chain([&axis]).all(|&axis| self.survey.slope(index, axis).is_some());
        self.survey.step(access, axis) == Step::Adjacent && access.index.iter().all(is_linear)
    }
}

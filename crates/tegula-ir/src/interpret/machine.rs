//! Runs regions, an operation at a time.

use std::num::NonZeroU64;
use std::ops::Range;
use std::rc::Rc;

use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

use super::combine;
use super::memory::Memory;
use super::tile::{Cursor, Shape, Tile};
use crate::scalar::evaluate;
use crate::{
    Access, Argument, Axis, AxisOrigin, AxisSet, DType, Diagnostic, DiagnosticKind, Elementwise, Kernel, Op,
    OpKind, Param, ReduceOp, Region, Scalar, ScalarId, Split, TensorId, TensorRole, Value, Write,
};

pub(super) type Result<T> = std::result::Result<T, Diagnostic>;

pub(super) struct Machine<'a> {
    pub(super) kernel: &'a Kernel,
    extents: &'a [i64],
    free_block_size: NonZeroU64,
    scalars: SecondaryMap<ScalarId, Option<Scalar>>,
    tensors: SecondaryMap<TensorId, Option<Rc<Memory>>>,
    tiles: SecondaryMap<Value, Option<Rc<Tile>>>,
}

/// How one run of a loop cuts its span.
struct Blocks {
    split: Split,
    start: i64,
    length: u64,
    size: u64,
}

impl Blocks {
    fn count(&self) -> u64 {
        self.length.div_ceil(self.size)
    }
}

impl<'a> Machine<'a> {
    /// # Safety
    ///
    /// The arguments must meet the terms of [`interpret`](super::interpret) while the machine lives.
    pub(super) unsafe fn new(
        kernel: &'a Kernel,
        arguments: &[Argument],
        extents: &'a [i64],
        free_block_size: NonZeroU64,
    ) -> Self {
        let (mut scalars, mut tensors) = (SecondaryMap::new(), SecondaryMap::new());
        for pair in kernel.params.iter().zip(arguments) {
            match pair {
                (&Param::Scalar(id), &Argument::Scalar(value)) => scalars[id] = Some(value),
                (&Param::Tensor(id), Argument::Tensor(view)) => {
                    let writable = kernel.tensors[id].role == TensorRole::Output;
                    // SAFETY: the caller vouches for the view, and for writes to it if it is an output.
                    tensors[id] = Some(Rc::new(unsafe { Memory::of_argument(view, writable) }));
                }
                // The parameter stays unbound, which its first use reports.
                _ => {}
            }
        }
        Self { kernel, extents, free_block_size, scalars, tensors, tiles: SecondaryMap::new() }
    }

    pub(super) fn run_region(&mut self, region: &Region) -> Result<()> {
        for &id in &region.ops {
            let op = &self.kernel.ops[id];
            self.run(op)
                .map_err(|error| if error.location.is_some() { error } else { error.at(&op.location) })?;
        }
        Ok(())
    }

    pub(super) fn run(&mut self, op: &Op) -> Result<()> {
        let tile = match &op.kind {
            OpKind::Constant(value) => Tile::scalar(*value),
            OpKind::Extent(id) => {
                Tile::scalar((*self.extents.get(id.index()).ok_or_else(|| unbound(id))?).into())
            }
            OpKind::Argument(id) => Tile::scalar(self.scalars[*id].ok_or_else(|| unbound(id))?),
            OpKind::Index(axis) => self.positions(*axis)?,
            OpKind::Broadcast(value) => self.broadcast(*value, op.results[0])?,
            OpKind::Map(function, operands) => self.map(*function, operands, op.results[0])?,
            OpKind::Load { access, fill } => self.load(access, *fill, op.results[0])?,
            OpKind::Reduce { op: reduction, axes, value } => {
                self.reduce(*reduction, axes, *value, op.results[0])?
            }
            OpKind::Scan { op, axis, reverse, value } => self.scan(*op, *axis, *reverse, *value)?,
            OpKind::Mma { a, b, acc } => self.mma(*a, *b, *acc)?,
            OpKind::Gather { value, axis, index } => self.gather(*value, *axis, *index, op.results[0])?,
            OpKind::Order { keys, axis, ranks } => self.order(*keys, *axis, *ranks)?,
            OpKind::Combine { values, axis, form, join } => {
                return self.combine(values, *axis, form, join, &op.results);
            }
            OpKind::Debug { value, text, asserts: true } => return self.assert(*value, text),
            OpKind::Debug { value, text, .. } => return self.print(*value, text),
            OpKind::Store { access, value, write } => return self.store(access, *value, *write),
            OpKind::Parallel { splits, body } => return self.parallel(splits, body),
            OpKind::Serial { split, reverse, init, body, merge } => {
                let blocks = self.blocks(*split)?;
                if let Some(merge) = merge.as_ref().filter(|_| self.free_block_size != NonZeroU64::MAX) {
                    return self.fold(&blocks, *reverse, init, [body, merge], &op.results);
                }
                self.serial(&blocks, 0..blocks.count(), *reverse, init, body)?;
                return self.copy(&op.results, &body.params);
            }
            OpKind::If { condition, then, otherwise } => {
                let taken = if self.tile(*condition)?.only() == true.into() { then } else { otherwise };
                self.run_region(taken)?;
                return self.copy(&op.results, &taken.results);
            }
        };
        self.define(op.results[0], tile);
        Ok(())
    }

    pub(super) fn define(&mut self, value: Value, tile: Tile) {
        self.tiles[value] = Some(Rc::new(tile));
    }

    pub(super) fn forget(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.tiles[value] = None);
    }

    pub(super) fn tile(&self, value: Value) -> Result<&Rc<Tile>> {
        self.tiles[value].as_ref().ok_or_else(|| unbound(value))
    }

    pub(super) fn integer(&self, value: Value) -> Result<i64> {
        Ok(self.tile(value)?.only().bits().cast_signed())
    }

    /// Reads all of `from` before it writes any of `to`, since a loop may permute its carry.
    pub(super) fn copy(&mut self, to: &[Value], from: &[Value]) -> Result<()> {
        let tiles: SmallVec<[_; 4]> =
            from.iter().map(|&value| self.tile(value).cloned()).collect::<Result<_>>()?;
        for (&value, tile) in to.iter().zip(tiles) {
            self.tiles[value] = Some(tile);
        }
        Ok(())
    }

    pub(super) fn start(&self, axis: Axis) -> Result<i64> {
        self.integer(self.kernel.axes[axis].start)
    }

    pub(super) fn length(&self, axis: Axis) -> Result<usize> {
        let length = self.integer(self.kernel.axes[axis].end)?.saturating_sub(self.start(axis)?);
        Ok(length.max(0) as usize)
    }

    pub(super) fn shape(&self, axes: &AxisSet) -> Result<Shape> {
        axes.iter().map(|axis| Ok((axis, self.length(axis)?))).collect()
    }

    fn cursors(&self, values: &[Value], shape: &Shape) -> Result<SmallVec<[Cursor<'_>; 3]>> {
        values.iter().map(|&value| Ok(self.tile(value)?.along(shape))).collect()
    }

    fn optional_cursor(&self, value: Option<Value>, shape: &Shape) -> Result<Option<Cursor<'_>>> {
        value.map(|value| Ok(self.tile(value)?.along(shape))).transpose()
    }

    fn positions(&self, axis: Axis) -> Result<Tile> {
        let mut position = self.start(axis)? - 1;
        Tile::generate(DType::I64, self.shape(&AxisSet::of(axis))?, || {
            position += 1;
            position.into()
        })
    }

    fn broadcast(&self, value: Value, result: Value) -> Result<Tile> {
        let shape = self.shape(self.kernel.axes_of(result))?;
        let mut elements = self.tile(value)?.along(&shape);
        Tile::generate(self.kernel.dtype(result), shape, || elements.read())
    }

    fn map(&self, op: Elementwise, operands: &[Value], result: Value) -> Result<Tile> {
        let shape = self.shape(self.kernel.axes_of(result))?;
        let mut cursors = self.cursors(operands, &shape)?;
        let mut elements = vec![Scalar::from(false); operands.len()];
        Tile::generate(self.kernel.dtype(result), shape, || {
            for (element, cursor) in elements.iter_mut().zip(&mut cursors) {
                *element = cursor.read();
            }
            evaluate(op, &elements)
        })
    }

    /// Allocates a scratch tensor at its first use, by when its shape has been worked out.
    pub(super) fn memory(&mut self, id: TensorId) -> Result<Rc<Memory>> {
        let tensor = &self.kernel.tensors[id];
        if tensor.role == TensorRole::Scratch && self.tensors[id].is_none() {
            let lengths = tensor.shape.iter().map(|&length| Ok(self.integer(length)?.max(0) as usize));
            let shape: Vec<usize> = lengths.collect::<Result<_>>()?;
            self.tensors[id] = Some(Rc::new(Memory::zeroed(tensor, &shape)?));
        }
        self.tensors[id].clone().ok_or_else(|| unbound(id))
    }

    fn load(&mut self, access: &Access, fill: Option<Value>, result: Value) -> Result<Tile> {
        let memory = self.memory(access.tensor)?;
        let (dtype, shape) = (self.kernel.dtype(result), self.shape(self.kernel.axes_of(result))?);
        let mut index = self.cursors(&access.index, &shape)?;
        let mut mask = self.optional_cursor(access.mask, &shape)?;
        let mut fill = self.optional_cursor(fill, &shape)?;
        Tile::generate(dtype, shape, || {
            let (element, enabled) = (memory.locate(&mut index), next_is_enabled(&mut mask));
            let fill = fill.as_mut().map_or(Scalar::zero(dtype), Cursor::read);
            element.filter(|_| enabled).map_or(fill, |element| element.read())
        })
    }

    fn store(&mut self, access: &Access, value: Value, write: Write) -> Result<()> {
        let memory = self.memory(access.tensor)?;
        let shape = self.shape(&self.kernel.union_of_axes(access.index.iter().copied()))?;
        let mut index = self.cursors(&access.index, &shape)?;
        let mut mask = self.optional_cursor(access.mask, &shape)?;
        let mut values = self.tile(value)?.along(&shape);
        for _ in 0..shape.count() {
            let (element, enabled) = (memory.locate(&mut index), next_is_enabled(&mut mask));
            let value = values.read();
            if enabled && let Some(element) = element {
                element.write(match write {
                    Write::Atomic(op) => combine::update(op, element.read(), value),
                    Write::Exclusive | Write::Scatter => value,
                });
            }
        }
        Ok(())
    }

    fn reduce(&self, op: ReduceOp, axes: &AxisSet, value: Value, result: Value) -> Result<Tile> {
        let (kept, reduced) = (self.shape(self.kernel.axes_of(result))?, self.shape(axes)?);
        let mut elements = self.tile(value)?.along(&kept.then(&reduced));
        let searched_axis = axes.iter().next().filter(|_| op.combiner().is_none());
        let first_position = searched_axis.map(|axis| self.start(axis)).transpose()?;
        Tile::generate(self.kernel.dtype(result), kept, || {
            let outcome = combine::reduce(op, self.kernel.dtype(value), &mut elements, reduced.count());
            match first_position {
                Some(first) if reduced.count() > 0 => (first + outcome.bits().cast_signed()).into(),
                _ => outcome,
            }
        })
    }

    fn scan(&self, op: ReduceOp, axis: Axis, reverse: bool, value: Value) -> Result<Tile> {
        let combiner = op.combiner().ok_or_else(|| internal(format!("a scan with {op:?}")))?;
        let (dtype, row) = (self.kernel.dtype(value), self.shape(&AxisSet::of(axis))?);
        let shape = self.shape(&self.kernel.axes_of(value).without(axis))?.then(&row);
        let orient = |mut tile: Tile| {
            if reverse {
                tile.reverse_rows(row.count());
            }
            tile
        };
        let rows = orient(self.tile(value)?.arranged(&shape)?);
        let running = combine::scan(combiner, dtype, rows.along(&shape), row.count());
        Tile::generate(dtype, shape, running).map(orient)
    }

    fn mma(&self, a: Value, b: Value, acc: Value) -> Result<Tile> {
        let kept_axes = self.kernel.axes_of(acc);
        let summed = self.shape(&self.kernel.union_of_axes([a, b]).difference(kept_axes))?;
        let kept = self.shape(kept_axes)?;
        let whole = kept.then(&summed);
        let (mut left, mut right) = (self.tile(a)?.along(&whole), self.tile(b)?.along(&whole));
        let mut starts = self.tile(acc)?.along(&kept);
        Tile::generate(self.kernel.dtype(acc), kept, || {
            combine::sum_of_products(starts.read(), &mut left, &mut right, summed.count())
        })
    }

    fn blocks(&self, split: Split) -> Result<Blocks> {
        let size = match self.kernel.axes[split.block].origin {
            AxisOrigin::Block { pinned: Some(size), .. } => size.max(1),
            _ => self.free_block_size.get(),
        };
        Ok(Blocks { split, start: self.start(split.span)?, length: self.length(split.span)? as u64, size })
    }

    fn enter_block(&mut self, blocks: &Blocks, number: u64) {
        let offset = number * blocks.size;
        let start = blocks.start + offset.cast_signed();
        let end = start + blocks.size.min(blocks.length - offset).cast_signed();
        let block = &self.kernel.axes[blocks.split.block];
        for (value, integer) in
            [(block.start, start), (block.end, end), (blocks.split.number, number.cast_signed())]
        {
            self.tiles[value] = Some(Rc::new(Tile::scalar(integer.into())));
        }
    }

    fn parallel(&mut self, splits: &[Split], body: &Region) -> Result<()> {
        let grid: Vec<Blocks> = splits.iter().map(|&split| self.blocks(split)).collect::<Result<_>>()?;
        let programs = grid.iter().fold(1, |programs: u64, blocks| programs.saturating_mul(blocks.count()));
        for program in 0..programs {
            let mut outer = program;
            for blocks in grid.iter().rev() {
                self.enter_block(blocks, outer % blocks.count());
                outer /= blocks.count();
            }
            self.run_region(body)?;
        }
        Ok(())
    }

    /// Leaves the last carry in the body's parameters.
    fn serial(
        &mut self,
        blocks: &Blocks,
        steps: Range<u64>,
        reverse: bool,
        init: &[Value],
        body: &Region,
    ) -> Result<()> {
        self.copy(&body.params, init)?;
        for step in steps {
            self.enter_block(blocks, if reverse { blocks.count() - 1 - step } else { step });
            self.run_region(body)?;
            self.copy(&body.params, &body.results)?;
        }
        Ok(())
    }

    /// A run has as many blocks as a free block has positions, so that small inputs reach the merge.
    fn fold(
        &mut self,
        blocks: &Blocks,
        reverse: bool,
        init: &[Value],
        [body, merge]: [&Region; 2],
        results: &[Value],
    ) -> Result<()> {
        let ((earlier, later), run) = (merge.params.split_at(init.len()), self.free_block_size.get());
        self.copy(earlier, init)?;
        for first in (0..blocks.count().div_ceil(run)).map(|number| number * run) {
            self.serial(blocks, first..first.saturating_add(run).min(blocks.count()), reverse, init, body)?;
            self.copy(later, &body.params)?;
            self.run_region(merge)?;
            self.copy(earlier, &merge.results)?;
        }
        self.copy(results, earlier)
    }
}

fn next_is_enabled(mask: &mut Option<Cursor>) -> bool {
    mask.as_mut().is_none_or(|mask| mask.read() == true.into())
}

fn unbound(what: impl std::fmt::Display) -> Diagnostic {
    internal(format!("{what} before it had a value"))
}

fn internal(what: String) -> Diagnostic {
    Diagnostic::new(DiagnosticKind::Internal, format!("the interpreter met {what}"))
}

//! Random nests of loops around random index expressions. Most of their stores race.

use fastrand::Rng;
use tegula_ir::{Axis, BinaryOp, Cut, DType, Diagnostic, Kernel, Span};

use super::sketch::{Int, Launch, Sketch, build};

const HUGE: [i64; 5] = [i64::MIN, i64::MAX, 1 << 62, -(1 << 62), 0x5555_5555_5555_5555];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Loads and stores whose indices are often nearly safe.
    Races,
    /// Any arithmetic, and no stores.
    Ranges,
}

pub(crate) fn kernel(seed: u64, purpose: Purpose) -> Result<Kernel, Diagnostic> {
    build(|sketch| {
        let (rng, axes) = (Rng::with_seed(seed), vec![sketch.m, sketch.n]);
        let mut writer = Writer { sketch, purpose, rng, axes, blocks: Vec::new() };
        writer.add_whole_axis();
        writer.nest(2);
    })
}

pub(crate) fn launch(rng: &mut Rng) -> Launch {
    let scalars = [(); 2].map(|()| if rng.u8(..6) == 0 { pick(rng, &HUGE) } else { rng.i64(-3..8) });
    Launch { extents: [rng.usize(..5), rng.usize(..6)], scalars }
}

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

struct Writer<'a> {
    sketch: &'a Sketch,
    purpose: Purpose,
    rng: Rng,
    /// The axes that tiles may have.
    axes: Vec<Axis>,
    blocks: Vec<(Axis, Cut)>,
}

impl<'a> Writer<'a> {
    fn add_whole_axis(&mut self) {
        let sketch = self.sketch;
        let (m, n) = (sketch.len(sketch.m), sketch.len(sketch.n));
        let extent = match self.rng.u8(..6) {
            0 => n / 2,
            1 => m * n,
            2 => n - m + 1,
            3 => sketch.scalars()[0].apply(BinaryOp::Minimum, sketch.int(5)),
            _ => sketch.int(self.rng.i64(1..5)),
        };
        self.axes.push(sketch.axis(extent));
    }

    fn nest(&mut self, depth: u32) {
        let (axis_count, block_count) = (self.axes.len(), self.blocks.len());
        if self.rng.u8(..3) == 0 {
            let (parent, start, end) = (pick(&mut self.rng, &self.axes), self.bound(), self.bound());
            self.axes.push(self.sketch.range(parent, start, end));
        }
        match self.rng.u8(..8) {
            _ if depth == 0 => self.leaves(),
            0..5 => {
                let spans: Vec<Span> = (0..self.rng.u8(1..3)).map(|_| self.span()).collect();
                let blocks = self.sketch.builder().open_parallel(&spans);
                blocks.into_iter().zip(spans).for_each(|(block, span)| self.enter(block, span));
                self.body(depth);
                self.sketch.builder().close_parallel();
            }
            5..7 => {
                let span = self.span();
                self.sketch.serial(span, |block| {
                    self.enter(block, span);
                    self.body(depth);
                });
            }
            _ => {
                let (condition, writer) = (self.bound(), std::cell::RefCell::new(&mut *self));
                let (sketch, arm) = (writer.borrow().sketch, || writer.borrow_mut().nest(depth - 1));
                sketch.branch(condition, arm, arm);
            }
        }
        self.axes.truncate(axis_count);
        self.blocks.truncate(block_count);
    }

    fn body(&mut self, depth: u32) {
        let inner_depth = if self.rng.bool() { 0 } else { depth - 1 };
        self.nest(inner_depth);
        if self.rng.u8(..5) == 0 {
            self.leaves();
        }
    }

    fn span(&mut self) -> Span {
        let cut = pick(&mut self.rng, &[Cut::Free, Cut::Each, Cut::Each, Cut::Pinned(2), Cut::Pinned(3)]);
        Span { cut, ..pick(&mut self.rng, &self.axes).into() }
    }

    fn enter(&mut self, block: Axis, span: Span) {
        self.blocks.push((block, span.cut));
        if span.cut != Cut::Each {
            self.axes.push(block);
        }
    }

    fn leaves(&mut self) {
        if self.purpose == Purpose::Ranges {
            return (0..4).for_each(|_| _ = self.expression(3));
        }
        let mut index = [self.sketch.int(0); 2];
        let mut positions: Vec<Int<'a>> =
            self.blocks.clone().into_iter().map(|block| self.within(block)).collect();
        positions.extend(self.rng.bool().then(|| self.sketch.at(pick(&mut self.rng, &self.axes))));
        for position in positions {
            let dimension = self.rng.usize(..2);
            if self.rng.u8(..10) == 0 {
                let (divisor, other_divisor) = (self.uniform(), self.uniform());
                index[dimension] = index[dimension] + position / divisor;
                index[1] =
                    index[1] * self.uniform() + position % pick(&mut self.rng, &[divisor, other_divisor]);
            } else {
                index[dimension] = index[dimension] * self.uniform() + position;
            }
        }
        if self.rng.u8(..3) == 0 {
            self.disturb(&mut index);
        }
        self.sketch.store(&index);
        if self.rng.bool() {
            self.disturb(&mut index);
            if self.rng.bool() {
                self.sketch.store(&index)
            } else {
                _ = self.sketch.load(self.sketch.y, &index)
            }
        }
    }

    fn disturb(&mut self, index: &mut [Int<'a>; 2]) {
        let place = &mut index[self.rng.usize(..2)];
        *place = match self.rng.u8(..6) {
            0 => *place + self.uniform(),
            1 => self.uniform() - *place,
            2 => *place * self.uniform(),
            3 | 4 => *place + self.expression(1),
            _ => self.expression(2),
        };
    }

    /// Something that tells `block` from its siblings, or nearly does.
    fn within(&mut self, (block, cut): (Axis, Cut)) -> Int<'a> {
        let sketch = self.sketch;
        match (cut, self.rng.u8(..8)) {
            (Cut::Pinned(_), 0) => sketch.number(block),
            (Cut::Pinned(_), 1) => sketch.start(block),
            (Cut::Pinned(_), 2) => sketch.at(block) - sketch.start(block),
            (Cut::Pinned(_), 3) => sketch.end(block),
            _ => sketch.at(block),
        }
    }

    fn uniform(&mut self) -> Int<'a> {
        match self.rng.u8(..20) {
            0..7 => self.sketch.int(self.rng.i64(-2..7)),
            7..15 => self.sketch.len(self.axes[self.rng.usize(..3)]),
            15..19 => pick(&mut self.rng, &self.sketch.scalars()),
            _ => self.sketch.int(pick(&mut self.rng, &HUGE)),
        }
    }

    /// A value with no axes.
    fn bound(&mut self) -> Int<'a> {
        let sketch = self.sketch;
        if self.blocks.is_empty() || self.rng.u8(..3) == 0 {
            return self.uniform();
        }
        let (block, _) = pick(&mut self.rng, &self.blocks);
        match self.rng.u8(..4) {
            0 => sketch.load(sketch.x, &[sketch.start(block)]),
            1 => sketch.start(block) + self.uniform(),
            2 => sketch.start(block),
            _ => sketch.end(block),
        }
    }

    fn expression(&mut self, depth: u32) -> Int<'a> {
        use BinaryOp::{Add, And, Div, Maximum, Minimum, Mul, Rem, Shl, Shr, Sub};
        let sketch = self.sketch;
        match self.rng.u8(if depth == 0 { 0..4 } else { 0..20 }) {
            0 => self.uniform(),
            1 if !self.blocks.is_empty() => {
                let block = pick(&mut self.rng, &self.blocks);
                self.within(block)
            }
            1 | 2 => sketch.at(pick(&mut self.rng, &self.axes)),
            3 => self.bound(),
            4 => sketch.load(sketch.x, &[self.expression(depth - 1)]),
            5 => {
                self.expression(depth - 1).through(pick(&mut self.rng, &[DType::U8, DType::I8, DType::Bool]))
            }
            6 => {
                let [mask, chosen, otherwise] = [(); 3].map(|()| self.expression(depth - 1));
                let mask = mask.is_positive();
                sketch.emit(|builder| builder.select(mask, chosen.value, otherwise.value))
            }
            _ => {
                let op = pick(
                    &mut self.rng,
                    &[Add, Add, Sub, Sub, Mul, Div, Rem, Minimum, Maximum, And, Shl, Shr],
                );
                let left = self.expression(depth - 1);
                left.apply(op, if self.rng.bool() { self.uniform() } else { self.expression(depth - 1) })
            }
        }
    }
}

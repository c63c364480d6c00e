//! A terse way to write kernels that are all index arithmetic.

use std::cell::{RefCell, RefMut};
use std::ops::{Add, BitAnd, Div, Mul, Rem, Shr, Sub};

use tegula_ir::binding::{Binder, Frame};
use tegula_ir::{
    Argument, Axis, BinaryOp, Builder, CompareOp, Cut, DType, Diagnostic, Kernel, Location, Span, Subscript,
    TensorArgument, TensorId, TensorRole, Value,
};

/// A kernel with the parameters `x: &[i64; (m, n)]`, `y: &mut [i64; (0, 0)]`, `s: i64` and `t: i64`.
///
/// No proof looks at the shape of `y`, and an empty one needs no memory.
pub(crate) struct Sketch {
    builder: RefCell<Builder>,
    pub(crate) m: Axis,
    pub(crate) n: Axis,
    pub(crate) x: TensorId,
    pub(crate) y: TensorId,
    scalars: [Value; 2],
}

/// What a sketch is launched with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch {
    /// `m` and `n`.
    pub(crate) extents: [usize; 2],
    /// `s` and `t`.
    pub(crate) scalars: [i64; 2],
}

#[derive(Clone, Copy)]
pub(crate) struct Int<'a> {
    sketch: &'a Sketch,
    pub(crate) value: Value,
}

pub(crate) fn free(axis: Axis) -> Span {
    axis.into()
}

pub(crate) fn each(axis: Axis) -> Span {
    Span { cut: Cut::Each, ..axis.into() }
}

pub(crate) fn tile(axis: Axis, size: i64) -> Span {
    Span { cut: Cut::Pinned(size), ..axis.into() }
}

pub(crate) fn build(body: impl FnOnce(&Sketch)) -> Result<Kernel, Diagnostic> {
    let mut builder = Builder::new("sketch");
    let (m, n) = (builder.extent("m"), builder.extent("n"));
    let (shape, zero) = ([builder.len(m), builder.len(n)], builder.constant(0_i64));
    let x = builder.tensor("x", DType::I64, TensorRole::Input, &shape);
    let y = builder.tensor("y", DType::I64, TensorRole::Output, &[zero, zero]);
    let scalars = ["s", "t"].map(|name| builder.scalar(name, DType::I64));
    let sketch = Sketch { builder: RefCell::new(builder), m, n, x, y, scalars };
    body(&sketch);
    sketch.builder.into_inner().finish()
}

impl Launch {
    pub(crate) fn check(&self, kernel: &Kernel) -> Result<(), Diagnostic> {
        let address = std::ptr::dangling_mut::<i64>().cast();
        let tensor =
            |shape| Argument::Tensor(TensorArgument { address, dtype: DType::I64, shape, strides: &[0, 0] });
        let [s, t] = self.scalars.map(|scalar| Argument::Scalar(scalar.into()));
        Binder::new(kernel).bind(kernel, &[tensor(&self.extents), tensor(&[0, 0]), s, t], &mut Frame::new())
    }
}

impl Sketch {
    pub(crate) fn builder(&self) -> RefMut<'_, Builder> {
        self.builder.borrow_mut()
    }

    pub(crate) fn emit(&self, step: impl FnOnce(&mut Builder) -> Value) -> Int<'_> {
        Int { sketch: self, value: step(&mut self.builder()) }
    }

    pub(crate) fn on_line(&self, line: u32) -> &Self {
        self.builder().set_location(Location { file: "kernel.rs".into(), line, column: 1 });
        self
    }

    pub(crate) fn int(&self, literal: i64) -> Int<'_> {
        self.emit(|builder| builder.constant(literal))
    }

    pub(crate) fn scalars(&self) -> [Int<'_>; 2] {
        self.scalars.map(|value| Int { sketch: self, value })
    }

    pub(crate) fn at(&self, axis: Axis) -> Int<'_> {
        self.emit(|builder| builder.index(axis))
    }

    pub(crate) fn len(&self, axis: Axis) -> Int<'_> {
        self.emit(|builder| builder.len(axis))
    }

    pub(crate) fn start(&self, axis: Axis) -> Int<'_> {
        self.emit(|builder| builder.start(axis))
    }

    pub(crate) fn end(&self, axis: Axis) -> Int<'_> {
        self.emit(|builder| builder.end(axis))
    }

    pub(crate) fn number(&self, block: Axis) -> Int<'_> {
        self.emit(|builder| builder.number(block))
    }

    pub(crate) fn axis(&self, extent: Int<'_>) -> Axis {
        self.builder().axis(extent.value)
    }

    pub(crate) fn alias(&self, axis: Axis) -> Axis {
        self.builder().alias(axis)
    }

    pub(crate) fn range(&self, axis: Axis, start: Int<'_>, end: Int<'_>) -> Axis {
        self.builder().range(axis, start.value, end.value)
    }

    pub(crate) fn parallel<const N: usize>(&self, spans: [Span; N], body: impl FnOnce([Axis; N])) {
        let blocks = self.builder().open_parallel(&spans);
        body(blocks.try_into().unwrap());
        self.builder().close_parallel();
    }

    pub(crate) fn serial(&self, span: Span, body: impl FnOnce(Axis)) {
        let (block, _) = self.builder().open_serial(span, &[]);
        body(block);
        self.builder().close_serial(&[]);
    }

    /// Branches on `value > 0`.
    pub(crate) fn branch(&self, value: Int<'_>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let condition = value.is_positive();
        self.builder().open_if(condition);
        then();
        self.builder().open_else(&[]);
        otherwise();
        self.builder().close_branch(&[]);
    }

    /// An index that is too short ends in zeros.
    pub(crate) fn load(&self, tensor: TensorId, index: &[Int<'_>]) -> Int<'_> {
        let index = self.subscripts(index);
        self.emit(|builder| builder.load(tensor, &index, None, None))
    }

    pub(crate) fn store(&self, index: &[Int<'_>]) {
        let (index, zero) = (self.subscripts(index), self.int(0));
        self.builder().store(self.y, &index, zero.value, None);
    }

    fn subscripts(&self, index: &[Int<'_>]) -> [Subscript; 2] {
        [0, 1].map(|dimension| index.get(dimension).copied().unwrap_or_else(|| self.int(0)).value.into())
    }
}

impl Int<'_> {
    pub(crate) fn apply(self, op: BinaryOp, other: Self) -> Self {
        self.sketch.emit(|builder| builder.binary(op, self.value, other.value))
    }

    pub(crate) fn clamp(self, low: Self, high: Self) -> Self {
        self.apply(BinaryOp::Maximum, low).apply(BinaryOp::Minimum, high)
    }

    pub(crate) fn is_positive(self) -> Value {
        let zero = self.sketch.int(0);
        self.sketch.builder().compare(CompareOp::Gt, self.value, zero.value)
    }

    /// This, after a trip through `dtype`.
    pub(crate) fn through(self, dtype: DType) -> Self {
        let narrow = self.sketch.builder().cast(self.value, dtype);
        self.sketch.emit(|builder| builder.cast(narrow, DType::I64))
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident => $op:ident,)*) => {$(
        impl $operator for Int<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.apply(BinaryOp::$op, other)
            }
        }

        impl $operator<i64> for Int<'_> {
            type Output = Self;
            fn $method(self, literal: i64) -> Self {
                self.apply(BinaryOp::$op, self.sketch.int(literal))
            }
        }
    )*};
}

operators! {
    Add::add => Add,
    Sub::sub => Sub,
    Mul::mul => Mul,
    Div::div => Div,
    Rem::rem => Rem,
    Shr::shr => Shr,
    BitAnd::bitand => And,
}

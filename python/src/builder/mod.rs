//! The builder of `tegula-ir`, for the package's tracer. It adds no rule of its own, and raises at the first mistake.

mod handles;
mod names;

use pyo3::prelude::*;
use tegula::__private::kernel_from_trace;
use tegula_ir::{Builder as Inner, DType, Diagnostic, DiagnosticKind, Location, TensorRole};

use self::handles::{Outcome, SpanFields, SubscriptFields, axes, axis, span, subscripts, value, values};
pub(crate) use self::names::dtype_named;
use crate::errors::exception;

/// A file, a line and a column.
type Position = (String, u32, u32);

#[pyclass(module = "tegula._native")]
pub(crate) struct Builder(Inner);

impl Builder {
    /// The kernel, which leaves this builder empty.
    pub(crate) fn finish(&mut self) -> PyResult<tegula::Kernel> {
        let ir = std::mem::replace(&mut self.0, Inner::new("")).finish();
        Ok(kernel_from_trace(Ok(ir.map_err(|mistake| exception(mistake.into()))?)))
    }

    fn step<T: Outcome>(&mut self, step: impl FnOnce(&mut Inner) -> T) -> PyResult<T::Numbers> {
        let outcome = step(&mut self.0);
        match self.0.mistake() {
            Some(mistake) => Err(exception(mistake.clone().into())),
            None => Ok(outcome.numbers()),
        }
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new(name: &str) -> Self {
        Self(Inner::new(name))
    }

    fn set_location(&mut self, position: Position) {
        self.0.set_location(location(position));
    }

    fn dtype(&self, tile: u32) -> Option<&'static str> {
        self.0.dtype(value(tile)).map(DType::name)
    }

    fn axes_of(&self, tile: u32) -> Vec<u32> {
        self.0.axes_of(value(tile)).into_iter().flat_map(|axes| axes.iter()).map(Outcome::numbers).collect()
    }

    fn refuse_foreign(&mut self, what: &str) -> PyResult<()> {
        self.step(|builder| builder.refuse_foreign(what))
    }

    fn extent(&mut self, name: &str, is_present: bool) -> PyResult<u32> {
        self.step(|builder| if is_present { builder.extent(name) } else { builder.absent_extent(name) })
    }

    fn exact_quotient(&mut self, dividend: u32, divisor: u32, text: &str) -> PyResult<u32> {
        self.step(|builder| builder.exact_quotient(value(dividend), value(divisor), text))
    }

    fn tensor(&mut self, name: &str, dtype: &str, is_output: bool, shape: Vec<u32>) -> PyResult<u32> {
        let (dtype, role) =
            (dtype_named(dtype)?, if is_output { TensorRole::Output } else { TensorRole::Input });
        self.step(|builder| builder.tensor(name, dtype, role, &values(shape)))
    }

    fn scalar(&mut self, name: &str, dtype: &str) -> PyResult<u32> {
        dtype_named(dtype).and_then(|dtype| self.step(|builder| builder.scalar(name, dtype)))
    }

    fn scratch(&mut self, dtype: &str, along: Vec<u32>) -> PyResult<u32> {
        dtype_named(dtype).and_then(|dtype| self.step(|builder| builder.scratch(dtype, &axes(along))))
    }

    fn require(&mut self, condition: u32, why: &str) -> PyResult<()> {
        self.step(|builder| builder.require(value(condition), why))
    }

    fn axis(&mut self, extent: u32) -> PyResult<u32> {
        self.step(|builder| builder.axis(value(extent)))
    }

    fn alias(&mut self, of: u32) -> PyResult<u32> {
        self.step(|builder| builder.alias(axis(of)))
    }

    fn range(&mut self, of: u32, start: u32, end: u32) -> PyResult<u32> {
        self.step(|builder| builder.range(axis(of), value(start), value(end)))
    }

    fn name_axis(&mut self, of: u32, name: &str) -> PyResult<()> {
        self.step(|builder| builder.name_axis(axis(of), name))
    }

    fn query(&mut self, name: &str, of: u32) -> PyResult<u32> {
        let ask = match name {
            "index" => Inner::index,
            "len" => Inner::len,
            "start" => Inner::start,
            "end" => Inner::end,
            "number" => Inner::number,
            _ => return Err(names::unknown(name)),
        };
        self.step(|builder| ask(builder, axis(of)))
    }

    fn literal(&mut self, number: &Bound<'_, PyAny>, dtype: &str) -> PyResult<u32> {
        let (written, dtype) = (handles::written(number)?, dtype_named(dtype)?);
        self.step(|builder| builder.literal(written, dtype))
    }

    fn zeros(&mut self, dtype: &str, along: Vec<u32>) -> PyResult<u32> {
        dtype_named(dtype).and_then(|dtype| self.step(|builder| builder.zeros(dtype, &axes(along))))
    }

    fn full(&mut self, along: Vec<u32>, tile: u32) -> PyResult<u32> {
        self.step(|builder| builder.full(&axes(along), value(tile)))
    }

    /// Any operation that takes only tiles, and gives one.
    fn apply(&mut self, name: &str, operands: Vec<u32>) -> PyResult<u32> {
        match (name, &values(operands)[..], names::division(name)) {
            (_, &[dividend, divisor], Some(how)) => {
                self.step(|builder| builder.divide(how, dividend, divisor))
            }
            ("is_nan", &[tile], _) => self.step(|builder| builder.is_nan(tile)),
            ("clamp", &[tile, low, high], _) => self.step(|builder| builder.clamp(tile, low, high)),
            ("mma", &[a, b, acc], _) => self.step(|builder| builder.mma(a, b, acc)),
            ("random", &[seed, index], _) => self.step(|builder| builder.random(seed, index)),
            ("uniform", &[seed, index], _) => self.step(|builder| builder.uniform(seed, index)),
            (_, operands, _) => {
                names::elementwise(name).and_then(|op| self.step(|builder| builder.map(op, operands)))
            }
        }
    }

    fn convert(&mut self, name: &str, tile: u32, to: &str) -> PyResult<u32> {
        let op = names::conversion(name, dtype_named(to)?)?;
        self.step(|builder| builder.map(op, &[value(tile)]))
    }

    fn reduce(&mut self, name: &str, tile: u32, over: Vec<u32>) -> PyResult<u32> {
        if name == "mean" {
            return self.step(|builder| builder.mean(value(tile), &axes(over)));
        }
        names::reduction(name)
            .and_then(|op| self.step(|builder| builder.reduce(op, value(tile), &axes(over))))
    }

    fn scan(&mut self, name: &str, tile: u32, along: u32, reverse: bool) -> PyResult<u32> {
        let op = names::reduction(name)?;
        self.step(|builder| builder.scan(op, value(tile), axis(along), reverse))
    }

    fn dot(&mut self, a: u32, b: u32, over: Vec<u32>) -> PyResult<u32> {
        self.step(|builder| builder.dot(value(a), value(b), &axes(over)))
    }

    fn at(&mut self, tile: u32, along: u32, index: u32) -> PyResult<u32> {
        self.step(|builder| builder.at(value(tile), axis(along), value(index)))
    }

    fn rename(&mut self, tile: u32, along: u32, alias: u32) -> PyResult<u32> {
        self.step(|builder| builder.rename(value(tile), axis(along), axis(alias)))
    }

    fn sort(&mut self, tile: u32, along: u32) -> PyResult<Vec<u32>> {
        self.step(|builder| builder.sort(value(tile), axis(along)))
    }

    fn top_k(&mut self, tile: u32, along: u32, ranks: u32) -> PyResult<Vec<u32>> {
        self.step(|builder| builder.top_k(value(tile), axis(along), axis(ranks)))
    }

    fn load(
        &mut self,
        tensor: u32,
        index: Vec<SubscriptFields>,
        mask: Option<u32>,
        fill: Option<u32>,
    ) -> PyResult<u32> {
        let (tensor, index) = (handles::tensor(tensor), subscripts(index));
        self.step(|builder| builder.load(tensor, &index, mask.map(value), fill.map(value)))
    }

    fn write(
        &mut self,
        name: &str,
        tensor: u32,
        index: Vec<SubscriptFields>,
        tile: u32,
        mask: Option<u32>,
    ) -> PyResult<()> {
        let (write, tensor, index) = (names::write(name)?, handles::tensor(tensor), subscripts(index));
        self.step(|builder| builder.write(write, tensor, &index, value(tile), mask.map(value)))
    }

    fn debug_print(&mut self, label: &str, tile: u32) -> PyResult<()> {
        self.step(|builder| builder.debug_print(label, value(tile)))
    }

    fn debug_assert(&mut self, condition: u32, why: &str) -> PyResult<()> {
        self.step(|builder| builder.debug_assert(value(condition), why))
    }

    fn open_parallel(&mut self, spans: Vec<SpanFields>) -> PyResult<Vec<u32>> {
        self.step(|builder| builder.open_parallel(&spans.into_iter().map(span).collect::<Vec<_>>()))
    }

    fn close_parallel(&mut self) -> PyResult<()> {
        self.step(Inner::close_parallel)
    }

    fn open_serial(&mut self, over: SpanFields, init: Vec<u32>) -> PyResult<(u32, Vec<u32>)> {
        self.step(|builder| builder.open_serial(span(over), &values(init)))
    }

    fn open_fold(&mut self, over: SpanFields, init: Vec<u32>) -> PyResult<(u32, Vec<u32>)> {
        self.step(|builder| builder.open_fold(span(over), &values(init)))
    }

    fn open_if(&mut self, condition: u32) -> PyResult<()> {
        self.step(|builder| builder.open_if(value(condition)))
    }

    fn open_else(&mut self) -> PyResult<()> {
        self.step(|builder| builder.open_else(&[]))
    }

    fn close_branch(&mut self, first: Vec<u32>, second: Vec<u32>) -> PyResult<Vec<u32>> {
        self.step(|builder| {
            builder.amend_first_arm(&values(first));
            builder.close_branch(&values(second))
        })
    }

    /// Any step of a region that takes only a carry, and gives one.
    fn pass_carry(&mut self, name: &str, carry: Vec<u32>) -> PyResult<Vec<u32>> {
        let step = match name {
            "close_serial" => Inner::close_serial,
            "open_merge" => Inner::open_merge,
            "close_fold" => Inner::close_fold,
            "open_join" => Inner::open_join,
            _ => return Err(names::unknown(name)),
        };
        self.step(|builder| step(builder, &values(carry)))
    }

    fn close_reduce(
        &mut self,
        tiles: Vec<u32>,
        over: u32,
        identity: Vec<u32>,
        joined: Vec<u32>,
    ) -> PyResult<Vec<u32>> {
        self.step(|builder| {
            builder.close_reduce(&values(tiles), axis(over), &values(identity), &values(joined))
        })
    }

    fn close_scan(
        &mut self,
        tiles: Vec<u32>,
        along: u32,
        reverse: bool,
        joined: Vec<u32>,
    ) -> PyResult<Vec<u32>> {
        self.step(|builder| builder.close_scan(&values(tiles), axis(along), reverse, &values(joined)))
    }
}

fn location((file, line, column): Position) -> Location {
    Location { file: file.into(), line, column }
}

/// For each element type: its name, its bits, whether it is a float or an integer, and the name of its accumulator.
#[pyfunction]
pub(crate) fn dtypes() -> Vec<(&'static str, u32, bool, bool, &'static str)> {
    let describe = |dtype: &DType| {
        (dtype.name(), dtype.bits(), dtype.is_float(), dtype.is_integer(), dtype.accumulator().name())
    };
    DType::ALL.iter().map(describe).collect()
}

/// Lets errors quote a file that is not on disk, such as a notebook's cell.
#[pyfunction]
pub(crate) fn register_source(file: &str, text: &str) {
    tegula_ir::register_source(file, 1, text);
}

/// The text of a mistake that only Python can make, in the form of the builder's own.
#[pyfunction]
pub(crate) fn report(
    message: String,
    at: Position,
    related: Vec<(Position, String)>,
    help: Option<String>,
) -> String {
    let related = related.into_iter().map(|(position, label)| (location(position), label)).collect();
    Diagnostic { related, help, ..Diagnostic::new(DiagnosticKind::Kernel, message).at(&location(at)) }
        .to_string()
}

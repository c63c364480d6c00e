//! The steps that admit only arguments for which a class's code is right, and make the words that `pack.rs` would.

use cranelift_entity::{EntityRef, SecondaryMap};
use tegula_bundle::{Step, Value};
use tegula_ir::CompareOp::{Eq, Gt, Le, Ne};
use tegula_ir::index::MAX_SIZE;
use tegula_ir::{BinaryOp, CompareOp, DType, Kernel, OpKind, Param, TensorId};

use super::variants::Candidate;
use super::{Coverage, Script};
use crate::class::{Alignment, Stride, VECTOR_BYTES};
use crate::flatten::Flattening;

/// The strides of an aligned tensor are below this many bytes.
const ALIGNED_STRIDE_LIMIT: i64 = 1 << 40;

/// Gives the steps and the words. The tests that most often fail come first.
pub(super) fn write(kernel: &Kernel, coverage: &Coverage, candidate: &Candidate) -> (Script, Vec<Value>) {
    let mut places = SecondaryMap::new();
    for (place, &param) in kernel.params.iter().enumerate() {
        if let Param::Tensor(tensor) = param {
            places[tensor] = place;
        }
    }
    let mut guard = Guard { kernel, candidate, script: Script::default(), extents: Vec::new(), places };
    for (number, &greatest) in coverage.extents.iter().enumerate() {
        let extent = guard.covered_extent(number, greatest);
        guard.extents.push(extent);
    }
    candidate.least_bytes.inspect(|&bytes| guard.need_more_bytes_than(bytes));
    candidate.flattenings.iter().for_each(|flattening| guard.flatten(flattening));
    guard.need_sizes();

    let mut words = guard.extents.clone();
    for (place, &param) in kernel.params.iter().enumerate() {
        match param {
            Param::Scalar(scalar) => {
                words.push(guard.script.give(Step::Scalar(place), kernel.scalars[scalar].dtype))
            }
            Param::Tensor(tensor) => words.extend(guard.tensor_words(tensor)),
        }
    }
    (guard.script, words)
}

struct Guard<'a> {
    kernel: &'a Kernel,
    candidate: &'a Candidate,
    script: Script,
    /// By `ExtentId`, after the flattenings so far.
    extents: Vec<Value>,
    /// Each tensor's place among the parameters.
    places: SecondaryMap<TensorId, usize>,
}

impl Guard<'_> {
    fn covered_extent(&mut self, number: usize, greatest: Option<u64>) -> Value {
        let extent = self.script.give(Step::Extent(number), DType::I64);
        match greatest {
            Some(1) => {
                self.need(extent, Eq, 1);
                return self.script.int(1);
            }
            Some(greatest) => self.need(extent, Le, greatest.cast_signed()),
            None => {}
        }
        extent
    }

    /// It only decides which code is faster, so the sum may wrap.
    fn need_more_bytes_than(&mut self, bytes: u64) {
        let mut bits = self.script.int(0);
        for &param in &self.kernel.params {
            let Param::Tensor(tensor) = param else { continue };
            let elements = self.elements(tensor);
            let own = self.script.with_int(
                BinaryOp::Mul,
                elements,
                self.kernel.tensors[tensor].dtype.bits().into(),
            );
            bits = self.script.binary(BinaryOp::Add, bits, own);
        }
        self.need(bits, Gt, 8 * bytes.cast_signed());
    }

    fn flatten(&mut self, flattening: &Flattening) {
        let [outer, inner] = [flattening.outer, flattening.inner].map(|extent| self.extents[extent.index()]);
        let is_one_row = self.script.compare_int(Eq, outer, 1);
        for &(tensor, outer_dimension, inner_dimension) in &flattening.dimensions {
            let [row, element] =
                [outer_dimension, inner_dimension].map(|dimension| self.stride(tensor, dimension));
            let dense_row = self.script.binary(BinaryOp::Mul, element, inner);
            let is_dense = self.script.compare(Eq, row, dense_row);
            self.need_any([is_dense, is_one_row]);
        }
        let greatest = self.script.int(MAX_SIZE);
        let longest_row = self.script.binary(BinaryOp::Div, greatest, outer);
        let fits = self.script.compare(Le, inner, longest_row);
        self.script.need(fits);
        self.extents[flattening.inner.index()] = self.script.binary(BinaryOp::Mul, outer, inner);
        self.extents[flattening.outer.index()] = self.script.int(1);
    }

    fn need_sizes(&mut self) {
        for id in self.kernel.extents.keys() {
            let (extent, size) = (self.extents[id.index()], self.candidate.class.size(id));
            let facts = size.facts();
            if facts.low == facts.high {
                self.need(extent, Eq, facts.high as i64);
                continue;
            }
            if facts.high < MAX_SIZE.into() {
                self.need(extent, Le, facts.high as i64);
            }
            if size.excludes_one() {
                self.need(extent, Ne, 1);
            }
        }
    }

    /// Its address, then its strides.
    fn tensor_words(&mut self, tensor: TensorId) -> Vec<Value> {
        let (kernel, class) = (self.kernel, &self.candidate.class);
        let (definition, alignment) = (&kernel.tensors[tensor], class.alignment(kernel, tensor));
        let address = self.script.give(Step::Address(self.places[tensor]), DType::I64);
        if self.candidate.is_for_gpu && alignment != Alignment::Empty {
            let elements = self.elements(tensor);
            self.need(elements, Ne, 0);
        }
        if alignment >= Alignment::Starts {
            self.need_multiple(address, VECTOR_BYTES);
        }
        let mut words = vec![address];
        for dimension in 0..definition.shape.len() {
            let (stride, length) = (class.stride(kernel, tensor, dimension), self.length(tensor, dimension));
            let word = self.stride_word(tensor, dimension, stride);
            words.push(match stride {
                Stride::Least | Stride::Other if alignment >= Alignment::Starts => self.aligned(word, length),
                Stride::Unit if alignment == Alignment::StartsAndEnds => {
                    self.need_multiple(length, 8 * VECTOR_BYTES / u64::from(definition.dtype.bits()));
                    word
                }
                _ => word,
            });
        }
        words
    }

    fn stride_word(&mut self, tensor: TensorId, dimension: usize, known: Stride) -> Value {
        let dtype = self.kernel.tensors[tensor].dtype;
        let (stride, bytes) = (self.stride(tensor, dimension), dtype.bytes() as i64);
        let (tested, expected, word) = match known {
            Stride::Zero => (stride, 0, self.script.int(0)),
            Stride::Unit => (stride, 1, self.script.int(bytes)),
            _ if dtype.is_packed() => (
                self.script.with_int(BinaryOp::And, stride, 1),
                0,
                self.script.with_int(BinaryOp::Shr, stride, 1),
            ),
            _ => return self.script.with_int(BinaryOp::Mul, stride, bytes),
        };
        // A stride that is never taken may be anything.
        let (length, elements) = (self.length(tensor, dimension), self.elements(tensor));
        let reasons = [(tested, expected), (length, 1), (elements, 0)];
        let reasons = reasons.map(|(value, wanted)| self.script.compare_int(Eq, value, wanted));
        self.need_any(reasons);
        word
    }

    /// A stride that the copy engine can take.
    fn aligned(&mut self, stride: Value, length: Value) -> Value {
        let (is_still, vector) =
            (self.script.compare_int(Eq, length, 1), self.script.int(VECTOR_BYTES.cast_signed()));
        let stride = self.script.select(is_still, vector, stride);
        self.need_multiple(stride, VECTOR_BYTES);
        self.need(stride, Gt, 0);
        self.need(stride, Le, ALIGNED_STRIDE_LIMIT - 1);
        stride
    }

    fn length(&mut self, tensor: TensorId, dimension: usize) -> Value {
        match self.kernel.definition(self.kernel.tensors[tensor].shape[dimension]) {
            Some(OpKind::Extent(extent)) => self.extents[extent.index()],
            _ => self.script.give(Step::Length(self.places[tensor], dimension), DType::I64),
        }
    }

    fn stride(&mut self, tensor: TensorId, dimension: usize) -> Value {
        self.script.give(Step::Stride(self.places[tensor], dimension), DType::I64)
    }

    fn elements(&mut self, tensor: TensorId) -> Value {
        let one = self.script.int(1);
        (0..self.kernel.tensors[tensor].shape.len()).fold(one, |elements, dimension| {
            let length = self.length(tensor, dimension);
            self.script.binary(BinaryOp::Mul, elements, length)
        })
    }

    fn need(&mut self, value: Value, comparison: CompareOp, constant: i64) {
        let holds = self.script.compare_int(comparison, value, constant);
        self.script.need(holds);
    }

    fn need_multiple(&mut self, value: Value, power_of_two: u64) {
        let remainder = self.script.with_int(BinaryOp::And, value, power_of_two.cast_signed() - 1);
        self.need(remainder, Eq, 0);
    }

    fn need_any<const COUNT: usize>(&mut self, conditions: [Value; COUNT]) {
        let any = conditions.into_iter().reduce(|any, next| self.script.binary(BinaryOp::Or, any, next));
        any.into_iter().for_each(|any| self.script.need(any));
    }
}

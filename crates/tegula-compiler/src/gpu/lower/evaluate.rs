//! Works a tile's elements out, for one frame.

use std::collections::{BTreeMap, HashMap};

use tegula_ir::{OpKind, Value};

use super::Lowering;
use super::frame::Frame;
use super::scope::Binding;
use crate::gpu::layout::Layout;
use crate::machine::Reg;
use crate::survey::cone;

/// Loads that are made in a layout of their own.
pub(super) type Relays = BTreeMap<Value, Layout>;

impl Lowering<'_> {
    /// The element at the start of all its axes, which is the only one of a scalar.
    pub(super) fn first(&mut self, value: Value) -> Reg {
        match self.scope.binding(value) {
            &Binding::Uniform(reg) => reg,
            _ => self.evaluate(value, &Frame::of(Layout::uniform(self.plan.threads.max(1))))[0],
        }
    }

    /// One element for each register of the frame.
    pub(super) fn evaluate(&mut self, value: Value, frame: &Frame) -> Vec<Reg> {
        self.evaluate_with(value, frame, &Relays::new())
    }

    pub(super) fn evaluate_with(&mut self, root: Value, frame: &Frame, relays: &Relays) -> Vec<Reg> {
        let mut tiles = HashMap::<Value, (Layout, Vec<Reg>)>::new();
        for value in
            cone(self.kernel, [root], |value| self.is_unknown(value, frame) && !relays.contains_key(&value))
        {
            let own = frame.keeping(self.kernel.axes_of(value));
            let elements = match (self.scope.binding(value), self.scope.recall(value, &own)) {
                (&Binding::Uniform(reg), _) => vec![reg; own.layout.count()],
                (Binding::Registers(layout, elements), _) if is_readable_in_place(layout, &own) => {
                    own.layout.spread(elements, layout)
                }
                (_, Some(elements)) => elements.clone(),
                (binding, None) => {
                    let elements = match (binding, relays.get(&value)) {
                        (Binding::Unbound, Some(layout)) => self.relay(value, layout, &own),
                        (Binding::Unbound, None) => self.work_out(value, &own, &tiles),
                        _ => self.fetch(value, &own),
                    };
                    self.scope.remember(value, own.clone(), elements.clone());
                    elements
                }
            };
            tiles.insert(value, (own.layout, elements));
        }
        frame.layout.spread(&tiles[&root].1, &tiles[&root].0)
    }

    /// Whether a value has yet to be worked out from its operands.
    pub(super) fn is_unknown(&self, value: Value, frame: &Frame) -> bool {
        matches!(self.scope.binding(value), Binding::Unbound)
            && self.scope.recall(value, &frame.keeping(self.kernel.axes_of(value))).is_none()
    }

    fn relay(&mut self, load: Value, layout: &Layout, frame: &Frame) -> Vec<Reg> {
        let elements = self.evaluate(load, &frame.with_layout(layout.clone()));
        self.convert(&elements, layout, &frame.layout)
    }

    fn work_out(
        &mut self,
        value: Value,
        frame: &Frame,
        tiles: &HashMap<Value, (Layout, Vec<Reg>)>,
    ) -> Vec<Reg> {
        let (kernel, count) = (self.kernel, frame.layout.count());
        let operand = |value: &Value| frame.layout.spread(&tiles[value].1, &tiles[value].0);
        match kernel.definition(value) {
            Some(&OpKind::Constant(constant)) => vec![self.code.literal(constant); count],
            Some(&OpKind::Index(axis)) => {
                let (start, distances) = (self.first(kernel.axes[axis].start), self.distances(frame, axis));
                distances.into_iter().map(|distance| self.code.add(start, distance)).collect()
            }
            Some(OpKind::Broadcast(source)) => operand(source),
            Some(OpKind::Map(op, operands)) => {
                let operands: Vec<Vec<Reg>> = operands.iter().map(operand).collect();
                let at =
                    |register: usize| operands.iter().map(|operand| operand[register]).collect::<Vec<Reg>>();
                (0..count).map(|register| self.code.map(*op, &at(register))).collect()
            }
            Some(OpKind::Load { access, fill }) => {
                self.load(access, *fill, (frame, &self.survey.live_axes(value)))
            }
            _ => vec![self.code.undefined(kernel.dtype(value)); count],
        }
    }

    /// A kept value's elements.
    fn fetch(&mut self, value: Value, frame: &Frame) -> Vec<Reg> {
        if let Some(copy) = self.entry.staged.get(&value).cloned() {
            return self.read_tiled(&copy, frame);
        }
        match self.scope.binding(value).clone() {
            Binding::Memory(buffer) => self.read_buffer(&buffer, frame),
            binding => {
                let (layout, elements) = self.held(&binding);
                if is_readable_in_place(&layout, frame) {
                    return frame.layout.spread(&elements, &layout);
                }
                self.through_memory(&elements, &layout, frame)
            }
        }
    }

    /// The elements of a binding to registers or variables.
    pub(super) fn held(&mut self, binding: &Binding) -> (Layout, Vec<Reg>) {
        match binding {
            Binding::Registers(layout, elements) => (layout.clone(), elements.clone()),
            Binding::Variables(layout, variables) => (layout.clone(), self.code.read(variables)),
            _ => (Layout::default(), vec![self.code.undefined(tegula_ir::DType::Bool)]),
        }
    }
}

pub(super) fn is_readable_in_place(layout: &Layout, frame: &Frame) -> bool {
    frame.shifts.is_empty() && layout.agrees_with(&frame.layout)
}

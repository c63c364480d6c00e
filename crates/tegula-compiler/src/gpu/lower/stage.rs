//! What every stage does before it starts, and the simplest stages: stores and copies of whole tiles.

use tegula_ir::{AxisSet, OpId, OpKind, Value, Write};

use super::Lowering;
use super::barriers::Resource;
use super::buffer::Buffer;
use super::frame::Frame;
use super::scope::Binding;
use super::tuples::Members;
use crate::gpu::layout::Layout;
use crate::gpu::plan::Stage;
use crate::machine::Reg;
use crate::survey::cone;

impl Lowering<'_> {
    /// Runs a stage over `domain` that reads `roots`. Tiles that its loops would move between layouts in every step
    /// are moved once, and the barriers for what it reads come before the loops too.
    pub(super) fn staging<R>(
        &mut self,
        roots: &[Value],
        layout: &Layout,
        domain: &AxisSet,
        body: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let swept: AxisSet = self.uncovered(layout, domain).into_iter().collect();
        if swept.is_empty() {
            return body(self);
        }
        let (kernel, top) = (self.kernel, self.entry.shared.top);
        let mut copies = Vec::new();
        for value in
            cone(kernel, roots.iter().copied(), |value| matches!(self.scope.binding(value), Binding::Unbound))
        {
            let (axes, binding) = (kernel.axes_of(value), self.scope.binding(value).clone());
            match (&binding, kernel.definition(value)) {
                (Binding::Memory(buffer), _) => self.touch(buffer.resource.read()),
                (Binding::Unbound, Some(OpKind::Load { access, .. }))
                    if self.entry.stored.contains(access.tensor) =>
                {
                    self.touch(Resource::Tensor(access.tensor).read());
                }
                (Binding::Registers(..) | Binding::Variables(..), _)
                    if axes.intersection(&swept).is_empty() =>
                {
                    self.evaluate(value, &Frame::of(layout.keeping(axes)));
                }
                (Binding::Registers(..) | Binding::Variables(..), _) => {
                    let (own, elements) = self.held(&binding);
                    copies.push((value, self.set_down(&elements, &own, &layout.keeping(axes), false)));
                }
                _ => {}
            }
        }
        copies.iter().for_each(|(_, copy)| self.await_tiled(copy));
        self.entry.staged.extend(copies);
        let result = body(self);
        self.entry.staged.clear();
        self.entry.shared.top = top;
        result
    }

    pub(super) fn store(&mut self, id: OpId) {
        let (op, stage) = (&self.kernel.ops[id].kind, &self.plan.stores[&id]);
        let Some(access) = op.access() else { return };
        let domain = self.survey.domain(op);
        self.touching(Resource::Tensor(access.tensor).write(), |this| {
            this.staging(&op.operands(), &stage.layout, &domain, |this| {
                this.sweep_all(&stage.layout, &domain, &mut |this, frame| this.store_frame(id, frame, stage));
            });
        });
    }

    pub(super) fn store_frame(&mut self, id: OpId, frame: &Frame, stage: &Stage) {
        let op = &self.kernel.ops[id].kind;
        let OpKind::Store { access, value, write } = op else { return };
        let axes = self.survey.domain(op);
        if let Write::Atomic(update) = *write {
            let elements = self.evaluate_with(*value, frame, &stage.relays);
            return self.update_elements((update, access), &elements, (frame, &axes));
        }
        match self.plan.gathered_stores.get(&id) {
            Some(gathering) => self.store_gathered(access, gathering, *value, (stage, &axes)),
            None => {
                let elements = self.evaluate_with(*value, frame, &stage.relays);
                self.store_elements(access, &elements, (frame, &axes));
            }
        }
    }

    /// Covers `axes`, moving fastest along the one that the lanes start on.
    pub(super) fn sweep_all(
        &mut self,
        layout: &Layout,
        axes: &AxisSet,
        body: &mut dyn FnMut(&mut Self, &Frame),
    ) {
        let mut swept = self.uncovered(layout, axes);
        swept.sort_by_key(|&axis| layout.lanes().next().is_some_and(|bit| bit.axis == axis));
        self.sweep(&Frame::of(layout.clone()), &swept, false, body);
    }

    pub(super) fn snapshot(&mut self, load: Value) {
        let stage = &self.plan.values[&load];
        let binding = if self.plan.in_memory.contains(&load) {
            let buffer = self.buffer_for(load);
            self.fill(&buffer, load, stage);
            Binding::Memory(buffer)
        } else {
            Binding::Registers(stage.layout.clone(), self.whole(load, stage))
        };
        self.scope.bind(load, binding);
    }

    /// All of a tile that its stage's layout covers.
    pub(super) fn whole(&mut self, value: Value, stage: &Stage) -> Vec<Reg> {
        self.evaluate_with(value, &Frame::of(stage.layout.clone()), &stage.relays)
    }

    pub(super) fn fill(&mut self, buffer: &Buffer, value: Value, stage: &Stage) {
        let axes = self.survey.live_axes(value);
        self.touching(buffer.resource.write(), |this| {
            this.staging(&[value], &stage.layout, &axes, |this| {
                this.sweep_all(&stage.layout, &axes, &mut |this, frame| {
                    let elements = this.evaluate_with(value, frame, &stage.relays);
                    this.await_copies_of(frame, &buffer.resource);
                    this.write_buffer(buffer, frame, &elements);
                });
            });
        });
    }

    /// In an update in place, the threads that hold copies have just read the elements that one of them will write.
    pub(super) fn await_copies_of(&mut self, frame: &Frame, resource: &Resource) {
        if frame.layout.copies() != 0 {
            self.touch(resource.write());
        }
    }

    /// Binds `result` to what `produce` hands, frame by frame, to its last argument.
    pub(super) fn keep(
        &mut self,
        result: Value,
        produce: impl FnOnce(&mut Self, &mut dyn FnMut(&mut Self, &Frame, Vec<Reg>)),
    ) {
        self.keep_all(&[result], |this, deliver| {
            produce(this, &mut |this, frame, elements| deliver(this, frame, vec![elements]));
        });
    }

    /// The same for several results, which have one stage.
    pub(super) fn keep_all(
        &mut self,
        results: &[Value],
        produce: impl FnOnce(&mut Self, &mut dyn FnMut(&mut Self, &Frame, Members)),
    ) {
        let mut bindings = Vec::new();
        if self.plan.in_memory.contains(&results[0]) {
            let buffers: Vec<Buffer> = results.iter().map(|&result| self.buffer_for(result)).collect();
            self.writing(
                &buffers,
                Box::new(|this| {
                    produce(this, &mut |this, frame, tiles| {
                        buffers
                            .iter()
                            .zip(tiles)
                            .for_each(|(buffer, tile)| this.write_buffer(buffer, frame, &tile));
                    });
                }),
            );
            bindings.extend(buffers.into_iter().map(Binding::Memory));
        } else {
            produce(self, &mut |_, frame, tiles| {
                bindings =
                    tiles.into_iter().map(|tile| Binding::Registers(frame.layout.clone(), tile)).collect();
            });
        }
        results.iter().zip(bindings).for_each(|(&result, binding)| self.scope.bind(result, binding));
    }

    fn writing(&mut self, buffers: &[Buffer], body: Box<dyn FnOnce(&mut Self) + '_>) {
        match buffers.split_first() {
            Some((first, rest)) => self.touching(first.resource.write(), |this| this.writing(rest, body)),
            None => body(self),
        }
    }
}

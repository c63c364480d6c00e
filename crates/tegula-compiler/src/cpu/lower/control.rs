//! `serial` and branches. Values with no axes pass through them in registers, and tiles in buffers.

use tegula_ir::{Region, Split, Value};

use super::buffer::Buffer;
use super::cursor::Cursor;
use super::{Binding, Lowering};
use crate::machine::{Control, Reg};

impl Lowering<'_> {
    pub(super) fn serial(
        &mut self,
        split: Split,
        reverse: bool,
        init: &[Value],
        body: &Region,
        results: &[Value],
    ) {
        let buffers = self.buffers_for(&body.params);
        let init = self.pass(init, &buffers);
        let last = self.for_blocks(split, reverse, init, |this, carry| {
            this.receive(&body.params, &buffers, carry);
            this.with_temporaries(|this| {
                this.region(body);
                this.pass(&body.results, &buffers)
            })
        });
        self.receive(results, &buffers, last);
    }

    pub(super) fn conditional(
        &mut self,
        condition: Value,
        [then, otherwise]: [&Region; 2],
        results: &[Value],
    ) {
        let (buffers, condition) = (self.buffers_for(results), self.scalar(condition));
        let scalars = self.branch(condition, |this, taken| {
            let arm = if taken { then } else { otherwise };
            this.with_temporaries(|this| {
                this.region(arm);
                this.pass(&arm.results, &buffers)
            })
        });
        self.receive(results, &buffers, scalars);
    }

    /// Visits the blocks of a split one after another.
    pub(super) fn for_blocks(
        &mut self,
        split: Split,
        reverse: bool,
        init: Vec<Reg>,
        body: impl FnOnce(&mut Self, Vec<Reg>) -> Vec<Reg>,
    ) -> Vec<Reg> {
        let size = self.block_size(split);
        let (zero, one, count) = (self.code.int(0), self.code.int(1), self.block_count(split, size));
        let visit = |this: &mut Self, step, carry| {
            let number = if reverse { this.mirrored(step, (zero, count)) } else { step };
            this.enter_block(split, size, number);
            body(this, carry)
        };
        self.fold_range((zero, count), one, init, visit).1
    }

    fn buffers_for(&mut self, values: &[Value]) -> Vec<Option<Buffer>> {
        values
            .iter()
            .map(|&value| (!self.survey.live_axes(value).is_empty()).then(|| self.buffer_for(value)))
            .collect()
    }

    /// Writes each tile of `values` to its buffer, all as if at once, and returns the scalars.
    fn pass(&mut self, values: &[Value], buffers: &[Option<Buffer>]) -> Vec<Reg> {
        let whole = Cursor::default();
        let scalars = values
            .iter()
            .zip(buffers)
            .filter(|pair| pair.1.is_none())
            .map(|(&value, _)| self.scalar(value))
            .collect();
        let tiles = values.iter().zip(buffers).filter_map(|(&value, buffer)| Some((value, buffer.as_ref()?)));
        let moves: Vec<(Value, &Buffer)> =
            tiles.filter(|&(value, buffer)| !self.lies_in(value, buffer)).collect();

        self.with_temporaries(|this| {
            // A tile that is made from what an earlier move overwrites is set aside first.
            let mut set_aside = Vec::new();
            for (number, &(value, buffer)) in moves.iter().enumerate() {
                let is_overwritten =
                    |&input: &Value| moves[..number].iter().any(|earlier| this.lies_in(input, earlier.1));
                if this.inputs([value]).iter().any(is_overwritten) {
                    let copy = this.copy_of(value, buffer.grain(), &whole);
                    set_aside.push((number, Binding::Buffer(copy)));
                }
            }
            for (number, &(value, buffer)) in moves.iter().enumerate() {
                let copy = set_aside
                    .iter()
                    .filter(|copy| copy.0 == number)
                    .map(|copy| (value, copy.1.clone()))
                    .collect();
                this.with_bindings(copy, |this| this.fill(value, buffer, &whole));
            }
        });
        scalars
    }

    fn receive(&mut self, values: &[Value], buffers: &[Option<Buffer>], scalars: Vec<Reg>) {
        let mut scalars = scalars.into_iter().map(Binding::Register);
        for (&value, buffer) in values.iter().zip(buffers) {
            self.bindings[value] =
                buffer.clone().map(Binding::Buffer).or_else(|| scalars.next()).unwrap_or_default();
        }
    }
}

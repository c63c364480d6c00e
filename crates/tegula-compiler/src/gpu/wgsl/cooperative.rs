//! WGSL for cooperative matrices.

use super::{Emitter, statement};
use crate::machine::Reg;
use crate::machine::gpu::{Cooperative, Instruction};

impl Emitter<'_> {
    pub(super) fn cooperate(&mut self, step: Cooperative, operands: &[Reg], results: &[Reg]) {
        let side = self.features.matrix_side.unwrap_or_default();
        let matrix = format!("coop_mat{side}x{side}");
        // A pointer, and the distance between rows in elements of its array.
        let rows = |this: &mut Self, element_bytes: u32| {
            let place = this.place(Instruction::Cooperative(step), operands, results)?;
            let stride = side * element_bytes / place.view.element.bytes();
            Some(format!("&{}[{}], {stride}u", place.view.name, place.index))
        };
        match step {
            Cooperative::Declare => {
                for &total in results {
                    statement!(self, "var {} = {matrix}<f32, C>();", self.name(total));
                }
            }
            Cooperative::Load { is_left, by_rows, .. } => {
                let (order, role) = (if by_rows { "T" } else { "" }, if is_left { 'A' } else { 'B' });
                let rows = rows(self, 2).unwrap_or_default();
                self.define(results[0], &format!("coopLoad{order}<{matrix}<f16, {role}>>({rows})"));
            }
            Cooperative::Multiply => {
                let [total, left, right] = [0, 1, 2].map(|number| self.name(operands[number]));
                statement!(self, "{total} = coopMultiplyAdd({left}, {right}, {total});");
            }
            Cooperative::Store(_) => {
                let rows = rows(self, 4).unwrap_or_default();
                statement!(self, "coopStoreT({}, {rows});", self.name(operands[2]));
            }
        }
    }
}

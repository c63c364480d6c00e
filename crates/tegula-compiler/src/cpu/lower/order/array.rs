//! Arrays in scratch memory, which are read and written in any order.

use tegula_ir::{BinaryOp, DType};

use crate::machine::{Builder, Place, Reg, Type};

#[derive(Clone, Copy)]
pub(super) struct Array {
    pub(super) start: Reg,
    pub(super) dtype: DType,
}

/// Keys, and the position that each came from.
#[derive(Clone, Copy)]
pub(super) struct Entries {
    pub(super) keys: Array,
    pub(super) positions: Array,
}

impl Entries {
    pub(super) fn set(self, code: &mut Builder, place: Reg, (key, position): (Reg, Reg)) {
        self.keys.set(code, place, key);
        self.positions.set(code, place, position);
    }
}

impl Array {
    fn place(self, code: &mut Builder, index: Reg) -> Place {
        let bytes = code.mul_int(index, self.dtype.bytes() as i64);
        Place::at(code.offset(self.start, bytes))
    }

    pub(super) fn get(self, code: &mut Builder, index: Reg) -> Reg {
        self.vector(code, index, 1)
    }

    pub(super) fn vector(self, code: &mut Builder, first: Reg, lanes: u32) -> Reg {
        let place = self.place(code, first);
        code.load_latest(Type::Data { dtype: self.dtype, lanes }, place)
    }

    pub(super) fn set(self, code: &mut Builder, index: Reg, value: Reg) {
        let place = self.place(code, index);
        code.store(place, value);
    }
}

pub(super) fn join_lanes(code: &mut Builder, op: BinaryOp, mut vector: Reg) -> Reg {
    while let half @ 1.. = code.lanes(vector) / 2 {
        let (low, high) =
            (code.shuffle(vector, vector, 0..half), code.shuffle(vector, vector, half..2 * half));
        vector = code.binary(op, low, high);
    }
    vector
}

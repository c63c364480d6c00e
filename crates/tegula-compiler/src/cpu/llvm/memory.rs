//! Loads and stores.
//!
//! Where the target has no masked instruction, LLVM would write a branch for every lane. We write one short loop
//! instead, or point the idle lanes of a gather or scatter at the stack.

use tegula_ir::Scalar;

use super::Emitter;
use super::syntax::{Operand, constant, element_name, list, overload, type_name, vector_of};
use crate::cpu::Isa;
use crate::machine::{AtomicOp, Place, Reg, Type};

impl Emitter<'_> {
    pub(super) fn load(&mut self, place: Place, ty: Type) -> Operand {
        let (pointer, name) = (self.operand(place.pointer), type_name(ty));
        let mask = place.mask.map(|mask| self.operand(mask));
        match (place.lane_offsets, mask) {
            (Some(offsets), mask) => self.gather(&pointer, offsets, mask, ty),
            (None, None) => self.plain_load(&pointer, ty),
            (None, Some(mask)) if self.isa.masks_accesses(ty.dtype().bytes()) => {
                let arguments = [pointer, alignment(ty), mask, Operand::zero(&name)];
                self.intrinsic(&name, &format!("masked.load.{}.p0", overload(ty)), &arguments)
            }
            (None, Some(mask)) => {
                let mut loaded = self.whole_or_part(&mask, ty, |this, part| {
                    let Some(lanes) = part else { return vec![this.plain_load(&pointer, ty)] };
                    let staging = this.stack_vector(&Operand::zero(&name), ty);
                    this.copy_lanes(lanes, &pointer, &staging, ty);
                    vec![this.plain_load(&staging, ty)]
                });
                loaded.remove(0)
            }
        }
    }

    pub(super) fn store(&mut self, place: Place, value: Reg, streaming: bool) {
        let (pointer, ty, value) = (self.operand(place.pointer), self.ty(value), self.operand(value));
        let mask = place.mask.map(|mask| self.operand(mask));
        match (place.lane_offsets, mask) {
            (Some(offsets), mask) => {
                let (pointers, mask) = self.lane_pointers(&pointer, offsets, mask, ty);
                let name = format!("masked.scatter.{}.v{}p0", overload(ty), ty.lanes());
                self.effect(&name, &[value, pointers, alignment(ty), mask]);
            }
            (None, None) if streaming => {
                self.line(format!("store {value}, {pointer}, align {}, !nontemporal !0", vector_bytes(ty)));
            }
            (None, None) => self.plain_store(&pointer, &value, ty),
            (None, Some(mask)) if ty.lanes() == 1 => {
                self.either(&mask, |this, taken| {
                    if taken {
                        this.plain_store(&pointer, &value, ty);
                    }
                    Vec::new()
                });
            }
            (None, Some(mask)) if self.isa.masks_accesses(ty.dtype().bytes()) => {
                self.effect(
                    &format!("masked.store.{}.p0", overload(ty)),
                    &[value, pointer, alignment(ty), mask],
                );
            }
            (None, Some(mask)) => {
                self.whole_or_part(&mask, ty, |this, part| {
                    match part {
                        None => this.plain_store(&pointer, &value, ty),
                        Some(lanes) => {
                            let staging = this.stack_vector(&value, ty);
                            this.copy_lanes(lanes, &staging, &pointer, ty);
                        }
                    }
                    Vec::new()
                });
            }
        }
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, pointer: Reg, operands: &[Reg], ty: Type) -> Operand {
        let (pointer, operands, name) =
            (self.operand(pointer), list(&self.operands(operands)), type_name(ty));
        let instruction = match op {
            AtomicOp::Read => {
                format!("load atomic {name}, {pointer} monotonic, align {}", ty.dtype().bytes())
            }
            AtomicOp::Add => format!("atomicrmw add {pointer}, {operands} monotonic"),
            AtomicOp::CompareExchange => {
                let exchange = format!("cmpxchg {pointer}, {operands} monotonic monotonic");
                format!("extractvalue {}, 0", self.assign(format!("{{ {name}, i1 }}"), exchange))
            }
        };
        self.assign(name, instruction)
    }

    /// Fetches a line of data, for reading, as far as the second-level cache.
    pub(super) fn prefetch(&mut self, pointer: Reg) {
        let [read, second_level, data] = [0, 2, 1].map(|value| Operand::new("i32", value));
        self.effect("prefetch.p0", &[self.operand(pointer), read, second_level, data]);
    }

    pub(super) fn fence(&mut self) {
        match self.isa {
            Isa::Avx2 | Isa::Avx512 => self.effect("x86.sse.sfence", &[]),
            Isa::Neon => self.line("fence release"),
        }
    }

    /// It promises no alignment, since several narrow elements may be loaded as one word.
    fn plain_load(&mut self, pointer: &Operand, ty: Type) -> Operand {
        let name = type_name(ty);
        self.assign(&name, format!("load {name}, {pointer}, align 1"))
    }

    fn plain_store(&mut self, pointer: &Operand, value: &Operand, ty: Type) {
        self.line(format!("store {value}, {pointer}, align {}", ty.dtype().bytes()));
    }

    fn stack_vector(&mut self, value: &Operand, ty: Type) -> Operand {
        let slot = self.stack_slot(vector_bytes(ty));
        self.plain_store(&slot, value, ty);
        slot
    }

    fn gather(&mut self, base: &Operand, offsets: Reg, mask: Option<Operand>, ty: Type) -> Operand {
        let (pointers, active) = self.lane_pointers(base, offsets, mask.clone(), ty);
        let zero = Operand::zero(type_name(ty));
        let name = format!("masked.gather.{}.v{}p0", overload(ty), ty.lanes());
        let gathered = self.intrinsic(&zero.ty, &name, &[pointers, alignment(ty), active, zero.clone()]);
        mask.map_or(gathered.clone(), |mask| self.select(&mask, &gathered, &zero))
    }

    /// The addresses and the mask for a gather or a scatter.
    fn lane_pointers(
        &mut self,
        base: &Operand,
        offsets: Reg,
        mask: Option<Operand>,
        ty: Type,
    ) -> (Operand, Operand) {
        let name = vector_of("ptr", ty.lanes());
        let pointers = self.assign(&name, format!("getelementptr i8, {base}, {}", self.operand(offsets)));
        let every_lane = constant(Scalar::from(true), ty.lanes());
        match mask {
            None => (pointers, every_lane),
            Some(mask) if self.isa == Isa::Avx512 && ty.dtype().bytes() >= 4 => (pointers, mask),
            Some(mask) => {
                let (spare, zeros) = (self.stack_slot(8), constant(Scalar::from(0i64), ty.lanes()));
                let spares = self.assign(&name, format!("getelementptr i8, {spare}, {zeros}"));
                (self.select(&mask, &pointers, &spares), every_lane)
            }
        }
    }

    /// Builds `access` with None for a mask that is all true, and with the mask's bits for any other.
    fn whole_or_part(
        &mut self,
        mask: &Operand,
        ty: Type,
        mut access: impl FnMut(&mut Self, Option<&Operand>) -> Vec<Operand>,
    ) -> Vec<Operand> {
        let bits = self.convert("bitcast", mask, &format!("i{}", ty.lanes()));
        let whole = self.assign("i1", format!("icmp eq {bits}, -1"));
        self.either(&whole, |this, whole| access(this, (!whole).then_some(&bits)))
    }

    /// Copies the elements whose bits are set in `lanes`.
    fn copy_lanes(&mut self, lanes: &Operand, from: &Operand, to: &Operand, ty: Type) {
        let element = Type::scalar(ty.dtype());
        let lanes = if ty.lanes() == 64 { lanes.clone() } else { self.convert("zext", lanes, "i64") };
        let any = self.assign("i1", format!("icmp ne {lanes}, 0"));
        let copy_lowest = |this: &mut Self, left: Vec<Operand>| {
            let lane = this.intrinsic("i64", "cttz.i64", &[left[0].clone(), Operand::new("i1", true)]);
            let [source, target] = [from, to].map(|base| {
                this.assign("ptr", format!("getelementptr {}, {base}, {lane}", element_name(ty.dtype())))
            });
            let value = this.plain_load(&source, element);
            this.plain_store(&target, &value, element);
            let below = this.assign("i64", format!("add {}, -1", left[0]));
            let rest = this.assign("i64", format!("and {}, {}", left[0], below.name));
            (this.assign("i1", format!("icmp ne {rest}, 0")), vec![rest])
        };
        self.either(&any, |this, any| {
            if any {
                this.do_while(1, vec![lanes.clone()], copy_lowest);
            }
            Vec::new()
        });
    }
}

fn alignment(ty: Type) -> Operand {
    Operand::new("i32", ty.dtype().bytes())
}

fn vector_bytes(ty: Type) -> usize {
    ty.lanes() as usize * ty.dtype().bytes()
}

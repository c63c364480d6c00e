//! Loads and stores of tensors.
//!
//! A thread moves adjacent elements as one vector if it is aligned, and either all of them are wanted or none.
//! Where the builder cannot show that, the warp checks, and has a second path that moves one element at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tegula_ir::scalar::Arithmetic;
use tegula_ir::{Access, AxisSet, CompareOp, DType, Value};

use super::Lowering;
use super::barriers::Resource;
use super::frame::Frame;
use crate::class::{Alignment, Stride, VECTOR_BYTES};
use crate::details::MAX_STEP;
use crate::gpu::layout::{Layout, bits_of};
use crate::machine::gpu::{Instruction, Space};
use crate::machine::{Control, Reg};
use crate::survey::Step;

/// The elements that a thread touches, in the order of `layout`.
struct Places {
    layout: Layout,
    /// Each run of this many is adjacent in memory.
    vector: usize,
    addresses: Vec<Reg>,
    /// Whether the position exists, and whether its index and mask allow the access.
    exists: Vec<Reg>,
    allowed: Vec<Reg>,
    /// If any index is checked, the conditions that those two are made of: one for each axis, check and mask.
    factors: Vec<Vec<Reg>>,
}

impl Lowering<'_> {
    pub(super) fn load(
        &mut self,
        access: &Access,
        fill: Option<Value>,
        (frame, axes): (&Frame, &AxisSet),
    ) -> Vec<Reg> {
        let (dtype, is_constant) =
            (self.kernel.tensors[access.tensor].dtype, !self.entry.stored.contains(access.tensor));
        let groups = frame.with_layout(self.first_of_each_group(access, &frame.layout));
        let places = self.places(access, &groups, axes, &self.sliding_axes(access));
        if !is_constant {
            self.touch(Resource::Tensor(access.tensor).read());
        }
        let memory = self.tensors[access.tensor].memory;
        let space = if is_constant { Space::Constant(memory) } else { Space::Global(memory) };
        let elements = match self.survey.is_grouped(access) {
            true => self.load_groups(access, space, &places),
            false => self.load_runs(space, dtype, &places),
        };
        let mut elements: Vec<Reg> = frame
            .layout
            .spread(&elements, &places.layout)
            .into_iter()
            .map(|element| self.code.cast(element, dtype))
            .collect();
        if let Some(fill) = fill {
            let allowed = frame.layout.spread(&places.allowed, &places.layout);
            for ((element, allowed), fill) in elements.iter_mut().zip(allowed).zip(self.evaluate(fill, frame))
            {
                *element = self.code.select(allowed, *element, fill);
            }
        }
        elements
    }

    /// `layout` without the bits that only tell apart positions which share an element.
    fn first_of_each_group(&self, access: &Access, layout: &Layout) -> Layout {
        layout.filtered(|bit| bit.place >= self.survey.idle_bits(access, bit.axis))
    }

    /// The axes along which a load's window slides over constant memory. Positions that come to one element share its load,
    /// so one that does not exist may get something other than zero.
    pub(super) fn sliding_axes(&self, access: &Access) -> AxisSet {
        let slides = |&index: &Value| {
            let axes = self.survey.live_axes(index);
            let is_near =
                |axis| self.survey.slope(index, axis).is_some_and(|slope| slope.unsigned_abs() <= MAX_STEP);
            axes.len() > 1 && axes.iter().all(is_near) && !self.entry.stored.contains(access.tensor)
        };
        self.survey.lengths.live(&self.kernel.union_of_axes(access.index.iter().copied().filter(slides)))
    }

    fn load_runs(&mut self, space: Space, dtype: DType, places: &Places) -> Vec<Reg> {
        let words = self.on_both_paths(places, dtype, |this, vector, guards| {
            let (mut made, mut elements) = (HashMap::new(), Vec::<Reg>::new());
            for (&address, &guard) in places.addresses.iter().zip(guards).step_by(vector) {
                let load = || this.load_vector(space, address, Some(guard), dtype, vector);
                elements.extend(&*made.entry((address, guard)).or_insert_with(load));
            }
            if is_packed(dtype, places.vector) { this.code.pack(&elements) } else { elements }
        });
        if is_packed(dtype, places.vector) { self.code.unpack(&words, stored_as(dtype)) } else { words }
    }

    /// For positions that share elements. All whose addresses lie in one aligned vector share one load, which is made if
    /// any of them wants it. So a position that does not exist may get something other than zero.
    fn load_groups(&mut self, access: &Access, space: Space, places: &Places) -> Vec<Reg> {
        let (class, tensor) = (self.survey.class, &self.kernel.tensors[access.tensor]);
        let has_whole_vectors = matches!(space, Space::Constant(_))
            && class.alignment(self.kernel, access.tensor) == Alignment::StartsAndEnds
            && (0..tensor.shape.len())
                .any(|dimension| class.stride(self.kernel, access.tensor, dimension) == Stride::Unit);
        let (size, guards) = (tensor.dtype.bytes() as i64, self.guards(places));
        let mut groups = BTreeMap::<(Option<Reg>, i64), Vec<(usize, i64)>>::new();
        for (register, &address) in places.addresses.iter().enumerate() {
            let (base, displacement) = self.code.split_addend(address);
            let zeros = base.filter(|_| has_whole_vectors).map_or(0, |base| self.code.facts(base).zeros);
            let width = size.max(1 << zeros.min(VECTOR_BYTES.ilog2()));
            groups.entry((base, displacement.div_euclid(width))).or_default().push((register, displacement));
        }
        let mut elements = places.addresses.clone();
        for members in groups.into_values() {
            let (first, displacement) = members[0];
            let spread = members.iter().fold(size - 1, |spread, member| spread | (member.1 ^ displacement));
            let width = (spread.cast_unsigned() + 1).next_power_of_two().cast_signed();
            let skipped = if width > size { displacement & (width - 1) } else { 0 };
            let wanted: BTreeSet<Reg> = members.iter().map(|member| guards[member.0]).collect();
            let guard = wanted.into_iter().reduce(|any, own| self.code.or(any, own));
            let start = self.code.add_int(places.addresses[first], -skipped);
            let vector = self.load_vector(space, start, guard, tensor.dtype, (width / size) as usize);
            let are_allowed_together =
                members.iter().all(|member| places.allowed[member.0] == places.allowed[first]);
            for (register, own) in members {
                let element = vector[((own - displacement + skipped) / size) as usize];
                elements[register] = match are_allowed_together {
                    true => element,
                    false => self.code.zero_unless(places.allowed[register], element),
                };
            }
        }
        elements
    }

    pub(super) fn store_elements(
        &mut self,
        access: &Access,
        elements: &[Reg],
        (frame, axes): (&Frame, &AxisSet),
    ) {
        let (mut places, dtype) =
            (self.places(access, frame, axes, &AxisSet::new()), self.kernel.tensors[access.tensor].dtype);
        let (elements, leads) =
            (places.layout.spread(elements, &frame.layout), self.leads(frame.layout.copies()));
        self.await_copies_of(frame, &Resource::Tensor(access.tensor));
        places.exists.iter_mut().for_each(|exists| *exists = self.code.and(leads, *exists));
        if !places.factors.is_empty() {
            places.factors.push(vec![leads; elements.len()]);
        }
        self.on_both_paths(&places, dtype, |this, vector, guards| {
            for first in (0..elements.len()).step_by(vector) {
                this.store_vector(
                    Space::Global(this.tensors[access.tensor].memory),
                    places.addresses[first],
                    Some(guards[first]),
                    &elements[first..first + vector],
                );
            }
            Vec::new()
        });
    }

    /// Calls `path` with a vector's length and each element's guard: once, or for each side of a branch.
    fn on_both_paths(
        &mut self,
        places: &Places,
        dtype: DType,
        mut path: impl FnMut(&mut Self, usize, &[Reg]) -> Vec<Reg>,
    ) -> Vec<Reg> {
        let (vector, mut is_irregular) = (places.vector, self.code.literal(false));
        let (zero, low_bits) = (self.code.int(0), self.code.size((vector * dtype.bytes() - 1) as u64));
        for first in (0..places.addresses.len()).step_by(vector).filter(|_| vector > 1) {
            let (mut any, mut all) = (places.allowed[first], places.allowed[first]);
            for pair in places.allowed[first..first + vector].windows(2).filter(|pair| pair[0] != pair[1]) {
                (any, all) = (self.code.or(any, pair[1]), self.code.and(all, pair[1]));
            }
            let (any, all) = (
                self.code.and(places.exists[first], any),
                self.code.and(places.exists[first + vector - 1], all),
            );
            let excess = self.code.and(places.addresses[first], low_bits);
            let is_aligned = self.code.compare(CompareOp::Eq, excess, zero);
            let is_whole = self.code.and(all, is_aligned);
            let is_broken = self.code.not(is_whole);
            let is_partial = self.code.and(any, is_broken);
            is_irregular = self.code.or(is_irregular, is_partial);
        }
        let is_open = self.code.as_constant(is_irregular).is_none();
        if is_open && self.target.is_nvidia() {
            is_irregular = self.code.issue(Instruction::AnyLane, &[is_irregular], None, &[DType::Bool])[0];
        }
        self.branch(is_irregular, |this, is_irregular| {
            if is_irregular && is_open {
                this.code.effect(Instruction::Seldom, &[]);
            }
            let guards = this.guards(places);
            path(this, if is_irregular { 1 } else { vector }, &guards)
        })
    }

    /// For each register of the frame.
    pub(super) fn addresses_and_guards(
        &mut self,
        access: &Access,
        frame: &Frame,
        axes: &AxisSet,
    ) -> (Vec<Reg>, Vec<Reg>) {
        let places = self.places(access, frame, axes, &AxisSet::new());
        let guards = self.guards(&places);
        (frame.layout.spread(&places.addresses, &places.layout), frame.layout.spread(&guards, &places.layout))
    }

    /// Conditions that vary along the same registers are joined first. A window then needs one for each row and one for
    /// each column, and a single operation for each element.
    fn guards(&mut self, places: &Places) -> Vec<Reg> {
        let both = |this: &mut Self, left: &[Reg], right: &[Reg]| {
            Vec::from_iter(left.iter().zip(right).map(|(&left, &right)| this.code.and(left, right)))
        };
        let mut alike = BTreeMap::<usize, Vec<Reg>>::new();
        for factor in &places.factors {
            let bits = (0..places.layout.registers.len()).map(|place| 1 << place);
            let varying = bits.filter(|&bit| factor[bit] != factor[0]).sum();
            alike
                .entry(varying)
                .and_modify(|all| *all = both(self, all, factor))
                .or_insert_with(|| factor.clone());
        }
        let joined = alike.into_values().reduce(|all, factor| both(self, &all, &factor));
        joined.unwrap_or_else(|| both(self, &places.exists, &places.allowed))
    }

    /// Along the `sliding` axes, the indices are checked in place of the positions.
    fn places(&mut self, access: &Access, frame: &Frame, axes: &AxisSet, sliding: &AxisSet) -> Places {
        let (kernel, definition) = (self.kernel, &self.kernel.tensors[access.tensor]);
        let is_aligned = self.survey.class.alignment(kernel, access.tensor) >= Alignment::Starts;
        let adjacent =
            axes.iter().filter(|&axis| is_aligned && self.survey.step(access, axis) == Step::Adjacent);
        // In a window two axes are adjacent, and few runs of either start on a vector.
        let is_window = adjacent.clone().count() > 1;
        let longest = if is_window { 1 } else { VECTOR_BYTES / definition.dtype.bytes() as u64 };
        let runs = adjacent.map(|axis| frame.layout.run_in_registers(&bits_of(axis, longest)).to_vec());
        let run = runs.max_by_key(Vec::len).unwrap_or_default();
        let (layout, count) = (frame.layout.led_by(&run), frame.layout.count());

        let mask = access.mask.map(|mask| layout.spread(&self.evaluate(mask, frame), &frame.layout));
        let mut allowed = mask.unwrap_or_else(|| vec![self.code.literal(true); count]);
        let mut factors = vec![allowed.clone()];
        let (tensor, zero) = (self.tensors[access.tensor].clone(), self.code.int(0));
        let (mut moving, mut fixed) = (vec![Vec::new(); count], vec![zero; count]);
        for ((&index, &length), &stride) in access.index.iter().zip(&definition.shape).zip(&tensor.strides) {
            let indices = layout.spread(&self.evaluate(index, frame), &frame.layout);
            let slides = !kernel.axes_of(index).intersection(sliding).is_empty();
            let limit = (slides || !self.survey.is_within(index, length)).then(|| self.first(length));
            let mut checks = Vec::new();
            for (register, index) in indices.into_iter().enumerate() {
                if let Some(limit) = limit {
                    let (above, below) = (
                        self.code.compare(CompareOp::Ge, index, zero),
                        self.code.compare(CompareOp::Lt, index, limit),
                    );
                    let inside = self.code.and(above, below);
                    allowed[register] = self.code.and(allowed[register], inside);
                    checks.push(inside);
                }
                // A register's own part of the address is then a constant, or a number from the host.
                let (variable, addend) = self.code.split_addend(index);
                moving[register].extend(variable.map(|variable| self.code.mul(variable, stride)));
                let step = self.code.mul_int(stride, addend);
                fixed[register] = self.code.add(fixed[register], step);
            }
            factors.extend(limit.map(|_| checks));
        }
        let address = |(mut terms, fixed): (Vec<Reg>, Reg)| {
            terms.sort_by_key(|&term| self.code.depth_of(term));
            terms.into_iter().chain([fixed]).fold(tensor.base, |sum, term| self.code.add(sum, term))
        };
        let addresses = moving.into_iter().zip(fixed).map(address).collect();
        let axes = &axes.difference(sliding);
        let exists = layout.spread(&self.existence(frame, axes), &frame.layout);
        if factors.len() > 1 {
            let along = |axis| layout.spread(&self.existence(frame, &AxisSet::of(axis)), &frame.layout);
            factors.extend(axes.iter().map(along));
        } else {
            factors.clear();
        }
        Places { layout, vector: 1 << run.len(), addresses, exists, allowed, factors }
    }

    /// `count` adjacent elements of the type that stands for `dtype` in memory.
    pub(super) fn load_vector(
        &mut self,
        space: Space,
        address: Reg,
        guard: Option<Reg>,
        dtype: DType,
        count: usize,
    ) -> Vec<Reg> {
        let (address, stored) = (self.address_in(space, address), stored_as(dtype));
        if is_packed(dtype, count) {
            let words = self.code.issue(
                Instruction::Load(space),
                &address,
                guard,
                &vec![DType::U32; count * dtype.bytes() / 4],
            );
            return self.code.unpack(&words, stored);
        }
        self.code.issue(Instruction::Load(space), &address, guard, &vec![stored; count])
    }

    pub(super) fn store_vector(&mut self, space: Space, address: Reg, guard: Option<Reg>, elements: &[Reg]) {
        let (address, dtype) = (self.address_in(space, address), self.code.dtype(elements[0]));
        let stored: Vec<Reg> =
            elements.iter().map(|&element| self.code.cast(element, stored_as(dtype))).collect();
        let words = if is_packed(dtype, elements.len()) { self.code.pack(&stored) } else { stored };
        self.code.issue(Instruction::Store(space), &[&address[..], &words].concat(), guard, &[]);
    }

    fn address_in(&mut self, space: Space, address: Reg) -> [Reg; 2] {
        if space.is_shared() { self.code.shared_address(address) } else { self.code.global_address(address) }
    }
}

fn stored_as(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

/// Whether a vector of narrow elements fills whole words.
fn is_packed(dtype: DType, count: usize) -> bool {
    dtype.bytes() < 4 && count * dtype.bytes() >= 4
}

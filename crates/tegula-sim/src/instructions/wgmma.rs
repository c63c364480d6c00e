//! `wgmma`: a warpgroup's asynchronous products.
//!
//! Each warp computes its own 16 rows, but a group of products is complete for the whole warpgroup at once. So one
//! thread that has waited may tell others that the operands are free.

use std::array::from_fn;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::matrix::{Square, row_of, transposed};
use super::products::{Factor, Left};
use super::{Action, effect};
use crate::FaultKind;
use crate::machine::{
    ALL_LANES, Access, At, Block, CHUNK, Demands, Problem, Region, Register, Registers, SHARED_BASE, Stamp,
    Step, Stream, Wait, vectorised,
};
use crate::ptx::{Decoded, Decoder, Operand, Type};
use crate::tensor_map::swizzle;

/// An operand in shared memory, as a descriptor gives it.
#[derive(Clone, Copy)]
struct Matrix {
    start: u64,
    leading: u64,
    stride: u64,
    /// The bytes in a swizzled row, or 16 for no swizzle.
    span: u64,
    /// Whether M or N is contiguous, and not K.
    transposed: bool,
}

impl Matrix {
    fn new(descriptor: u64, transposed: bool) -> Result<Self, Problem> {
        if descriptor & !0xc000_3fff_3fff_3fff != 0 {
            return Err(Problem::operand(format!(
                "the descriptor {descriptor:#018x} has a base offset or reserved bits"
            )));
        }
        let [start, leading, stride] = [0, 16, 32].map(|place| (descriptor >> place & 0x3fff) << 4);
        Ok(Self { start, leading, stride, span: [16, 128, 64, 32][(descriptor >> 62) as usize], transposed })
    }

    /// The eight 16-byte rows of the square that has the `group`th eight of M or N, and one `half` of K.
    #[inline]
    fn square(&self, group: usize, half: usize) -> [u64; 8] {
        let (group, half) = (group as u64, half as u64);
        let offset = match (self.span, self.transposed) {
            (16, _) => group * self.stride + half * self.leading,
            (_, false) => group * self.stride + half * 16,
            (span, true) => 16 * group / span * self.leading + 16 * group % span + half * self.stride,
        };
        from_fn(|row| swizzle(self.start + offset + row as u64 * self.span, self.span as u32))
    }

    fn record_reads(
        &self,
        groups: Range<usize>,
        shared: &mut Region,
        access: &Access,
    ) -> Result<(), Problem> {
        for group in groups {
            for &address in [self.square(group, 0), self.square(group, 1)].as_flattened() {
                shared.read(address, CHUNK, access, Demands { fenced: true, ..Demands::default() })?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn halves(&self, group: usize, shared: &Region) -> [Square; 2] {
        let mut halves = [Square::default(); 2];
        for (half, square) in halves.iter_mut().enumerate() {
            for (row, address) in square.iter_mut().zip(self.square(group, half)) {
                *row = row_of(&shared.bytes[(address - SHARED_BASE) as usize..][..CHUNK]);
            }
            if self.transposed {
                *square = transposed(square);
            }
        }
        halves
    }
}

/// A decoded `wgmma.mma_async`.
struct Form {
    factor: Factor,
    accumulators: Vec<Register>,
    /// Empty if A is in shared memory.
    fragments: Vec<Register>,
}

/// One warp's part of a product that has been issued.
struct Product {
    form: Arc<Form>,
    group: u32,
    left: Option<Matrix>,
    right: Matrix,
    accumulates: bool,
}

impl Product {
    fn carry_out(&self, warp: usize, registers: &mut Registers, shared: &Region) {
        let Form { factor, ref accumulators, ref fragments } = *self.form;
        let first = warp % 4 * 2;
        vectorised(
            #[inline(always)]
            || {
                let left = match self.left {
                    Some(matrix) => {
                        Left::new(factor, &matrix.halves(first, shared), &matrix.halves(first + 1, shared))
                    }
                    None => Left::in_registers(factor, registers, fragments),
                };
                for (group, four) in accumulators.chunks(4).enumerate() {
                    let mut sums = [[0; 32]; 4];
                    if self.accumulates {
                        sums.iter_mut()
                            .zip(four)
                            .for_each(|(sums, &register)| *sums = registers.read(register));
                    }
                    left.multiply_add(&self.right.halves(group, shared), &mut sums);
                    four.iter()
                        .zip(sums)
                        .for_each(|(&register, sums)| registers.write(register, ALL_LANES, sums));
                }
            },
        );
    }
}

/// How one register has been used.
#[derive(Clone, Copy, Default)]
struct Use {
    /// The last group to accumulate in it, and the last to read it as A.
    accumulated: u32,
    multiplied: u32,
    product_pc: usize,
    /// How many fences came before its last ordinary write.
    written: u32,
    write_pc: Option<usize>,
}

/// A warp's products. Groups are numbered from 1.
#[derive(Default)]
pub(crate) struct Products {
    deferred: VecDeque<Product>,
    committed: u32,
    awaited: u32,
    fences: u32,
    /// The group and instruction of the last product.
    last: (u32, usize),
    /// By slot.
    uses: Vec<Use>,
}

impl Products {
    /// The instruction of a product that has not been waited for.
    pub(crate) fn unfinished(&self) -> Option<usize> {
        (self.last.0 > self.awaited).then_some(self.last.1)
    }

    fn use_of(&mut self, slot: u32) -> &mut Use {
        if self.uses.len() <= slot as usize {
            self.uses.resize(slot as usize + 1, Use::default());
        }
        &mut self.uses[slot as usize]
    }

    /// Checks and records an ordinary instruction's reads and writes of these slots.
    pub(crate) fn touch(&mut self, slots: &[(u32, bool)], pc: usize) -> Result<(), Problem> {
        let (awaited, fences) = (self.awaited, self.fences);
        for &(slot, writes) in slots {
            let used = self.use_of(slot);
            if used.accumulated > awaited || (writes && used.multiplied > awaited) {
                return Err(in_use(used));
            } else if writes {
                (used.written, used.write_pc) = (fences, Some(pc));
            }
        }
        Ok(())
    }

    fn reserve(&mut self, form: &Form, pc: usize) -> Result<(), Problem> {
        let (awaited, fences, group) = (self.awaited, self.fences, self.committed + 1);
        for (registers, accumulates) in [(&form.accumulators, true), (&form.fragments, false)] {
            for register in registers {
                let used = self.use_of(register.slot);
                if (if accumulates { used.multiplied } else { used.accumulated }) > awaited {
                    return Err(in_use(used));
                } else if used.written == fences {
                    let message = "no `wgmma.fence` lies between this and the last write to its registers";
                    return Err(
                        Problem::new(FaultKind::MissingFence, message).see(used.write_pc.unwrap_or(pc))
                    );
                }
                *(if accumulates { &mut used.accumulated } else { &mut used.multiplied }) = group;
                used.product_pc = pc;
            }
        }
        self.last = (group, pc);
        Ok(())
    }
}

fn in_use(used: &Use) -> Problem {
    Problem::new(FaultKind::RegisterInUse, "a register belongs to a wgmma that has not been waited for")
        .see(used.product_pc)
}

impl Block<'_> {
    /// The warps of the warpgroup that runs an instruction.
    pub(super) fn whole_warpgroup(&self, at: At) -> Result<Range<usize>, Problem> {
        at.whole_warp()?;
        let first = at.warp / 4 * 4;
        if first + 4 > self.warps.len() {
            return Err(Problem::new(
                FaultKind::Divergence,
                "the warp's warpgroup has fewer than four warps",
            ));
        }
        Ok(first..first + 4)
    }

    fn carry_out_products(&mut self, warp: usize, last_group: u32) {
        let state = &mut self.warps[warp];
        while let Some(product) = state.products.deferred.pop_front_if(|product| product.group <= last_group)
        {
            product.carry_out(warp, &mut state.registers, &self.shared);
        }
    }

    fn await_products(&mut self, at: At, spared: u32) -> Result<Step, Problem> {
        let warps = self.whole_warpgroup(at)?;
        let group = self.warps[at.warp].products.committed.saturating_sub(spared);
        if self.warps[warps.clone()].iter().any(|warp| warp.products.committed < group) {
            return Ok(Step::Blocked(Wait::Warpgroup));
        }
        warps.for_each(|warp| self.carry_out_products(warp, group));
        let products = &mut self.warps[at.warp].products;
        products.awaited = products.awaited.max(group);
        let agent = self.order.agent(Stream::Products { warpgroup: at.warp / 4 });
        self.order.warps[at.warp].done.raise(agent, self.order.block_start + group);
        Ok(Step::Next)
    }
}

pub(super) fn wgmma(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.needs_sm_90a()?;
    decoder.sync_aligned()?;
    let counting = |count: fn(&mut Products)| {
        effect(move |block, at| {
            block.whole_warpgroup(at)?;
            count(&mut block.warps[at.warp].products);
            Ok(Step::Next)
        })
    };
    match decoder.one_of(&["mma_async", "fence", "commit_group", "wait_group"])? {
        "mma_async" => multiply(decoder),
        "fence" => Ok(counting(|products| products.fences += 1)),
        "commit_group" => Ok(counting(|products| products.committed += 1)),
        _ => {
            let spared = decoder.immediate()? as u32;
            Ok(effect(move |block, at| block.await_products(at, spared)))
        }
    }
}

fn multiply(decoder: &mut Decoder) -> Decoded<Action> {
    let factor = Factor::decode(decoder)?;
    let depth = format!("k{}", factor.depth());
    let columns =
        decoder.modifier(|name| name.strip_prefix("m64n")?.strip_suffix(&depth)?.parse::<usize>().ok());
    let columns =
        columns.filter(|columns| (8..=256).contains(columns) && columns % 8 == 0).ok_or("unknown shape")?;
    let accumulators = decoder.destinations(columns / 2, Type::B32)?;
    let (fragments, left) = match decoder.peek() {
        Some(Operand::Vector(_)) => (decoder.sources(4, Type::B32)?, None),
        _ => (Vec::new(), Some(decoder.source(Type::B64)?)),
    };
    let (right, accumulates) = (decoder.source(Type::B64)?, decoder.predicate()?);
    if !factor.is_integer() && [decoder.immediate()?, decoder.immediate()?] != [1, 1] {
        return Err("negated operands are not simulated".into());
    }
    let may_transpose = factor.depth() == 16;
    let left_transposed = may_transpose && left.is_some() && decoder.immediate()? != 0;
    let right_transposed = may_transpose && decoder.immediate()? != 0;
    decoder.asynchronous = [&accumulators[..], &fragments].concat();
    let form = Arc::new(Form { factor, accumulators, fragments });
    Ok(effect(move |block, at| {
        block.whole_warpgroup(at)?;
        let left = left.map(|left| Matrix::new(block.uniform(at, left)?, left_transposed)).transpose()?;
        let right = Matrix::new(block.uniform(at, right)?, right_transposed)?;
        let accumulates = (block.uniform(at, accumulates.register)? != 0) != accumulates.negated;
        let products = &mut block.warps[at.warp].products;
        products.reserve(&form, at.pc)?;
        let group = products.committed + 1;
        let agent = block.order.agent(Stream::Products { warpgroup: at.warp / 4 });
        let access =
            Access::by_warp(&block.order, at.warp, Stamp::new(agent, block.order.block_start + group, at.pc));
        if let Some(left) = left {
            let first = at.warp % 4 * 2;
            left.record_reads(first..first + 2, &mut block.shared, &access)?;
        }
        right.record_reads(0..columns / 8, &mut block.shared, &access)?;
        products.deferred.push_back(Product { form: form.clone(), group, left, right, accumulates });
        if block.completes_at_once() {
            block.carry_out_products(at.warp, group);
        }
        Ok(Step::Next)
    }))
}

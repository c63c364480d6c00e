//! `cp.async`: a thread's copies of a few bytes from global to shared memory.

use super::memory::skip_hints;
use super::{Action, effect};
use crate::machine::{
    Access, At, Block, Demands, Global, Problem, Region, SHARED_BASE, Stamp, Step, check_alignment, each,
};
use crate::ptx::{Decoded, Decoder, Type};

struct Transfer {
    lane: usize,
    pc: usize,
    /// How many groups the lane had committed before.
    group: u32,
    target: u64,
    length: usize,
    source: u64,
    /// The rest is filled with zeros.
    source_length: usize,
    moved: bool,
}

impl Transfer {
    fn move_bytes(&self, global: &mut Global, shared: &mut Region) -> Result<(), Problem> {
        let (copied, zeros) = shared.slice(self.target, self.length)?.split_at_mut(self.source_length);
        zeros.fill(0);
        if !copied.is_empty() {
            copied.copy_from_slice(global.near(self.source)?.slice(self.source, self.source_length)?);
        }
        Ok(())
    }
}

/// The copies that a warp has not yet waited for.
#[derive(Default)]
pub(crate) struct Copies {
    pending: Vec<Transfer>,
    committed: [u32; 32],
}

impl Copies {
    /// The instruction of one of them.
    pub(crate) fn unfinished(&self) -> Option<usize> {
        self.pending.first().map(|copy| copy.pc)
    }
}

pub(super) fn copy(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.require(&["async"])?;
    match decoder.one_of(&["ca", "cg", "commit_group", "wait_group", "wait_all"])? {
        "commit_group" => Ok(effect(|block, at| Ok(commit(block, at)))),
        "wait_group" => {
            let spared = decoder.immediate()? as u32;
            Ok(effect(move |block, at| wait(block, at, spared)))
        }
        "wait_all" => Ok(effect(|block, at| {
            commit(block, at);
            wait(block, at, 0)
        })),
        cache => issue(cache == "ca", decoder),
    }
}

fn issue(may_be_narrow: bool, decoder: &mut Decoder) -> Decoded<Action> {
    decoder.one_of(&["shared", "shared::cta"])?;
    decoder.require(&["global"])?;
    if skip_hints(decoder) {
        return Err("cache policies are not simulated".into());
    }
    let (target, source) = (decoder.address()?, decoder.address()?);
    let length = match decoder.immediate()? {
        length @ (4 | 8) if may_be_narrow => length as usize,
        16 => 16,
        _ => return Err("`.ca` copies 4, 8 or 16 bytes, and `.cg` copies 16".into()),
    };
    let source_length = decoder.optional_source(Type::B32)?;
    Ok(effect(move |block, at| {
        let moved = block.completes_at_once();
        let warp = &mut block.warps[at.warp];
        at.each_lane(|lane| {
            let (target, source) =
                (warp.registers.address(target, lane), warp.registers.address(source, lane));
            let source_length =
                source_length.map_or(length, |given| warp.registers.get(given, lane) as usize);
            if source_length > length {
                return Err(Problem::operand(format!(
                    "a copy of {length} bytes cannot read {source_length}"
                )));
            }
            let access = Access::by_thread(&block.order, at.thread(lane), at.pc);
            if source_length > 0 {
                check_alignment(source, length)?;
                block.global.near(source)?.read(source, source_length, &access, Demands::default())?;
            }
            check_alignment(target, length)?;
            block.shared.claim(target, length, &access.through(at.thread(lane), Stamp::PENDING))?;
            let group = warp.copies.committed[lane];
            let copy = Transfer { lane, pc: at.pc, group, target, length, source, source_length, moved };
            if moved {
                copy.move_bytes(block.global, &mut block.shared)?;
            }
            warp.copies.pending.push(copy);
            Ok(())
        })
    }))
}

fn commit(block: &mut Block, at: At) -> Step {
    each(at.lanes).for_each(|lane| block.warps[at.warp].copies.committed[lane] += 1);
    Step::Next
}

/// A finished copy counts as a store that its thread makes now.
fn wait(block: &mut Block, at: At, spared: u32) -> Result<Step, Problem> {
    let Copies { pending, committed } = &mut block.warps[at.warp].copies;
    let is_due =
        |copy: &mut Transfer| at.lanes >> copy.lane & 1 == 1 && committed[copy.lane] - copy.group > spared;
    for copy in pending.extract_if(.., is_due) {
        if !copy.moved {
            copy.move_bytes(block.global, &mut block.shared)?;
        }
        let stamp = Stamp::new(at.thread(copy.lane), block.order.now, copy.pc);
        block.shared.shadow.complete((copy.target - SHARED_BASE) as usize, copy.length, stamp);
    }
    Ok(Step::Next)
}

//! A block's sixteen barriers, its fences and its pool of registers.

use std::fmt;

use super::{Action, effect, nothing};
use crate::machine::{At, Block, Knowledge, Problem, Step, Wait, each};
use crate::ptx::{Decoded, Decoder, Type};

/// Its sets have a bit for each warp.
#[derive(Default)]
pub(crate) struct Barrier {
    /// In threads. With none, every warp that has not exited.
    expected: Option<u64>,
    arrived: u32,
    waiting: u32,
    knowledge: Knowledge,
}

impl fmt::Display for Barrier {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let expected = self.expected.map_or("all".to_owned(), |count| count.to_string());
        let arrived: Vec<_> = each(self.arrived).collect();
        write!(formatter, "which expects {expected} threads and has warps {arrived:?}")
    }
}

pub(super) fn barrier(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.flag("cta");
    decoder.aligned = true;
    let waits = decoder.one_of(&["sync", "arrive"])? == "sync";
    let id = decoder.source(Type::B32)?;
    let count = if waits { decoder.optional_source(Type::B32)? } else { Some(decoder.source(Type::B32)?) };
    Ok(effect(move |block, at| {
        if block.warps[at.warp].barrier.is_none() {
            let count = count.map(|count| block.uniform(at, count)).transpose()?;
            block.arrive(at, block.uniform(at, id)? as usize, count, waits)?;
        }
        let Some(id) = block.warps[at.warp].barrier else { return Ok(Step::Next) };
        // The warps that were missing may have exited since.
        block.open_if_complete(id);
        if block.barriers[id].waiting >> at.warp & 1 == 1 {
            return Ok(Step::Blocked(Wait::Barrier(id)));
        }
        block.warps[at.warp].barrier = None;
        Ok(Step::Next)
    }))
}

impl Block<'_> {
    fn arrive(&mut self, at: At, id: usize, count: Option<u64>, waits: bool) -> Result<(), Problem> {
        let all = 32 * self.warps.len() as u64;
        let barrier =
            self.barriers.get_mut(id).ok_or_else(|| Problem::operand(format!("there is no barrier {id}")))?;
        if let Some(count) = count.filter(|&count| count == 0 || count % 32 != 0) {
            return Err(Problem::operand(format!("a barrier cannot wait for {count} threads")));
        } else if barrier.arrived != 0 && barrier.expected.unwrap_or(all) != count.unwrap_or(all) {
            return Err(Problem::operand(format!(
                "another count of threads is given to barrier {id}, {barrier}"
            )));
        } else if barrier.arrived >> at.warp & 1 == 1 {
            return Err(Problem::operand(format!(
                "the warp arrives a second time at barrier {id}, {barrier}"
            )));
        }
        barrier.expected = count;
        barrier.arrived |= 1 << at.warp;
        barrier.waiting |= u32::from(waits) << at.warp;
        self.warps[at.warp].barrier = waits.then_some(id);
        self.order.release(at.warp, at.lanes, &mut barrier.knowledge);
        self.open_if_complete(id);
        Ok(())
    }

    fn open_if_complete(&mut self, id: usize) {
        let barrier = &mut self.barriers[id];
        let complete = match barrier.expected {
            Some(count) => u64::from(32 * barrier.arrived.count_ones()) == count,
            None => (0..)
                .zip(&self.warps)
                .all(|(index, warp)| warp.living == 0 || barrier.arrived >> index & 1 == 1),
        };
        if complete {
            let Barrier { waiting, knowledge, .. } = std::mem::take(barrier);
            each(waiting).for_each(|warp| self.order.warps[warp].learn(&knowledge));
        }
    }
}

pub(super) fn fence(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.needs_sm_90()?;
    if decoder.flag("mbarrier_init") {
        return decoder.require(&["release", "cluster"]).map(|()| nothing());
    }
    decoder.require(&["proxy", "async"])?;
    if decoder.choice(&["global", "shared::cta", "shared::cluster"]) == Some("global") {
        return Ok(nothing());
    }
    Ok(effect(|block, at| {
        block.order.fence_proxy(at.warp, at.lanes);
        Ok(Step::Next)
    }))
}

pub(super) fn set_register_limit(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.needs_sm_90a()?;
    decoder.sync_aligned()?;
    decoder.require(&["u32"])?;
    let raises = decoder.one_of(&["inc", "dec"])? == "inc";
    let limit = match decoder.immediate()? {
        limit @ 24..=256 if limit % 8 == 0 => limit as u32,
        _ => return Err("the count must be a multiple of 8 from 24 to 256".into()),
    };
    Ok(effect(move |block, at| {
        block.whole_warpgroup(at)?;
        let unknown = || Problem::operand("`setmaxnreg` needs `.maxnreg`, `.maxntid` or `.reqntid`");
        let held =
            block.warps[at.warp].register_limit.or(block.entry.registers_at_launch()).ok_or_else(unknown)?;
        if limit != held && raises != (limit > held) {
            return Err(Problem::operand(format!("each thread has {held} registers here")));
        }
        let Some(spare) = (block.spare_registers + held).checked_sub(limit) else {
            return Ok(Step::Blocked(Wait::Registers(limit - held)));
        };
        block.spare_registers = spare;
        block.warps[at.warp].register_limit = Some(limit);
        Ok(Step::Next)
    }))
}

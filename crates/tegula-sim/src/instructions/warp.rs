//! Instructions among the lanes of a warp.

use std::array::from_fn;

use super::{Action, effect};
use crate::FaultKind;
use crate::machine::{At, Block, Lanes, POISON, Problem, Step, Wait};
use crate::ptx::{Decoded, Decoder, Type};

/// Takes the member mask, and runs `work` once for each group of lanes that it names, when they are all here.
fn among_members(
    decoder: &mut Decoder,
    work: impl Fn(&mut Block, At) + Send + Sync + 'static,
) -> Decoded<Action> {
    decoder.require(&["sync"])?;
    let members = decoder.source(Type::B32)?;
    Ok(effect(move |block, at| {
        let masks = *block.warps[at.warp].registers.low(members);
        let mut remaining = at.lanes;
        while remaining != 0 {
            let lane = remaining.trailing_zeros() as usize;
            if masks[lane] >> lane & 1 == 0 {
                return Err(
                    Problem::new(FaultKind::Divergence, "a lane is not in its own member mask").in_lane(lane)
                );
            }
            if !block.converged(at, masks[lane])? {
                return Ok(Step::Blocked(Wait::Lanes));
            }
            remaining &= !masks[lane];
        }
        remaining = at.lanes;
        while remaining != 0 {
            let lanes = remaining & masks[remaining.trailing_zeros() as usize];
            work(block, At { lanes, ..at });
            remaining &= !lanes;
        }
        Ok(Step::Next)
    }))
}

pub(super) fn sync(decoder: &mut Decoder) -> Decoded<Action> {
    among_members(decoder, |block, at| block.order.sync_warp(at.warp, at.lanes))
}

pub(super) fn shuffle(decoder: &mut Decoder) -> Decoded<Action> {
    let mode = decoder.one_of(&["up", "down", "bfly", "idx"])?;
    let (up, down, butterfly) = (mode == "up", mode == "down", mode == "bfly");
    decoder.require(&["b32"])?;
    let (destination, in_range) = decoder.destination_pair(Type::B32)?;
    let sources = [decoder.source(Type::B32)?, decoder.source(Type::B32)?, decoder.source(Type::B32)?];
    among_members(decoder, move |block, at| {
        let registers = &mut block.warps[at.warp].registers;
        let [values, amounts, limits] = sources.map(|source| registers.low(source));
        let mut valid: Lanes = 0;
        let results = from_fn(|lane| {
            let (own, amount) = (lane as i32, amounts[lane] as i32 & 31);
            let segment = (limits[lane] >> 8) as i32 & 31;
            let limit = own & segment | limits[lane] as i32 & 31 & !segment;
            let other = match (up, down, butterfly) {
                (true, ..) => own - amount,
                (_, true, _) => own + amount,
                (.., true) => own ^ amount,
                _ => own & segment | amount & !segment,
            };
            let inside = if up { other >= limit } else { other <= limit };
            valid |= Lanes::from(inside) << lane;
            let source = if inside { other as usize } else { lane };
            if at.lanes >> source & 1 == 1 { values[source] } else { POISON as u32 }
        });
        registers.write(destination, at.lanes, results);
        if let Some(in_range) = in_range {
            registers.set_predicate(in_range, at.lanes, valid);
        }
    })
}

pub(super) fn vote(decoder: &mut Decoder) -> Decoded<Action> {
    let (ty, outcome): (_, fn(Lanes, Lanes) -> u32) =
        match decoder.one_of(&["all", "any", "uni", "ballot"])? {
            "all" => (Type::Pred, |ayes, voters| u32::from(ayes == voters).wrapping_neg()),
            "any" => (Type::Pred, |ayes, _| u32::from(ayes != 0).wrapping_neg()),
            "uni" => (Type::Pred, |ayes, voters| u32::from(ayes == 0 || ayes == voters).wrapping_neg()),
            _ => (Type::B32, |ayes, _| ayes),
        };
    decoder.require(&[if ty == Type::Pred { "pred" } else { "b32" }])?;
    let (destination, opinion) = (decoder.destination(ty)?, decoder.predicate()?);
    among_members(decoder, move |block, at| {
        let registers = &mut block.warps[at.warp].registers;
        registers.write(destination, at.lanes, [outcome(registers.test(opinion) & at.lanes, at.lanes); 32]);
    })
}

pub(super) fn elect(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.needs_sm_90()?;
    let (leader, Some(is_leader)) = decoder.destination_pair(Type::B32)? else {
        return Err("expected `lane|predicate`".into());
    };
    among_members(decoder, move |block, at| {
        let (registers, lane) = (&mut block.warps[at.warp].registers, at.lanes.trailing_zeros());
        registers.write(leader, at.lanes, [lane; 32]);
        registers.set_predicate(is_leader, at.lanes, 1 << lane);
    })
}

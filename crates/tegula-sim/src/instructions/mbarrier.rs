//! Phased barriers in shared memory.

use std::fmt;

use super::{Action, effect};
use crate::FaultKind;
use crate::machine::{
    Access, Address, Agent, At, Block, Conflict, Knowledge, Lanes, POISON, Problem, Stamp, Step, Stream,
    Wait, check_alignment, each,
};
use crate::ptx::{Decoded, Decoder, Type};

const MOST: i64 = (1 << 20) - 1;

#[derive(Default)]
pub(crate) struct Mbarrier {
    expected: i64,
    pending: i64,
    pending_bytes: i64,
    /// How many phases are complete.
    phase: u64,
    initialised: Stamp,
    pub agent: Agent,
    /// What arrivals have brought so far, and what they had when the last phase completed.
    gathered: Knowledge,
    released: Knowledge,
    /// A load that no wait has yet seen complete, and its phase.
    pub unawaited_load: Option<At>,
    load_phase: u64,
}

impl Mbarrier {
    fn advance_if_complete(&mut self) {
        if self.pending == 0 && self.pending_bytes == 0 {
            self.phase += 1;
            self.pending = self.expected;
            self.released.learn(&self.gathered);
        }
    }

    /// Counts the bytes of a load that was issued `at` and completes at `time`.
    pub(super) fn receive(&mut self, bytes: usize, at: At, time: u32) {
        self.gathered.done.raise(self.agent, time);
        self.pending_bytes -= bytes as i64;
        (self.unawaited_load, self.load_phase) = (Some(at), self.phase);
        self.advance_if_complete();
    }
}

impl fmt::Display for Mbarrier {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { phase, pending, expected, pending_bytes, .. } = self;
        write!(
            formatter,
            "whose phase {phase} lacks {pending} of {expected} arrivals and {pending_bytes} bytes"
        )
    }
}

impl Block<'_> {
    /// Checks that `lane` may use the mbarrier at `address`.
    pub(super) fn check_mbarrier(&mut self, at: At, lane: usize, address: u64) -> Result<(), Problem> {
        let offset = self.shared.offset(address, 8)?;
        let missing =
            || Problem::new(FaultKind::NeverWritten, "no mbarrier has been initialised here").at(address);
        let initialised = self.mbarriers.get(&address).ok_or_else(missing)?.initialised;
        let write = self.shared.shadow.last_write(offset, 8);
        if write != initialised {
            Err(Problem::operand("the mbarrier has been overwritten").at(address).see(write.pc()))
        } else if !Access::by_thread(&self.order, at.thread(lane), at.pc).follows(write) {
            Err(Problem::conflict(Conflict::ReadAfterWrite(write), address))
        } else {
            Ok(())
        }
    }

    /// The mbarriers that the lanes name, each with its lanes.
    fn named_mbarriers(&mut self, at: At, address: Address) -> Result<Vec<(u64, Lanes)>, Problem> {
        let mut named: Vec<(u64, Lanes)> = Vec::new();
        for lane in each(at.lanes) {
            let address = self.warps[at.warp].registers.address(address, lane);
            if let Some((_, lanes)) = named.iter_mut().find(|(known, _)| *known == address) {
                *lanes |= 1 << lane;
            } else {
                self.check_mbarrier(at, lane, address).map_err(|problem| problem.in_lane(lane))?;
                named.push((address, 1 << lane));
            }
        }
        Ok(named)
    }
}

pub(super) fn mbarrier(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.one_of(&["shared", "shared::cta"])?;
    decoder.require(&["b64"])?;
    decoder.flag("cta");
    match decoder.one_of(&["init", "arrive", "expect_tx", "try_wait", "test_wait"])? {
        "init" => initialise(decoder),
        "arrive" => arrive(true, decoder),
        "expect_tx" => arrive(false, decoder),
        name => wait(name == "try_wait", decoder),
    }
}

fn initialise(decoder: &mut Decoder) -> Decoded<Action> {
    let (address, count) = (decoder.address()?, decoder.source(Type::B32)?);
    Ok(effect(move |block, at| {
        let registers = &block.warps[at.warp].registers;
        at.each_lane(|lane| {
            let (address, expected) = (registers.address(address, lane), registers.get(count, lane) as i64);
            if !(1..=MOST).contains(&expected) {
                return Err(Problem::operand(format!("an mbarrier cannot expect {expected} arrivals")));
            }
            check_alignment(address, 8)?;
            let agent = block.order.agent(Stream::Loads { barrier: address });
            let access = Access::by_thread(&block.order, at.thread(lane), at.pc);
            block.shared.claim(address, 8, &access)?;
            let barrier = Mbarrier {
                expected,
                pending: expected,
                initialised: access.stamp,
                agent,
                ..Mbarrier::default()
            };
            block.mbarriers.insert(address, barrier);
            Ok(())
        })
    }))
}

fn arrive(arrives: bool, decoder: &mut Decoder) -> Decoded<Action> {
    decoder.flag(if arrives { "release" } else { "relaxed" });
    let state = arrives.then(|| decoder.destination(Type::B64)).transpose()?;
    let address = decoder.address()?;
    let (zero, one) = (decoder.constant(0, Type::B32), decoder.constant(1, Type::B32));
    let (count, bytes) = if !arrives || decoder.flag("expect_tx") {
        decoder.needs_sm_90()?;
        (if arrives { one } else { zero }, decoder.source(Type::B32)?)
    } else {
        (decoder.optional_source(Type::B32)?.unwrap_or(one), zero)
    };
    Ok(effect(move |block, at| {
        for (address, lanes) in block.named_mbarriers(at, address)? {
            let registers = &block.warps[at.warp].registers;
            let [count, bytes] =
                [count, bytes].map(|of| each(lanes).map(|lane| registers.get(of, lane) as i64).sum::<i64>());
            let barrier = block.mbarriers.get_mut(&address).expect("it has been checked");
            if count > barrier.pending || barrier.pending_bytes + bytes > MOST {
                let message =
                    format!("{count} arrivals and {bytes} bytes are too many for the mbarrier, {barrier}");
                return Err(Problem::operand(message).at(address));
            }
            if arrives {
                block.order.release(at.warp, lanes, &mut barrier.gathered);
            }
            barrier.pending -= count;
            barrier.pending_bytes += bytes;
            barrier.advance_if_complete();
        }
        if let Some(state) = state {
            block.warps[at.warp].registers.write(state, at.lanes, [POISON; 32]);
        }
        Ok(Step::Next)
    }))
}

/// The wait never times out: it blocks until it can say yes.
fn wait(needs_sm_90: bool, decoder: &mut Decoder) -> Decoded<Action> {
    if needs_sm_90 {
        decoder.needs_sm_90()?;
    }
    decoder.require(&["parity"])?;
    decoder.flag("acquire");
    let (complete, address, parity) =
        (decoder.destination(Type::Pred)?, decoder.address()?, decoder.source(Type::B32)?);
    decoder.optional_source(Type::B32)?;
    Ok(effect(move |block, at| {
        let named = block.named_mbarriers(at, address)?;
        for &(address, lanes) in &named {
            let parity = block.uniform(At { lanes, ..at }, parity)?;
            if parity > 1 {
                return Err(Problem::operand(format!("a parity is 0 or 1, not {parity}")));
            } else if block.mbarriers[&address].phase % 2 == parity {
                return Ok(Step::Blocked(Wait::Phase(address)));
            }
        }
        for (address, _) in named {
            let barrier = block.mbarriers.get_mut(&address).expect("it has been checked");
            block.order.warps[at.warp].learn(&barrier.released);
            if barrier.load_phase < barrier.phase {
                barrier.unawaited_load = None;
            }
        }
        block.warps[at.warp].registers.write(complete, at.lanes, [true; 32]);
        Ok(Step::Next)
    }))
}

//! Turns what an instruction found wrong into a report for people.

use super::order::{Stamp, Stream};
use super::shadow::Conflict;
use super::{Block, SHARED_BASE, Wait};
use crate::fault::quote;
use crate::{Fault, FaultKind};

enum Cause {
    Plain(FaultKind, String),
    Conflict(Conflict),
}

struct Details {
    cause: Cause,
    address: Option<u64>,
    lane: Option<usize>,
    other_pc: Option<usize>,
}

/// A fault that does not yet know its instruction, warp and block.
pub(crate) struct Problem(Box<Details>);

impl Problem {
    #[cold]
    pub(crate) fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            cause: Cause::Plain(kind, message.into()),
            address: None,
            lane: None,
            other_pc: None,
        }))
    }

    pub(crate) fn operand(message: impl Into<String>) -> Self {
        Self::new(FaultKind::InvalidOperand, message)
    }

    #[cold]
    pub(crate) fn conflict(conflict: Conflict, address: u64) -> Self {
        Self(Box::new(Details {
            cause: Cause::Conflict(conflict),
            address: Some(address),
            lane: None,
            other_pc: None,
        }))
    }

    pub(crate) fn at(mut self, address: u64) -> Self {
        self.0.address = Some(address);
        self
    }

    pub(crate) fn in_lane(mut self, lane: usize) -> Self {
        self.0.lane = Some(lane);
        self
    }

    /// Names another instruction that has a part in it.
    pub(crate) fn see(mut self, pc: usize) -> Self {
        self.0.other_pc = Some(pc);
        self
    }

    /// For a problem that the host caused.
    pub(crate) fn outside_launch(self) -> Fault {
        match self.0.cause {
            Cause::Plain(kind, message) => Fault::new(kind, message),
            Cause::Conflict(conflict) => Fault::new(FaultKind::Race, format!("{conflict:?}")),
        }
    }
}

impl Block<'_> {
    fn quote(&self, pc: usize) -> String {
        quote(&self.entry.source, self.entry.code[pc].line)
    }

    pub(crate) fn report(&self, problem: Problem, warp: usize, pc: usize) -> Fault {
        let Details { cause, address, lane, other_pc } = *problem.0;
        let (kind, message, other) = match cause {
            Cause::Plain(kind, message) => (kind, message, None),
            Cause::Conflict(conflict) => {
                let (kind, message, other) = self.explain(conflict);
                (kind, message.to_owned(), other)
            }
        };
        let who = match lane {
            Some(lane) => format!("thread {} (warp {warp}, lane {lane})", 32 * warp + lane),
            None => format!("warp {warp}"),
        };
        let mut fault = Fault::at_line(kind, &message, &self.entry.source, self.entry.code[pc].line)
            .note(format!("in `{}`, block {}, {who}", self.entry.name, self.index));
        if let Some(address) = address {
            fault = fault.note(format!("address {}", describe_address(address)));
        }
        if let Some(other) = other {
            fault = fault.note(format!(
                "the other access: {}, at {}",
                self.author(other),
                self.quote(other.pc())
            ));
        }
        if let Some(pc) = other_pc {
            fault = fault.note(format!("see {}", self.quote(pc)));
        }
        fault
    }

    fn explain(&self, conflict: Conflict) -> (FaultKind, &'static str, Option<Stamp>) {
        let stream = |stamp: Stamp| self.order.stream(stamp.agent());
        let is_copy = |write: Stamp| {
            write.time == Stamp::PENDING || matches!(stream(write), Some(Stream::Loads { .. }))
        };
        let (kind, message, other) = match conflict {
            Conflict::NeverWritten => {
                return (FaultKind::NeverWritten, "a read of shared memory that nothing has written", None);
            }
            Conflict::ReadAfterWrite(write) if is_copy(write) => {
                (FaultKind::ReadBeforeArrival, "a read of a copy that is not known to have arrived", write)
            }
            Conflict::WriteAfterRead(read) if stream(read).is_some() => {
                (FaultKind::OverwriteInUse, "a write to memory that unfinished work may still read", read)
            }
            Conflict::ReadAfterWrite(write) => {
                (FaultKind::Race, "a read that is not ordered with a write", write)
            }
            Conflict::WriteAfterWrite(write) => {
                (FaultKind::Race, "a write that is not ordered with a write", write)
            }
            Conflict::WriteAfterRead(read) => {
                (FaultKind::Race, "a write that is not ordered with a read", read)
            }
            Conflict::NotReadOnly(write) => {
                (FaultKind::Race, "an `.nc` load of what this launch wrote", write)
            }
            Conflict::Unfenced(write) => {
                (FaultKind::MissingFence, "no `fence.proxy.async` lies between a store and this read", write)
            }
        };
        (kind, message, Some(other))
    }

    fn author(&self, stamp: Stamp) -> String {
        let started = self.starts.partition_point(|&(start, _)| start <= stamp.time);
        let block = self.starts[started - 1].1;
        match self.order.stream(stamp.agent()) {
            None => format!("block {block}, thread {}", stamp.agent()),
            Some(Stream::Products { warpgroup }) => format!("a wgmma of warpgroup {warpgroup}"),
            Some(Stream::Loads { barrier }) => {
                format!("block {block}, a tensor load on the mbarrier at {}", describe_address(barrier))
            }
            Some(Stream::StoreReads { thread } | Stream::StoreWrites { thread }) => {
                format!("block {block}, a tensor store of thread {thread}")
            }
        }
    }

    /// Says who waits for what.
    pub(super) fn deadlock(&self) -> Fault {
        let message = format!("no warp of block {} of `{}` can go on", self.index, self.entry.name);
        let mut fault = Fault::new(FaultKind::Deadlock, message);
        for (index, warp) in self.warps.iter().enumerate() {
            if warp.paths.is_empty() {
                fault = fault.note(format!("warp {index} has exited"));
            }
            for path in &warp.paths {
                let Some(wait) = path.wait else { continue };
                let (what, place) = (self.describe_wait(wait), self.quote(path.pc));
                fault.line.get_or_insert(self.entry.code[path.pc].line);
                fault = fault.note(format!(
                    "warp {index}, lanes {:#010x}, waits for {what}\n    at {place}",
                    path.lanes
                ));
            }
        }
        fault
    }

    fn describe_wait(&self, wait: Wait) -> String {
        match wait {
            Wait::Lanes => "its other lanes".to_owned(),
            Wait::Warpgroup => "the other warps of its warpgroup to commit their wgmma".to_owned(),
            Wait::Barrier(id) => format!("barrier {id}, {}", self.barriers[id]),
            Wait::Phase(address) => {
                format!("the mbarrier at {}, {}", describe_address(address), self.mbarriers[&address])
            }
            Wait::Registers(more) => {
                format!("{} more registers, of which the pool has {}", 32 * more, 32 * self.spare_registers)
            }
        }
    }
}

fn describe_address(address: u64) -> String {
    match address.checked_sub(SHARED_BASE) {
        Some(offset) if offset < 1 << 20 => format!("{address:#x} (shared + {offset})"),
        _ => format!("{address:#x}"),
    }
}

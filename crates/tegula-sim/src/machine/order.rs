//! Happens-before within a block, by vector clocks.
//!
//! Every access is stamped with its *agent* and the time. An agent is a thread, or a stream of asynchronous
//! work. Each warp knows, for each agent, the time up to which its accesses are over:
//!
//! ```text
//! thread 0 stores at time 5        stamp (0, 5)
//! thread 0 arrives at a barrier    the barrier learns {0: 5}, and the time becomes 6
//! warp 1 passes the barrier        warp 1 learns {0: 5}
//! thread 32 loads                  5 ≤ 5, so the store came first
//! ```
//!
//! Lanes release one by one, and a warp acquires as a whole. Time runs on from block to block, so a stamp from
//! before the block's start belongs to another block.

use super::{Lanes, each};

pub(crate) type Agent = usize;

/// What a [`Stamp`] has room for.
pub(crate) const MOST_INSTRUCTIONS: usize = 1 << 20;
const MOST_AGENTS: usize = 1 << 12;

/// Threads are the first agents.
const MOST_THREADS: usize = 1024;

/// An agent that is not a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    /// The reads of a warpgroup's `wgmma`. Its time counts committed groups.
    Products {
        warpgroup: usize,
    },
    /// The tensor loads that complete on one mbarrier.
    Loads {
        barrier: u64,
    },
    StoreReads {
        thread: usize,
    },
    StoreWrites {
        thread: usize,
    },
}

/// Who made an access, when, and by which instruction. The default stands for no access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub time: u32,
    agent_and_pc: u32,
}

impl Stamp {
    /// The time of a copy that is under way. Nothing comes after it.
    pub(crate) const PENDING: u32 = u32::MAX;

    #[inline]
    pub(crate) fn new(agent: Agent, time: u32, pc: usize) -> Self {
        Self { time, agent_and_pc: (pc * MOST_AGENTS + agent) as u32 }
    }

    #[inline]
    pub(crate) fn agent(self) -> Agent {
        self.agent_and_pc as usize % MOST_AGENTS
    }

    pub(crate) fn pc(self) -> usize {
        self.agent_and_pc as usize / MOST_AGENTS
    }

    #[inline]
    pub(crate) fn exists(self) -> bool {
        self.time != 0
    }
}

#[derive(Default)]
pub(crate) struct Clock(Vec<u32>);

impl Clock {
    #[inline]
    pub(crate) fn covers(&self, stamp: Stamp) -> bool {
        self.0.get(stamp.agent()).is_some_and(|&time| stamp.time <= time)
    }

    pub(crate) fn raise(&mut self, agent: Agent, time: u32) {
        self.reach(agent + 1);
        self.0[agent] = self.0[agent].max(time);
    }

    fn raise_lanes(&mut self, warp: usize, lanes: Lanes, time: u32) {
        self.reach(32 * warp + 32);
        each(lanes).for_each(|lane| self.0[32 * warp + lane] = time);
    }

    fn join(&mut self, other: &Self) {
        self.reach(other.0.len());
        super::vectorised(
            #[inline(always)]
            || self.0.iter_mut().zip(&other.0).for_each(|(time, other)| *time = (*time).max(*other)),
        );
    }

    fn reach(&mut self, length: usize) {
        if self.0.len() < length {
            self.0.resize(length, 0);
        }
    }
}

/// What a warp or a barrier knows.
#[derive(Default)]
pub(crate) struct Knowledge {
    pub done: Clock,
    /// The accesses that a `fence.proxy.async` has since shown to tensor copies and `wgmma`.
    pub fenced: Clock,
}

impl Knowledge {
    pub(crate) fn learn(&mut self, other: &Self) {
        self.done.join(&other.done);
        self.fenced.join(&other.fenced);
    }
}

#[derive(Default)]
pub(crate) struct Order {
    pub now: u32,
    pub block_start: u32,
    pub warps: Vec<Knowledge>,
    /// Kept from block to block, so that old stamps can be explained.
    streams: Vec<Stream>,
}

impl Order {
    pub(crate) fn start_block(&mut self, warps: usize) {
        self.now += 1;
        self.block_start = self.now;
        self.warps.resize_with(warps, Knowledge::default);
        for knowledge in &mut self.warps {
            knowledge.done.0.clear();
            knowledge.fenced.0.clear();
        }
    }

    /// How many agents are threads.
    #[inline]
    pub(crate) fn threads(&self) -> usize {
        32 * self.warps.len()
    }

    pub(crate) fn agent(&mut self, stream: Stream) -> Agent {
        let place = self.streams.iter().position(|&known| known == stream).unwrap_or_else(|| {
            assert!(MOST_THREADS + self.streams.len() < MOST_AGENTS, "too many mbarriers to keep apart");
            self.streams.push(stream);
            self.streams.len() - 1
        });
        self.threads() + place
    }

    pub(crate) fn stream(&self, agent: Agent) -> Option<Stream> {
        agent.checked_sub(self.threads()).map(|place| self.streams[place])
    }

    /// Returns a time that covers every access so far and none to come.
    pub(crate) fn tick(&mut self) -> u32 {
        self.now += 1;
        self.now - 1
    }

    pub(crate) fn release(&mut self, warp: usize, lanes: Lanes, barrier: &mut Knowledge) {
        barrier.learn(&self.warps[warp]);
        barrier.done.raise_lanes(warp, lanes, self.tick());
    }

    pub(crate) fn sync_warp(&mut self, warp: usize, lanes: Lanes) {
        let time = self.tick();
        self.warps[warp].done.raise_lanes(warp, lanes, time);
    }

    pub(crate) fn fence_proxy(&mut self, warp: usize, lanes: Lanes) {
        let time = self.tick();
        let Knowledge { done, fenced } = &mut self.warps[warp];
        fenced.join(done);
        fenced.raise_lanes(warp, lanes, time);
    }
}

//! Everything that belongs to the block that is running.

use std::array::from_fn;
use std::collections::BTreeMap;

use super::order::Order;
use super::{
    ALL_LANES, Global, Initial, Lanes, POISON, Problem, Region, Register, Registers, SHARED_BASE, Word, each,
};
use crate::instructions::{Barrier, Copies, Mbarrier, Products, TensorLoad, TensorStores};
use crate::{Completion, Entry, FaultKind, Launch, Options};

/// Who runs an instruction.
#[derive(Clone, Copy)]
pub(crate) struct At {
    pub warp: usize,
    pub lanes: Lanes,
    pub pc: usize,
}

impl At {
    #[inline]
    pub(crate) fn thread(self, lane: usize) -> usize {
        32 * self.warp + lane
    }

    /// Runs `work` for each lane, and names the lane in which it fails.
    #[inline(always)]
    pub(crate) fn each_lane(
        self,
        mut work: impl FnMut(usize) -> Result<(), Problem>,
    ) -> Result<Step, Problem> {
        for lane in each(self.lanes) {
            work(lane).map_err(|problem| problem.in_lane(lane))?;
        }
        Ok(Step::Next)
    }

    pub(crate) fn whole_warp(self) -> Result<(), Problem> {
        if self.lanes == ALL_LANES { Ok(()) } else { Err(divergence(self.lanes, ALL_LANES)) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Lanes,
    Warpgroup,
    Barrier(usize),
    /// For a phase of the mbarrier at this address.
    Phase(u64),
    /// For this many more registers a thread.
    Registers(u32),
}

pub(crate) enum Step {
    Next,
    /// The instruction is to be tried again.
    Blocked(Wait),
}

/// Lanes that are at the same instruction.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub pc: usize,
    pub lanes: Lanes,
    pub wait: Option<Wait>,
}

#[derive(Default)]
pub(crate) struct Warp {
    pub registers: Registers,
    /// In order of `pc`. A warp that has exited has none.
    pub paths: Vec<Path>,
    pub living: Lanes,
    /// Whether some lanes went on while earlier ones were blocked, and have yet to meet them again.
    pub ran_ahead: bool,
    /// The barrier that the warp has arrived at to wait.
    pub barrier: Option<usize>,
    /// What `setmaxnreg` last set.
    pub register_limit: Option<u32>,
    pub copies: Copies,
    pub products: Products,
}

/// One is made for a launch, and is each of its blocks in turn.
pub(crate) struct Block<'a> {
    pub entry: &'a Entry,
    pub launch: &'a Launch<'a>,
    pub options: &'a Options,
    pub random: &'a mut fastrand::Rng,
    pub global: &'a mut Global,
    pub index: u32,
    /// The time at which each block so far started, and its index.
    pub starts: Vec<(u32, u32)>,
    pub order: Order,
    pub shared: Region,
    pub warps: Vec<Warp>,
    pub barriers: [Barrier; 16],
    pub mbarriers: BTreeMap<u64, Mbarrier>,
    pub tensor_loads: Vec<TensorLoad>,
    /// By the thread that issued them.
    pub tensor_stores: BTreeMap<usize, TensorStores>,
    /// What `setmaxnreg` has released, in registers a thread, summed over warps.
    pub spare_registers: u32,
    /// The chance that asynchronous work completes at once.
    pub eagerness: f32,
    /// How many instructions the block has run.
    pub steps: u64,
}

impl<'a> Block<'a> {
    pub(crate) fn new(
        entry: &'a Entry,
        launch: &'a Launch<'a>,
        options: &'a Options,
        random: &'a mut fastrand::Rng,
        global: &'a mut Global,
    ) -> Self {
        Self {
            entry,
            launch,
            options,
            random,
            global,
            index: 0,
            starts: Vec::new(),
            order: Order::default(),
            shared: Region::new(SHARED_BASE, launch.shared_bytes as usize),
            warps: (0..launch.threads.div_ceil(32)).map(|_| Warp::default()).collect(),
            barriers: Default::default(),
            mbarriers: BTreeMap::new(),
            tensor_loads: Vec::new(),
            tensor_stores: BTreeMap::new(),
            spare_registers: 0,
            eagerness: 0.0,
            steps: 0,
        }
    }

    pub(super) fn start(&mut self, index: u32) {
        self.index = index;
        self.order.start_block(self.warps.len());
        self.starts.push((self.order.block_start, index));
        self.shared.poison();
        self.barriers = Default::default();
        self.mbarriers.clear();
        self.tensor_stores.clear();
        self.spare_registers = 0;
        self.steps = 0;
        self.eagerness = match self.options.completion {
            Completion::Early => 1.0,
            Completion::Late => 0.0,
            Completion::Seeded => [0.0, 0.5, 1.0][self.random.usize(..3)],
        };
        for (place, warp) in self.warps.iter_mut().enumerate() {
            let first_thread = 32 * place as u32;
            let mut registers = std::mem::take(&mut warp.registers);
            registers.slots.clear();
            registers.slots.extend(self.entry.slots.iter().map(|initial| match *initial {
                Initial::Value(value) => [value; 32],
                Initial::PoisonPredicate => from_fn(|lane| (POISON >> lane & 1 != 0).raw() as u32),
                Initial::Lane => from_fn(|lane| lane as u32),
                Initial::Thread => from_fn(|lane| first_thread + lane as u32),
                Initial::Threads => [self.launch.threads; 32],
                Initial::Block => [index; 32],
                Initial::Blocks => [self.launch.blocks; 32],
            }));
            let living = ALL_LANES >> (first_thread + 32).saturating_sub(self.launch.threads);
            *warp = Warp {
                registers,
                paths: vec![Path { pc: 0, lanes: living, wait: None }],
                living,
                ..Warp::default()
            };
        }
    }

    pub(crate) fn completes_at_once(&mut self) -> bool {
        self.random.f32() < self.eagerness
    }

    /// The value of an operand that must be the same in all the lanes.
    pub(crate) fn uniform(&self, at: At, register: Register) -> Result<u64, Problem> {
        let registers = &self.warps[at.warp].registers;
        let first = registers.get(register, at.lanes.trailing_zeros() as usize);
        match each(at.lanes).find(|&lane| registers.get(register, lane) != first) {
            None => Ok(first),
            Some(lane) => {
                Err(Problem::operand("an operand differs between the lanes of a warp").in_lane(lane))
            }
        }
    }

    /// Whether the living lanes among `needed` are all here. If not, they can still come.
    pub(crate) fn converged(&self, at: At, needed: Lanes) -> Result<bool, Problem> {
        let warp = &self.warps[at.warp];
        let mut missing = needed & warp.living & !at.lanes;
        if missing != 0 {
            let leaving = warp.paths.iter().filter(|path| self.entry.code[path.pc].always_exits());
            missing &= !leaving.fold(0, |lanes, path| lanes | path.lanes);
        }
        match missing {
            0 => Ok(true),
            _ if warp.ran_ahead => Ok(false),
            _ => Err(divergence(at.lanes, needed & warp.living)),
        }
    }
}

pub(super) fn divergence(present: Lanes, needed: Lanes) -> Problem {
    let message =
        format!("lanes {present:#010x} run an instruction that lanes {needed:#010x} must run together");
    Problem::new(FaultKind::Divergence, message)
}

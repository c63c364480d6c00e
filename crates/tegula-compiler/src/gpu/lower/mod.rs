//! Lowers planned Tile IR to Machine IR for a GPU.
//!
//! All threads of a program go through its operations together. A pointwise value is worked out by the stages that
//! need it, in their layouts, and remembered for later stages. Every other value is kept in registers or memory.

mod access;
mod across;
mod atomic;
mod barriers;
mod buffer;
mod carry;
mod control;
mod cooperative;
mod engine;
mod evaluate;
mod feed;
mod frame;
mod gather;
mod grid;
mod host;
mod interior;
mod lookup;
mod matrix;
mod order;
mod product;
mod reduce;
mod rotation;
mod scan;
mod scope;
mod serial;
mod shared;
mod stage;
mod tuples;
mod turns;

use std::collections::{BTreeSet, HashMap};

use cranelift_entity::{EntitySet, PrimaryMap};
use tegula_ir::{Combination, Kernel, OpId, OpKind, TensorId, Value};

use self::barriers::Hazards;
use self::buffer::{Buffer, Workspace};
use self::engine::Ring;
use self::frame::WholePiece;
use self::host::{Guard, Tensor};
use self::rotation::Late;
use self::scope::Scope;
use self::shared::{SharedMemory, Tiled};
use self::tuples::Join;
use super::Target;
use super::plan::{NestPlan, Plan};
use crate::Class;
use crate::machine::gpu::TensorMap;
use crate::machine::{Builder, Control, Program, Reg, Variables};
use crate::survey::Survey;

struct Lowering<'a> {
    kernel: &'a Kernel,
    survey: Survey<'a>,
    target: &'a Target,
    whole_plan: &'a Plan,
    /// That of the current nest.
    plan: &'a NestPlan,
    code: Builder,
    tensors: PrimaryMap<TensorId, Tensor>,
    workspace: Workspace,
    scope: Scope,
    /// Control flow around the current nest that the host cannot decide.
    guards: Vec<Guard>,
    /// The memory in which a lone program leaves its results.
    exports: HashMap<Value, Buffer>,
    /// The nests whose programs each take some of the workspace, and so must be few.
    crowded: BTreeSet<usize>,
    entry: Entry,
}

/// The state of the entry that is being built.
struct Entry {
    nest: usize,
    /// The `i32` numbers of the thread, of its warp and of its program.
    thread: Reg,
    warp: Reg,
    program: Reg,
    /// A bound on the number of programs, for sizing the workspace.
    most_programs: Reg,
    /// Whether this is the code of the warp that only drives the copy engine.
    is_loader: bool,
    stored: EntitySet<TensorId>,
    shared: SharedMemory,
    hazards: Hazards,
    maps: Vec<TensorMap>,
    rings: HashMap<usize, Ring>,
    /// Where each feed's operands are now.
    fed: HashMap<usize, Vec<Tiled>>,
    /// The totals of the products that add to a carry in place.
    totals: HashMap<OpId, Variables>,
    /// The words of the first operands that stay in registers throughout a loop.
    resident_rows: HashMap<OpId, Vec<Reg>>,
    /// A product that waits for the next one to start.
    postponed: Option<Late>,
    /// Scalars that are known to be positive and finite here.
    positive: Vec<Reg>,
    whole_piece: Option<WholePiece>,
    /// Copies in memory of tiles that the current stage reads in another layout.
    staged: HashMap<Value, Tiled>,
}

/// Tensors from number `declared_tensors` on need not start as zeros.
pub(super) fn lower(
    kernel: &Kernel,
    declared_tensors: usize,
    class: &Class,
    plan: &Plan,
    target: &Target,
) -> Program {
    let no_nest = NestPlan::default();
    let attempt = |crowded| {
        let mut lowering = Lowering::new(Survey::new(kernel, class), target, (plan, &no_nest), crowded);
        lowering.run_on_host(declared_tensors);
        (lowering.code.finish(), lowering.crowded)
    };
    // Only lowering finds out whether shared memory runs out.
    let (program, crowded) = attempt(BTreeSet::new());
    if crowded.is_empty() { program } else { attempt(crowded).0 }
}

impl Control for Lowering<'_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.code
    }
}

impl Entry {
    /// Until a launch gives them, all its registers are `placeholder`.
    fn new(nest: usize, placeholder: Reg) -> Self {
        Self {
            nest,
            thread: placeholder,
            warp: placeholder,
            program: placeholder,
            most_programs: placeholder,
            is_loader: false,
            stored: EntitySet::new(),
            shared: SharedMemory::new(placeholder, &NestPlan::default()),
            hazards: Hazards::default(),
            maps: Vec::new(),
            rings: HashMap::new(),
            fed: HashMap::new(),
            totals: HashMap::new(),
            resident_rows: HashMap::new(),
            postponed: None,
            positive: Vec::new(),
            whole_piece: None,
            staged: HashMap::new(),
        }
    }
}

impl Lowering<'_> {
    fn run_all(&mut self, ops: &[OpId]) {
        ops.iter().for_each(|&id| self.run(id));
    }

    /// One operation, with the feeds that start and end at it.
    fn run(&mut self, id: OpId) {
        if self.entry.is_loader {
            return self.run_loader(id);
        }
        self.acquire_feeds(id);
        self.compute(id);
        self.release_feeds(id);
    }

    fn compute(&mut self, id: OpId) {
        let (plan, op) = (self.plan, &self.kernel.ops[id]);
        match &op.kind {
            OpKind::Load { .. } if self.whole_plan.snapshots.contains(op.results[0]) => {
                self.snapshot(op.results[0])
            }
            // Loops would otherwise load it in every step.
            OpKind::Load { .. } if self.survey.live_axes(op.results[0]).is_empty() => {
                self.first(op.results[0]);
            }
            OpKind::Store { .. } if plan.joined_scans.values().any(|&store| store == id) => {}
            OpKind::Store { .. } => self.store(id),
            OpKind::Mma { .. } if plan.products.contains_key(&id) => self.product(id),
            _ if plan.joined_reductions.contains_key(&id) => {}
            OpKind::Reduce { .. } | OpKind::Mma { .. } => self.reduce(id),
            OpKind::Combine { values, axis, form: Combination::Reduce { identity }, join } => {
                self.reduce_tuples(id, (values, identity), *axis, Join::Region(join))
            }
            OpKind::Scan { .. } | OpKind::Combine { .. } => self.scan(id),
            OpKind::Gather { .. } => self.look_up(id),
            OpKind::Order { .. } => self.order(id),
            OpKind::Parallel { splits, body } => self.walk_blocks(splits, &body.ops),
            OpKind::Serial { .. } => self.serial(id),
            OpKind::If { condition, then, otherwise } => {
                self.conditional(*condition, [then, otherwise], &op.results)
            }
            _ => {}
        }
    }
}

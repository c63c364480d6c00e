//! The decisions that can be pinned: their names, the values worth trying, and which are legal.

use cranelift_entity::SecondaryMap;
use tegula_ir::{Axis, AxisSet, Kernel, Op, OpId, OpKind};

use super::Planner;
use crate::parts::{Name, Setting, check_block_size, nest_name};

/// The value of `lanes` that leaves each stage its own choice.
const ANY_AXIS: &str = "any";
/// Registers that a tile leaves for its operands.
const OPERAND_REGISTERS: u32 = 2;
/// A search tries sizes up to this many doublings away.
const DOUBLINGS: u32 = 3;
/// Each run has its own copy of a step's code.
const MAX_RUNS: u64 = 16;

/// Which operands a product copies to scratch memory first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Packing {
    pub(super) lanes: bool,
    pub(super) rows: bool,
}

const PACKINGS: [(&str, Packing); 4] = [
    ("none", Packing { lanes: false, rows: false }),
    ("lanes", Packing { lanes: true, rows: false }),
    ("rows", Packing { lanes: false, rows: true }),
    ("both", Packing { lanes: true, rows: true }),
];

impl Setting for Packing {
    const EXPECTED: &str = "`none`, `lanes`, `rows` or `both`";

    fn parse(text: &str) -> Option<Self> {
        PACKINGS.into_iter().find(|&(word, _)| word == text).map(|(_, packing)| packing)
    }

    fn text(&self) -> String {
        PACKINGS[usize::from(self.lanes) + 2 * usize::from(self.rows)].0.to_owned()
    }
}

/// The name of the outermost `parallel` that each operation is, or is in.
pub(super) fn name_nests(kernel: &Kernel, declared_tensors: usize) -> SecondaryMap<OpId, Option<&str>> {
    let mut names = SecondaryMap::<OpId, Option<&str>>::new();
    kernel.walk(&kernel.body, &mut |id, op| {
        if let (OpKind::Parallel { body, .. }, None) = (&op.kind, names[id]) {
            names[id] = Some(nest_name(kernel, body, declared_tensors));
            kernel.walk(body, &mut |inner, _| names[inner] = names[id]);
        }
    });
    names
}

impl Planner<'_> {
    pub(super) fn decide_threads(&self) -> Option<u64> {
        let check = |text: &String| match text.parse::<u32>() {
            Ok(1..) => Ok(()),
            _ => Err("it must be `all` or a number of threads, at least 1".to_owned()),
        };
        self.choices.decide(Name::of("threads"), "all".to_owned(), ["1".to_owned()], check).parse().ok()
    }

    /// The axis that stages other than products take if they have it.
    pub(super) fn decide_sweep_lanes(&self) -> Option<String> {
        let (kernel, mut axes) = (self.survey.kernel, AxisSet::new());
        kernel.walk(&kernel.body, &mut |_, op| {
            if matches!(op.kind, OpKind::Store { .. } | OpKind::Reduce { .. } | OpKind::Scan { .. }) {
                axes = axes.union(&self.survey.domain(&op.kind));
            }
        });
        let name = self.decide_axis(Name::of("lanes"), ANY_AXIS, &axes);
        (name != ANY_AXIS).then_some(name)
    }

    /// Those of a stage's axes that its lanes may run along, if `best` is the planner's choice.
    pub(super) fn allowed_lanes(&self, id: OpId, domain: &AxisSet, best: Axis) -> AxisSet {
        let (kernel, op) = (self.survey.kernel, &self.survey.kernel.ops[id]);
        let wanted = match self.as_product(op) {
            Some(_) => {
                Some(self.decide_axis(self.product_part("lanes", id), &kernel.axes[best].name, domain))
            }
            None => self.sweep_lanes.clone(),
        };
        let is_wanted = |&axis: &Axis| Some(&kernel.axes[axis].name) == wanted.as_ref();
        match domain.iter().filter(is_wanted).collect::<AxisSet>() {
            named if named.is_empty() || named.contains(best) => AxisSet::of(best),
            named => named,
        }
    }

    fn decide_axis(&self, name: Name, best: &str, axes: &AxisSet) -> String {
        let mut names: Vec<&str> =
            axes.iter().map(|axis| self.survey.kernel.axes[axis].name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let check = |name: &String| match names.contains(&name.as_str()) {
            true => Ok(()),
            false if names.is_empty() => Err("no axis has more than one position".to_owned()),
            false => Err(format!("the lanes can run only along `{}`", names.join("`, `"))),
        };
        self.choices.decide(name, best.to_owned(), names.iter().map(|&name| name.to_owned()), check)
    }

    /// The size of the blocks or chunks of `axis`, whose span has about `length` positions.
    pub(super) fn decide_block(&self, id: OpId, axis: Axis, best: u64, granule: u64, length: u64) -> u64 {
        let name = Name::of_block(self.survey.kernel, axis).within(self.nests[id]);
        self.decide_size(name, best, granule, length)
    }

    /// How many positions along its lanes a product takes through the depth together.
    pub(super) fn decide_panel(&self, id: OpId, best: u64, granule: u64, length: u64) -> u64 {
        self.decide_size(self.product_part("panel", id), best, granule, length)
    }

    fn decide_size(&self, name: Name, best: u64, granule: u64, length: u64) -> u64 {
        let whole = length.min(1 << 24).next_multiple_of(granule);
        let middle = self.choices.pin(&name).unwrap_or(best).min(whole);
        let sizes = (0..=2 * DOUBLINGS).map(|step| (middle << step >> DOUBLINGS).max(1));
        let others = sizes.map(|size| size.next_multiple_of(granule).min(whole));
        self.choices.decide(name, best, others, check_block_size)
    }

    /// The sides of a product's tile of accumulators. A side that `has_sides` denies has no axis.
    pub(super) fn decide_tile(&self, id: OpId, best: (u32, u32), has_sides: [bool; 2]) -> (u32, u32) {
        if self.as_product(&self.survey.kernel.ops[id]).is_none() {
            return best;
        }
        let registers = self.target.isa.vector_registers();
        let check = |&(first, second): &(u32, u32)| match u64::from(first) * u64::from(second) {
            0 => Err("a tile has no empty side".to_owned()),
            _ if first > 1 && !has_sides[0] => {
                Err("this product has one row, so the tile must be `1x…`".to_owned())
            }
            _ if second > 1 && !has_sides[1] => {
                Err("this product has one column, so the tile must be `…x1`".to_owned())
            }
            totals if totals > (registers - OPERAND_REGISTERS).into() => Err(format!(
                "{totals} totals and {OPERAND_REGISTERS} operands do not fit the {registers} vector registers of {}",
                self.target.isa.name()
            )),
            _ => Ok(()),
        };
        let fullest = [1, 2, 3, 4].map(|second| (((registers - 1) / second - 1).min(12), second));
        let others =
            fullest.into_iter().chain([(4, 2), (8, 2), (4, 1), (2, 2), (4, 4), (1, 4), (1, 8), (2, 1)]);
        let others = others.filter(|tile| check(tile).is_ok());
        self.choices.decide(self.product_part("tile", id), best, others, check)
    }

    pub(super) fn decide_packing(&self, id: OpId, best: Packing) -> Packing {
        let others = [Packing { lanes: !best.lanes, ..best }, Packing { rows: !best.rows, ..best }];
        self.choices.decide(self.product_part("pack", id), best, others, |_| Ok(()))
    }

    /// How many distant parts of the depth a product that packs nothing reads side by side.
    pub(super) fn decide_runs(&self, id: OpId, best: u64) -> u32 {
        let check = |runs: &u64| match runs {
            1..=MAX_RUNS => Ok(()),
            _ => Err(format!("the depth is read in from 1 to {MAX_RUNS} runs")),
        };
        self.choices.decide(self.product_part("runs", id), best, [1, 4, 8], check) as u32
    }

    pub(super) fn decide_switch(&self, name: &str, best: bool) -> bool {
        self.choices.decide(Name::of(name), best, [true, false], |_| Ok(()))
    }

    /// A product is called after the axes that it sums over.
    fn product_part(&self, kind: &str, id: OpId) -> Name {
        let (kernel, op) = (self.survey.kernel, &self.survey.kernel.ops[id]);
        Name::of_axes(kind, kernel, &self.removed_axes(op)).within(self.nests[id])
    }

    pub(super) fn removed_axes(&self, op: &Op) -> AxisSet {
        let kernel = self.survey.kernel;
        kernel.union_of_axes(op.kind.operands()).difference(kernel.axes_of(op.results[0]))
    }
}

//! Finds where a plan has to use slow code.

use tegula_ir::{
    Access, AxisSet, DType, Elementwise, MathFn, OpId, OpKind, ReduceOp, Source, TensorRole, Value, Write,
};

use super::sides::Sides;
use crate::class::Alignment;
use crate::gpu::Target;
use crate::gpu::outline::Nest;
use crate::gpu::plan::{Atom, FedOperand, Feed, Method, NestPlan, Plan};
use crate::remarks::{Fallback, Fallbacks, NO_AXES, load_of, why_apart};
use crate::survey::{Step, Survey, cone};

/// With fewer elements than this, a grid takes about as long as starting it.
const LEAST_SHARED_WORK: f64 = 1e6;

/// The survey must know the plan's block sizes. The tensors after the first `declared` are the compiler's own.
pub(in crate::gpu) fn fallbacks(
    survey: &Survey<'_>,
    plan: &Plan,
    target: &Target,
    declared: usize,
) -> Vec<Fallback> {
    let mut found = Fallbacks::new(survey);
    for (nest, nest_plan) in plan.outline.nests.iter().zip(&plan.nests) {
        let mut finder = Finder { survey, target, whole: plan, plan: nest_plan, declared, found: &mut found };
        finder.programs(nest);
        survey.kernel.walk(&nest.region(), &mut |id, _| finder.operation(id));
        nest_plan.feeds.iter().for_each(|feed| finder.feed(feed));
    }
    found.finish()
}

struct Finder<'a, 'k> {
    survey: &'k Survey<'k>,
    target: &'a Target,
    whole: &'a Plan,
    plan: &'a NestPlan,
    declared: usize,
    found: &'a mut Fallbacks<'k>,
}

impl Finder<'_, '_> {
    fn programs(&mut self, nest: &Nest) {
        let programs: f64 = nest.splits().map(|split| self.found.blocks(split.span, split.block)).product();
        let Some(heaviest) = self.found.heaviest_in(&nest.region()) else { return };
        let share = self.found.weight(heaviest) / programs;
        if share <= 1.0 && programs >= LEAST_SHARED_WORK / 100.0 {
            self.found.add(heaviest, "each program handles one element at a time", NO_AXES);
        }
        if share < LEAST_SHARED_WORK {
            return;
        }
        let multiprocessors = self.target.multiprocessors;
        if 4.0 * programs <= f64::from(multiprocessors) {
            let cause = match nest.has_one_program() {
                true => "it is outside every `parallel`",
                false => "its `parallel` has no more blocks, and no long loop can be cut as a `fold` can",
            };
            self.found.add(
                heaviest,
                format!("it runs on {programs} of {multiprocessors} multiprocessors"),
                cause,
            );
        }
    }

    fn operation(&mut self, id: OpId) {
        let kernel = self.survey.kernel;
        let op = &kernel.ops[id];
        match &op.kind {
            OpKind::Mma { a, .. } => self.product(id, *a),
            OpKind::Store { access, value, write } => {
                self.store(id, access, *value, *write);
                self.access(id, access);
            }
            OpKind::Reduce { axes, value, .. } => self.long_rows(id, axes, *value),
            _ => {}
        }
        for &value in &op.results {
            self.kept(id, value);
        }
        let is_stage = self.plan.stores.contains_key(&id)
            || (op.results.iter().any(|result| self.plan.values.contains_key(result))
                && !self.plan.products.contains_key(&id));
        if is_stage {
            for (load, access) in self.loads(op.kind.operands()) {
                self.access(load, &access);
            }
        }
    }

    /// Those that a stage makes to get `roots`.
    fn loads(&self, roots: impl IntoIterator<Item = Value>) -> Vec<(OpId, Access)> {
        let is_lazy = |value| self.survey.is_pointwise(value) && !self.whole.snapshots.contains(value);
        let values = cone(self.survey.kernel, roots, is_lazy).into_iter();
        values
            .filter_map(|value| load_of(self.survey.kernel, value))
            .map(|(id, access)| (id, access.clone()))
            .collect()
    }

    fn access(&mut self, id: OpId, access: &Access) {
        let (survey, kernel) = (self.survey, self.survey.kernel);
        let tensor = &kernel.tensors[access.tensor];
        let verb = if kernel.ops[id].kind.write().is_some() { "written" } else { "read" };
        let axes = survey.lengths.live(&kernel.union_of_axes(access.index.iter().copied()));
        let moving = axes.iter().filter(|&axis| survey.step(access, axis) != Step::Still);
        let Some(nearest) = moving.min_by_key(|&axis| survey.step(access, axis)) else { return };
        if survey.grain(access).is_none() && survey.shared_axis(access).is_none() {
            let what = format!("`{}` is {verb} one element at a time, and not side by side", tensor.name);
            self.found.add(id, what, why_apart(survey, access, nearest));
        } else if survey.class.alignment(kernel, access.tensor) == Alignment::Unknown
            && tensor.dtype.bytes() < 4
            && survey.grain(access).is_some()
        {
            let what = format!("`{}` is {verb} without vectors", tensor.name);
            self.found.add(id, what, misaligned(&tensor.name));
        }
    }

    fn store(&mut self, id: OpId, access: &Access, value: Value, write: Write) {
        let kernel = self.survey.kernel;
        let tensor = &kernel.tensors[access.tensor];
        if let Write::Atomic(update) = write
            && tensor.dtype.is_float()
            && !(update == ReduceOp::Sum && self.target.adds_atomically(tensor.dtype))
        {
            let cause = format!("the card has no such atomic instruction for {}", tensor.dtype);
            self.found.add(id, format!("each update of `{}` retries a swap", tensor.name), cause);
        }
        if let Some((_, source)) = load_of(kernel, value)
            && access.tensor.as_u32() as usize >= self.declared
            && kernel.tensors[source.tensor].role == TensorRole::Input
            && tensor.name.starts_with("aligned_")
        {
            let name = &kernel.tensors[source.tensor].name;
            let product = self.found.heaviest_in(&kernel.body).unwrap_or(id);
            self.found.add_at(
                id,
                product,
                format!("`{name}` is copied before the product"),
                match self.survey.class.alignment(kernel, source.tensor) {
                    Alignment::Unknown => misaligned(name),
                    _ => "the matrix units take 8-bit elements only along the summed axis".to_owned(),
                },
            );
        }
    }

    fn product(&mut self, id: OpId, operand: Value) {
        let kernel = self.survey.kernel;
        let (dtype, made_by) = (kernel.dtype(operand), kernel.definition(operand));
        let Some(product) = self.plan.products.get(&id) else {
            if Sides::of(self.survey, &kernel.ops[id].kind).is_some() {
                let cause = "no tiling of its axes fits the registers and shared memory";
                self.found.add(id, "the product runs as a reduction, which reuses no operand", cause);
            }
            return;
        };
        let (what, cause) = match (product.atom, made_by) {
            (Atom::Scalar, Some(OpKind::Map(Elementwise::Math(MathFn::RoundToTf32), _))) => {
                ("the product does not use the matrix units", "they are not given tf32 yet".to_owned())
            }
            (Atom::Scalar, _) if dtype.bits() <= 16 => {
                ("the product does not use the matrix units", format!("they are not given {dtype} here"))
            }
            (_, Some(OpKind::Map(Elementwise::Cast(DType::F16), narrow)))
                if kernel.dtype(narrow[0]).bits() == 8 && kernel.dtype(narrow[0]).is_float() =>
            {
                (
                    "the product multiplies in f16",
                    "8-bit floats stay so only in large products of plain loads, on sm_90".to_owned(),
                )
            }
            _ => return,
        };
        self.found.add(id, what, cause);
    }

    /// An operand that is loaded anew for each step of a loop should be on its way some steps ahead.
    fn feed(&mut self, feed: &Feed) {
        if !self.target.is_nvidia() {
            return;
        }
        for operand in &feed.operands {
            let Source::Result(id) = self.survey.kernel.values[operand.value].source else { continue };
            let heaviest = self.loads([operand.value]).into_iter().max_by(|first, second| {
                self.found
                    .weight(first.0)
                    .total_cmp(&self.found.weight(second.0))
                    .then(second.0.cmp(&first.0))
            });
            let Some((load, access)) = heaviest.filter(|_| self.is_in_serial(feed.first)) else { continue };
            let name = &self.survey.kernel.tensors[access.tensor].name;
            let what = match feed.method {
                Method::Write => format!("the threads wait for `{name}` at each step, with no copy ahead"),
                Method::Copy(_) if operand.vector == 1 => format!("`{name}` is copied one element at a time"),
                Method::Copy(_) if self.target.is_hopper() => {
                    format!("`{name}` comes by cp.async, not by TMA")
                }
                Method::Copy(_) | Method::Engine => continue,
            };
            let cause = match id == load {
                true => self.why_not_copied(operand, load, &access),
                false => "the operand is worked out from it, and only sm_90 copies such loads, for one 16-bit operand".to_owned(),
            };
            self.found.add(load, what, cause);
        }
    }

    fn why_not_copied(&self, operand: &FedOperand, load: OpId, access: &Access) -> String {
        let (survey, kernel) = (self.survey, self.survey.kernel);
        let name = &kernel.tensors[access.tensor].name;
        let axes = survey.live_axes(operand.value);
        let is_plain = |&index: &Value| match Vec::from_iter(survey.live_axes(index).iter())[..] {
            [] => true,
            [axis] => survey.slope(index, axis) == Some(1),
            _ => false,
        };
        match (survey.grain(access), axes.iter().min_by_key(|&axis| survey.step(access, axis))) {
            (None, Some(nearest)) => why_apart(survey, access, nearest),
            _ if survey.class.alignment(kernel, access.tensor) < Alignment::Starts => misaligned(name),
            _ if access.mask.is_some() => "the load has a mask".to_owned(),
            _ if axes.len() > 2 || !access.index.iter().all(is_plain) => {
                format!("the block is not a rectangle of `{name}`")
            }
            _ if matches!(kernel.ops[load].kind, OpKind::Load { fill: Some(_), .. }) => {
                "a copy fills in only zeros".to_owned()
            }
            _ => "the block may not start on 16 bytes, or its place is not known ahead".to_owned(),
        }
    }

    fn is_in_serial(&self, id: OpId) -> bool {
        let (kernel, mut found) = (self.survey.kernel, false);
        kernel.walk(&kernel.body, &mut |_, op| {
            if let OpKind::Serial { body, .. } = &op.kind {
                kernel.walk(body, &mut |inner, _| found |= inner == id);
            }
        });
        found
    }

    fn kept(&mut self, id: OpId, value: Value) {
        let (kernel, Some(stage)) = (self.survey.kernel, self.plan.values.get(&value)) else { return };
        let is_too_long =
            |&axis: &_| self.survey.lengths.bound(axis).is_none_or(|bound| bound > stage.layout.width(axis));
        if self.plan.in_memory.contains(&value)
            && !self.plan.joined_scans.contains_key(&id)
            && let Some(axis) = self.survey.live_axes(value).iter().find(is_too_long)
        {
            let cause = format!("`{}` may be longer than a program's registers hold", kernel.axes[axis].name);
            self.found.add(id, "a tile is kept in global memory", cause);
        }
    }

    /// A load that a reduction sweeps, and that another stage needs too.
    fn long_rows(&mut self, id: OpId, axes: &AxisSet, value: Value) {
        let kernel = self.survey.kernel;
        let Some(stage) = self.plan.values.get(&kernel.ops[id].results[0]) else { return };
        let is_swept = |&axis: &_| self.survey.lengths.estimate(axis) > stage.layout.width(axis);
        let Some(axis) = axes.iter().find(is_swept) else { return };
        let stored = self.loads(self.plan.stores.keys().flat_map(|&store| kernel.ops[store].kind.operands()));
        for (load, access) in self.loads([value]).into_iter().filter(|load| stored.contains(load)) {
            if kernel.axes_of(kernel.ops[load].results[0]).contains(axis) {
                let what = format!("`{}` is read more than once", kernel.tensors[access.tensor].name);
                let cause = format!("`{}` is longer than a program's registers hold", kernel.axes[axis].name);
                self.found.add(load, what, cause);
            }
        }
    }
}

fn misaligned(tensor: &str) -> String {
    format!("the rows of `{tensor}` do not all start on a multiple of 16 bytes")
}

//! Decides how the operands of tiled products get to shared memory.

use tegula_ir::{Axis, OpId, OpKind, Source, Value};

use super::Planner;
use crate::class::VECTOR_BYTES;
use crate::gpu::arrangement::Arrangement;
use crate::gpu::layout::{Bit, Layout};
use crate::gpu::plan::{Atom, FedOperand, Feed, Method, Product, Squares, Stage};

impl Planner<'_, '_> {
    pub(super) fn plan_feeds(&mut self) {
        let uses_engine = self.choices.pick(true, &[true, true, false]);
        let products: Vec<OpId> =
            self.scopes.ops.iter().copied().filter(|id| self.plan.products.contains_key(id)).collect();
        for id in products {
            let mut product = self.plan.products[&id].clone();
            let axes = self.survey.live_axes(product.operands[0]);
            let held = self.inherited_layout(&product.operands[..1], &axes);
            // A tile that another layout holds is moved through shared memory, as for any stage.
            product.takes_registers = product.atom.has_fragments()
                && !product.sums_in_parts()
                && held.is_some_and(|held| held.agrees_with(&product.row_fragments()));
            if uses_engine && !product.takes_registers {
                product.ingredients = self.feed_ingredients(id, &product);
                product.takes_registers = !product.ingredients.is_empty();
            }
            for number in usize::from(product.takes_registers)..2 {
                self.feed(id, &product, number, uses_engine);
            }
            self.plan.products.insert(id, product);
        }
        self.plan_gathered_stores();
    }

    fn feed(&mut self, id: OpId, product: &Product, number: usize, uses_engine: bool) {
        let (value, side) = (product.operands[number], [&product.rows, &product.columns][number]);
        // The matrix units transpose nothing smaller than 16 bits.
        let may_transpose = !product.atom.has_fragments() || product.fed_dtype.bytes() > 1;
        let (inner, outer) = match may_transpose && self.runs_along(value, side) {
            true => (side, &product.depth),
            false => (&product.depth, side),
        };
        let arrangement = match product.atom {
            Atom::Subgroup(squares) => {
                Arrangement::in_squares(product.fed_dtype, inner, outer, squares.side_bits)
            }
            _ => Arrangement::in_strips(product.fed_dtype, inner, outer),
        };
        let site = self.site(id, value);
        // Only NVIDIA's cards copy without going through registers.
        let load = self.plain_load(value).filter(|_| self.target.is_nvidia());
        let window = load
            .filter(|_| uses_engine && self.loader_can_reach(site, value))
            .and_then(|access| self.window(access, inner, outer));
        let vector = load.and_then(|access| match VECTOR_BYTES / self.kernel.dtype(value).bytes() as u64 {
            vector
                if self.is_aligned_along(access, inner[0].axis)
                    && inner[vector.ilog2() as usize - 1].axis == inner[0].axis =>
            {
                Some(vector)
            }
            vector => (vector <= 4).then_some(1),
        });
        let is_pipelined = |&serial: &OpId| {
            matches!(self.kernel.ops[serial].kind, OpKind::Serial { .. })
                && self.is_foreseeable(value, |keeper| self.scopes.is_within(keeper, serial))
        };
        let (method, layout) = match (&window, vector, self.scopes.parent(site).filter(is_pipelined)) {
            (Some(_), ..) => (
                Method::Engine,
                self.sharing(inner, outer, VECTOR_BYTES / self.kernel.dtype(value).bytes() as u64),
            ),
            (None, Some(vector), Some(serial)) if self.choices.pick(true, &[true, false]) => {
                (Method::Copy(serial), self.sharing(inner, outer, vector))
            }
            _ => (Method::Write, self.writing(value, product.atom, &arrangement, [inner, outer])),
        };
        let relays =
            if method == Method::Write { self.relays(&[value], &layout) } else { Default::default() };
        let summed: Vec<Axis> = self
            .survey
            .live_axes(value)
            .difference(self.kernel.axes_of(self.kernel.ops[id].results[0]))
            .iter()
            .collect();
        let operand = FedOperand {
            value,
            arrangement,
            stage: Stage { layout, relays },
            vector: vector.unwrap_or(1) as usize,
            summed,
            may_have_gaps: product.atom != Atom::Scalar,
            window,
        };
        self.add_to_feed(id, site, method, operand, product.atom == Atom::Warpgroup);
    }

    /// The layout in which the threads work an operand out and write it.
    fn writing(
        &self,
        value: Value,
        atom: Atom,
        arrangement: &Arrangement,
        [inner, outer]: [&[Bit]; 2],
    ) -> Layout {
        let covers = |layout: &Layout| {
            layout.bits().count() == arrangement.bits.len()
                && layout.bits().all(|bit| arrangement.bits.contains(&bit))
        };
        let inherited = self.inherited_layout(&[value], &self.survey.live_axes(value)).filter(covers);
        let Atom::Subgroup(Squares { side_bits, .. }) = atom else {
            return inherited
                .unwrap_or_else(|| self.sharing(inner, outer, self.traffic.vector(inner[0].axis)));
        };
        // Matrices cannot be read from the atomic words that narrow writes need.
        inherited.filter(|layout| layout.run_in_registers(inner).len() >= 2).unwrap_or_else(|| {
            // Eight lanes fill the banks with a few rows of one square, and the next go on along memory.
            let ((inner, across), (few, outer)) = (inner.split_at(side_bits), outer.split_at(6 - side_bits));
            Layout::dealt(
                &[inner, few, across, outer].concat(),
                arrangement.vector().len(),
                self.plan.threads,
            )
        })
    }

    /// Threads in order along an operand's memory.
    fn sharing(&self, inner: &[Bit], outer: &[Bit], vector: u64) -> Layout {
        Layout::dealt(&[inner, outer].concat(), (vector.ilog2() as usize).min(inner.len()), self.plan.threads)
    }

    /// The outermost operation around the product `id` in which `operand` does not change.
    pub(super) fn site(&self, id: OpId, operand: Value) -> OpId {
        let keeper = self.scopes.keeper(self.kernel, operand);
        let is_outside = |&around: &OpId| match self.kernel.values[operand].source {
            Source::Carry | Source::Result(_) => {
                keeper.is_none_or(|keeper| !self.scopes.is_within(keeper, around))
            }
            _ => false,
        };
        self.scopes.path(id).take_while(is_outside).last().unwrap_or(id)
    }

    /// Whether a warp that works out no tiles can tell when and where `operand` is loaded.
    pub(super) fn loader_can_reach(&self, site: OpId, operand: Value) -> bool {
        let kernel = self.kernel;
        let around = self.scopes.path(site).skip(1).map(|id| &kernel.ops[id].kind);
        let conditions = around
            .filter_map(|op| if let OpKind::If { condition, .. } = op { Some(*condition) } else { None });
        let splits = self.scopes.loops_around(kernel, site).chain(self.scopes.grid.iter().copied());
        let bounds = splits.flat_map(|split| [kernel.axes[split.span].start, kernel.axes[split.span].end]);
        conditions.chain(bounds).chain([operand]).all(|value| self.is_foreseeable(value, |_| true))
    }

    /// Operands that are needed at one place travel together, and so do all that one loop copies. One that an earlier
    /// product has had stays until this one is done.
    pub(super) fn add_to_feed(
        &mut self,
        id: OpId,
        site: OpId,
        method: Method,
        operand: FedOperand,
        is_read_asynchronously: bool,
    ) {
        let is_same = |other: &FedOperand| {
            (other.value, &other.arrangement, &other.summed, other.may_have_gaps)
                == (operand.value, &operand.arrangement, &operand.summed, operand.may_have_gaps)
        };
        let is_near = |feed: &Feed| {
            feed.method == method && self.scopes.region_of(feed.first) == self.scopes.region_of(site)
        };
        let has_it = |feed: &Feed| is_near(feed) && feed.operands.iter().any(is_same);
        let starts_here = |feed: &Feed| match method {
            Method::Copy(_) => is_near(feed),
            // In WGSL a feed is one array, and the matrix units cannot read every kind.
            Method::Write if feed.operands[0].may_have_gaps != operand.may_have_gaps => false,
            _ => is_near(feed) && feed.first == site,
        };
        let feeds = &mut self.plan.feeds;
        let number = feeds
            .iter()
            .position(has_it)
            .or_else(|| feeds.iter().position(starts_here))
            .unwrap_or(feeds.len());
        if number == feeds.len() {
            let (operands, is_for_registers) = (Vec::new(), false);
            feeds.push(Feed {
                method,
                operands,
                first: site,
                last: site,
                slots: 1,
                is_for_registers,
                is_read_asynchronously,
            });
        }
        let feed = &mut feeds[number];
        feed.last = site;
        feed.is_read_asynchronously |= is_read_asynchronously;
        let place = feed.operands.iter().position(is_same).unwrap_or(feed.operands.len());
        if place == feed.operands.len() {
            feed.operands.push(operand);
        }
        self.plan.sources.entry(id).or_default().push((number, place));
    }
}

//! Stores the totals of the matrix units. Each warp puts rectangles of them into its two staging areas in turn, and
//! from there they go to memory in whole rows.

use tegula_ir::{Access, AxisSet, DType, OpKind, Value};

use super::Lowering;
use super::frame::Frame;
use super::scope::Binding;
use super::shared::Tiled;
use crate::class::Alignment;
use crate::gpu::arrangement::Arrangement;
use crate::gpu::layout::{Bit, LANE_BITS, Layout, WARP};
use crate::gpu::plan::{Gathering, NestPlan, Stage, Window};
use crate::machine::Reg;
use crate::machine::gpu::{Instruction, Space};
use crate::survey::cone;

impl Lowering<'_> {
    pub(super) fn store_gathered(
        &mut self,
        access: &Access,
        gathering: &Gathering,
        value: Value,
        (stage, axes): (&Stage, &AxisSet),
    ) {
        let layout = &stage.layout;
        let arrangement = Arrangement::in_strips(
            self.kernel.tensors[access.tensor].dtype,
            &gathering.inner,
            &gathering.outer,
        );
        let [within, between] =
            [true, false].map(|wanted| layout.filtered(|bit| arrangement.bits.contains(bit) == wanted));
        let (first, warp) =
            (self.shared_address(self.entry.shared.staging), self.code.cast(self.entry.warp, DType::I64));
        let distance = self.code.mul_int(warp, NestPlan::STAGING_BYTES_PER_WARP.cast_signed());
        let (areas, always) = (self.code.add(first, distance), vec![self.code.literal(true); within.count()]);
        let uses_engine = self.plan.gathered_stores.values().any(|gathering| gathering.window.is_some());

        let sources = self.sources_of(value, stage, &within.registers);
        for number in 0..between.count() {
            let mut corner = Frame::of(Layout { registers: Vec::new(), threads: between.threads.clone() });
            for axis in axes.iter() {
                corner = corner.shifted(axis, self.code.size(between.offset(number, axis)));
            }
            // Each rectangle is worked out by itself, so that few of the values in between are live at once.
            let rectangle = corner
                .with_layout(Layout { registers: within.registers.clone(), threads: layout.threads.clone() });
            for (source, elements) in &sources {
                let own = rectangle.keeping(self.kernel.axes_of(*source));
                let part = own.layout.spread(&elements[number * within.count()..], &rectangle.layout);
                self.scope.remember(*source, own, part);
            }
            let elements = self.evaluate(value, &rectangle);
            if number != 1 && uses_engine {
                let leads = self.leads(WARP - 1);
                self.code.issue(Instruction::AwaitWindowStores((number > 0).into()), &[], Some(leads), &[]);
            }
            if number == 0 || (number > 1 && uses_engine) {
                self.code.effect(Instruction::WarpBarrier, &[]);
            }
            let address = self
                .code
                .add_int(areas, (number as u64 % 2 * NestPlan::STAGING_BYTES_PER_WARP / 2).cast_signed());
            let space = Space::Shared(self.entry.shared.staging as u32);
            let area = Tiled { space, address, arrangement: arrangement.clone(), resource: None };
            self.write_tiled(&area, &within, &elements, &always);
            match &gathering.window {
                Some(window) => self.store_by_engine(access, window, &area, &corner),
                None => self.store_by_lanes(access, &area, (&corner, axes)),
            }
        }
    }

    /// The kept values and loads that `value` is made from, for all rectangles one after another. Loads wait for
    /// memory together that way, but a ragged one would take too many registers.
    fn sources_of(&mut self, value: Value, stage: &Stage, within: &[Bit]) -> Vec<(Value, Vec<Reg>)> {
        let can_wait = |value| match (self.scope.binding(value), self.kernel.definition(value)) {
            (Binding::Unbound, Some(OpKind::Load { access, .. })) => {
                self.survey.class.alignment(self.kernel, access.tensor) < Alignment::StartsAndEnds
                    && !stage.relays.contains_key(&value)
            }
            (binding, _) => matches!(binding, Binding::Unbound),
        };
        let sources: Vec<Value> =
            cone(self.kernel, [value], can_wait).into_iter().filter(|&value| !can_wait(value)).collect();
        let by_rectangle = stage.layout.led_by(within);
        sources
            .into_iter()
            .map(|source| (source, by_rectangle.spread(&self.whole(source, stage), &stage.layout)))
            .collect()
    }

    fn store_by_engine(&mut self, access: &Access, window: &Window, area: &Tiled, corner: &Frame) {
        let map = self.tensor_map(access, window, &area.arrangement.bits, &area.arrangement);
        let operands =
            [&self.code.shared_address(area.address)[..], &self.coordinates(access, window, corner)].concat();
        let leads = self.leads(WARP - 1);
        self.code.effect(Instruction::PublishShared, &[]);
        self.code.effect(Instruction::WarpBarrier, &[]);
        self.code.issue(Instruction::StoreWindow(map), &operands, Some(leads), &[]);
        self.code.issue(Instruction::CommitWindowStores, &[], Some(leads), &[]);
    }

    fn store_by_lanes(&mut self, access: &Access, area: &Tiled, (corner, axes): (&Frame, &AxisSet)) {
        let is_aligned = self.survey.class.alignment(self.kernel, access.tensor) >= Alignment::Starts;
        let mut rows = Layout::dealt(
            &area.arrangement.bits,
            if is_aligned { area.arrangement.vector().len() } else { 0 },
            WARP,
        );
        self.code.effect(Instruction::WarpBarrier, &[]);
        let elements = self.read_tiled(area, &Frame::of(rows.clone()));
        rows.threads.extend(&corner.layout.threads[LANE_BITS..]);
        self.store_elements(access, &elements, (&corner.with_layout(rows), axes));
    }
}

//! Stores the totals of the matrix units. Each warp puts rectangles of them into its two staging areas in turn, and
//! from there they go to memory in whole rows.

use tegula_ir::{Access, AxisSet, DType};

use super::Lowering;
use super::frame::Frame;
use super::shared::Tiled;
use crate::class::Alignment;
use crate::gpu::arrangement::Arrangement;
use crate::gpu::layout::{LANE_BITS, Layout, WARP};
use crate::gpu::plan::{Gathering, NestPlan, Window};
use crate::machine::Reg;
use crate::machine::gpu::{Instruction, Space};

impl Lowering<'_> {
    pub(super) fn store_gathered(
        &mut self,
        access: &Access,
        gathering: &Gathering,
        elements: &[Reg],
        (layout, axes): (&Layout, &AxisSet),
    ) {
        let arrangement = Arrangement::in_strips(
            self.kernel.tensors[access.tensor].dtype,
            &gathering.columns,
            &gathering.rows,
        );
        let [within, between] =
            [true, false].map(|wanted| layout.filtered(|bit| arrangement.bits.contains(bit) == wanted));
        let (first, warp) =
            (self.shared_address(self.entry.shared.staging), self.code.cast(self.entry.warp, DType::I64));
        let distance = self.code.mul_int(warp, NestPlan::STAGING_BYTES_PER_WARP.cast_signed());
        let (areas, always) = (self.code.add(first, distance), vec![self.code.literal(true); within.count()]);
        let uses_engine = self.plan.gathered_stores.values().any(|gathering| gathering.window.is_some());

        let elements = layout.led_by(&within.registers).spread(elements, layout);
        for (number, elements) in elements.chunks(within.count()).enumerate() {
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
            let area =
                Tiled { space: Space::Shared, address, arrangement: arrangement.clone(), resource: None };
            self.write_tiled(&area, &within, elements, &always);
            let mut corner = Frame::of(Layout { registers: Vec::new(), threads: between.threads.clone() });
            for axis in axes.iter() {
                corner = corner.shifted(axis, self.code.size(between.offset(number, axis)));
            }
            match &gathering.window {
                Some(window) => self.store_by_engine(access, (gathering, window), &area, &corner),
                None => self.store_by_lanes(access, &area, (&corner, axes)),
            }
        }
    }

    fn store_by_engine(
        &mut self,
        access: &Access,
        (gathering, window): (&Gathering, &Window),
        area: &Tiled,
        corner: &Frame,
    ) {
        let map = self.tensor_map(
            access,
            window,
            [gathering.columns.len(), gathering.rows.len()],
            &area.arrangement,
        );
        let operands =
            [&self.code.shared_address(area.address)[..], &self.coordinates(access, window, corner)[0]]
                .concat();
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

//! PTX for memory, synchronisation and the matrix units.

use tegula_ir::{BinaryOp, DType};

use super::{Emitter, File, in_memory, instruction};
use crate::machine::Reg;
use crate::machine::gpu::{Descriptor, GroupProduct, Instruction, Space};

impl Emitter<'_> {
    pub(super) fn instruction(
        &mut self,
        op: Instruction,
        operands: &[Reg],
        guard: Option<Reg>,
        results: &[Reg],
    ) {
        let text = match op {
            Instruction::Declare | Instruction::Seldom | Instruction::Cooperative(_) => return,
            Instruction::Assign => {
                let (variables, values) = operands.split_at(operands.len() / 2);
                return variables
                    .iter()
                    .zip(values)
                    .for_each(|(&variable, &value)| self.copy(variable, value));
            }
            Instruction::Read => {
                return results.iter().zip(operands).for_each(|(&to, &from)| self.copy(to, from));
            }
            Instruction::Load(space) => {
                for &result in results.iter().filter(|_| guard.is_some()) {
                    instruction!(
                        self,
                        "mov.{} {}, 0",
                        File::of(self.dtype(result)).bits(),
                        self.name(result)
                    );
                }
                let (kind, elements) = self.vector(results);
                format!("ld.{}.{kind} {elements}, {}", space_name(space), self.address(operands))
            }
            Instruction::Store(space) => {
                let (kind, elements) = self.vector(&operands[2..]);
                format!("st.{}.{kind} {}, {elements}", space_name(space), self.address(operands))
            }
            Instruction::Update(_, combiner) => {
                let dtype = self.dtype(operands[2]);
                let name = match combiner {
                    BinaryOp::Maximum => "max",
                    BinaryOp::Minimum => "min",
                    _ => "add",
                };
                let kind = match dtype {
                    DType::F16 => "noftz.f",
                    DType::BF16 => "noftz.bf",
                    _ if dtype.is_float() => "f",
                    _ if dtype.is_signed_integer() && combiner != BinaryOp::Add => "s",
                    _ => "u",
                };
                format!(
                    "red.global.{name}.{kind}{} {}, {}",
                    dtype.bits(),
                    self.address(operands),
                    self.register(operands[2])
                )
            }
            Instruction::Peek(_) => {
                let (kind, element) = self.vector(results);
                format!("ld.relaxed.gpu.global.{kind} {element}, {}", self.address(operands))
            }
            Instruction::CompareAndSwap(_) => {
                let ((kind, found), address) = (self.vector(results), self.address(operands));
                let [expected, desired] = [operands[2], operands[3]].map(|reg| self.register(reg));
                format!("atom.global.cas.{kind} {found}, {address}, {expected}, {desired}")
            }
            Instruction::Exchange(lanes) => {
                format!(
                    "shfl.sync.bfly.b32 {}, {}, {lanes}, 31, -1",
                    self.name(results[0]),
                    self.register(operands[0])
                )
            }
            Instruction::Broadcast => {
                format!(
                    "shfl.sync.idx.b32 {}, {}, 0, 31, -1",
                    self.name(results[0]),
                    self.register(operands[0])
                )
            }
            Instruction::AnyLane => {
                format!("vote.sync.any.pred {}, {}, -1", self.name(results[0]), self.register(operands[0]))
            }
            Instruction::Elect => format!("elect.sync _|{}, -1", self.name(results[0])),
            Instruction::Barrier { number, threads, .. } => format!("bar.sync {number}, {threads}"),
            Instruction::Meet { threads, waits } => {
                format!("bar.{} {}, {threads}", if waits { "sync" } else { "arrive" }, self.bits(operands[0]))
            }
            Instruction::WarpBarrier => "bar.warp.sync -1".to_owned(),
            Instruction::LoadMatrices { transposed } => {
                format!(
                    "ldmatrix.{} {}, {}",
                    matrices(results.len(), transposed),
                    self.list(results),
                    self.address(operands)
                )
            }
            Instruction::StoreMatrices { transposed } => {
                let words = &operands[2..];
                format!(
                    "stmatrix.{} {}, {}",
                    matrices(words.len(), transposed),
                    self.address(operands),
                    self.list(words)
                )
            }
            Instruction::WarpProduct(dtype) => {
                let [totals, a, b, earlier] =
                    [results, &operands[..4], &operands[4..6], &operands[6..]].map(|regs| self.list(regs));
                let (depth, sum, factor) = product_form(dtype);
                format!(
                    "mma.sync.aligned.m16n8k{depth}.row.col.{sum}.{factor}.{factor}.{sum} {totals}, {a}, {b}, {earlier}"
                )
            }
            Instruction::Copy(bytes) => {
                let (to, from, level) = (
                    self.address(operands),
                    self.address(&operands[2..]),
                    if bytes == 16 { "cg" } else { "ca" },
                );
                format!("cp.async.{level}.shared.global {to}, {from}, {bytes}, {}", self.bits(operands[4]))
            }
            Instruction::CommitCopies => "cp.async.commit_group".to_owned(),
            Instruction::AwaitCopies(pending) => format!("cp.async.wait_group {pending}"),
            Instruction::InitPhases(count) => {
                format!("mbarrier.init.shared::cta.b64 {}, {count}", self.address(operands))
            }
            Instruction::PublishPhases => "fence.mbarrier_init.release.cluster".to_owned(),
            Instruction::Arrive { expected_bytes: 0 } => {
                format!("mbarrier.arrive.shared::cta.b64 _, {}", self.address(operands))
            }
            Instruction::Arrive { expected_bytes } => {
                format!(
                    "mbarrier.arrive.expect_tx.shared::cta.b64 _, {}, {expected_bytes}",
                    self.address(operands)
                )
            }
            Instruction::AwaitPhase => {
                let (barrier, parity) = (self.address(operands), self.bits(operands[2]));
                let (again, has_ended) = (self.label(), self.temporary(File::Predicate));
                self.place(&again);
                instruction!(
                    self,
                    "mbarrier.try_wait.parity.shared::cta.b64 {has_ended}, {barrier}, {parity}"
                );
                format!("@!{has_ended} bra {again}")
            }
            Instruction::LoadWindow(map) => {
                let (to, barrier, rank) =
                    (self.address(operands), self.address(&operands[2..]), operands.len() - 4);
                let window = format!("[{}, {}]", self.tensor_map(map), self.list(&operands[4..]));
                format!(
                    "cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes {to}, {window}, {barrier}"
                )
            }
            Instruction::StoreWindow(map) => {
                let window = format!("[{}, {}]", self.tensor_map(map), self.list(&operands[2..]));
                format!(
                    "cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group {window}, {}",
                    operands.len() - 2,
                    self.address(operands)
                )
            }
            Instruction::CommitWindowStores => "cp.async.bulk.commit_group".to_owned(),
            Instruction::AwaitWindowStores(pending) => format!("cp.async.bulk.wait_group.read {pending}"),
            Instruction::PublishShared => "fence.proxy.async.shared::cta".to_owned(),
            Instruction::SetRegisters { count, grows } => {
                format!("setmaxnreg.{}.sync.aligned.u32 {count}", if grows { "inc" } else { "dec" })
            }
            Instruction::BeginProducts => "wgmma.fence.sync.aligned".to_owned(),
            Instruction::GroupProduct(product) => self.group_product(product, operands),
            Instruction::CommitProducts => "wgmma.commit_group.sync.aligned".to_owned(),
            Instruction::AwaitProducts(pending) => format!("wgmma.wait_group.sync.aligned {pending}"),
        };
        match guard {
            Some(guard) => instruction!(self, "@{} {text}", self.name(guard)),
            None => self.line(&text),
        }
    }

    fn group_product(&mut self, product: GroupProduct, operands: &[Reg]) -> String {
        let (totals, rest) = operands.split_at(product.columns as usize / 2);
        let (a, order_of_a) = match product.a {
            Some(a) => (self.descriptor(rest[0], a), format!("{}, ", u8::from(a.transposed))),
            None => (self.list(&rest[..4]), String::new()),
        };
        let (totals, b) = (self.list(totals), self.descriptor(rest[rest.len() - 1], product.b));
        let (depth, sum, factor) = product_form(product.dtype);
        let shape = format!("m64n{}k{depth}.{sum}.{factor}.{factor}", product.columns);
        let signs_and_orders = match product.dtype.bytes() {
            _ if product.dtype.is_integer() => String::new(),
            1 => ", 1, 1".to_owned(),
            _ => format!(", 1, 1, {order_of_a}{}", u8::from(product.b.transposed)),
        };
        let keeps = u8::from(product.accumulates);
        format!("wgmma.mma_async.sync.aligned.{shape} {totals}, {a}, {b}, {keeps}{signs_and_orders}")
    }

    fn descriptor(&mut self, low_half: Reg, descriptor: Descriptor) -> String {
        let (whole, high_half) = (self.temporary(File::Double), self.temporary(File::Word));
        instruction!(self, "mov.b32 {high_half}, {:#x}", descriptor.high_half);
        instruction!(self, "mov.b64 {whole}, {{{}, {high_half}}}", self.register(low_half));
        whole
    }

    /// The first two operands as an address.
    fn address(&mut self, operands: &[Reg]) -> String {
        format!("[{}+{}]", self.register(operands[0]), self.bits(operands[1]))
    }

    /// The type and the registers of an access.
    fn vector(&mut self, elements: &[Reg]) -> (String, String) {
        let kind = in_memory(self.dtype(elements[0]));
        match elements {
            &[element] => (kind, self.register(element)),
            _ => (format!("v{}.{kind}", elements.len()), self.list(elements)),
        }
    }
}

/// The depth of a product of `dtype`, and the names of its totals' type and of its own.
fn product_form(dtype: DType) -> (u32, &'static str, &'static str) {
    match dtype {
        DType::I8 => (32, "s32", "s8"),
        DType::U8 => (32, "s32", "u8"),
        DType::F8E4M3 => (32, "f32", "e4m3"),
        DType::F8E5M2 => (32, "f32", "e5m2"),
        _ => (16, "f32", dtype.name()),
    }
}

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Global(_) => "global",
        Space::Constant(_) => "global.nc",
        Space::Shared(_) => "shared",
    }
}

fn matrices(count: usize, transposed: bool) -> String {
    format!("sync.aligned.m8n8.x{count}{}.shared.b16", if transposed { ".trans" } else { "" })
}

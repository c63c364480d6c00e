//! `cp.async.bulk.tensor`: copies of boxes by the tensor memory accelerator.

use super::memory::skip_policy;
use super::{Action, effect};
use crate::machine::{
    Access, Address, At, Block, CHUNK, Demands, PARAMETER_BASE, PARAMETER_WINDOW, Problem, Register,
    SHARED_BASE, Stamp, Stream, Wait, check_alignment,
};
use crate::ptx::{Decoded, Decoder};
use crate::tensor_map::{self, Piece};
use crate::{Fault, FaultKind};

pub(crate) struct TensorLoad {
    pub at: At,
    barrier: u64,
    pieces: Vec<Piece>,
}

struct TensorStore {
    pc: usize,
    /// How many groups its thread had committed before.
    group: usize,
    /// Empty once the bytes have moved.
    pieces: Vec<Piece>,
}

/// The stores that one thread has not yet waited for.
#[derive(Default)]
pub(crate) struct TensorStores {
    pending: Vec<TensorStore>,
    /// The time of each commit.
    commits: Vec<u32>,
}

impl TensorStores {
    /// The instruction of one of them.
    pub(crate) fn unfinished(&self) -> Option<usize> {
        self.pending.first().map(|store| store.pc)
    }
}

pub(super) fn bulk(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.needs_sm_90()?;
    decoder.require(&["async"])?;
    match decoder.one_of(&["tensor", "commit_group", "wait_group"])? {
        "tensor" => {
            let rank = usize::from(decoder.one_of(&["1d", "2d", "3d", "4d", "5d"])?.as_bytes()[0] - b'0');
            decoder.flag("tile");
            decoder.require(&["global"])?;
            let action = if decoder.flag("bulk_group") { store(rank, decoder) } else { load(rank, decoder) }?;
            skip_policy(decoder).map(|()| action)
        }
        "commit_group" => Ok(effect(|block, at| {
            at.each_lane(|lane| {
                block.tensor_stores.entry(at.thread(lane)).or_default().commits.push(block.order.tick());
                Ok(())
            })
        })),
        _ => {
            let (only_reads, spared) = (decoder.flag("read"), decoder.immediate()? as usize);
            Ok(effect(move |block, at| {
                at.each_lane(|lane| block.await_stores(at.thread(lane), spared, only_reads))
            }))
        }
    }
}

/// The operands that say which box goes where.
struct Window {
    map: Address,
    corner: Vec<Register>,
    shared: Address,
}

impl Window {
    fn pieces(
        &self,
        block: &mut Block,
        warp: usize,
        lane: usize,
        stores: bool,
    ) -> Result<Vec<Piece>, Problem> {
        let registers = &block.warps[warp].registers;
        let address = registers.address(self.map, lane);
        check_alignment(address, 64)?;
        let bytes = match address.checked_sub(PARAMETER_WINDOW + PARAMETER_BASE) {
            Some(offset) => block.launch.parameter.get(offset as usize..),
            None => block
                .global
                .near(address)
                .and_then(|region| region.slice(address, 128))
                .ok()
                .map(|bytes| &*bytes),
        };
        let map = bytes.and_then(<[u8]>::first_chunk).and_then(tensor_map::decode);
        let map = map.filter(|map| map.rank as usize == self.corner.len()).ok_or_else(|| {
            let message = format!("no tensor map of rank {} lies at this generic address", self.corner.len());
            Problem::new(FaultKind::InvalidTensorMap, message).at(address)
        })?;
        let mut corner = [0; 5];
        for (coordinate, &register) in corner.iter_mut().zip(&self.corner) {
            *coordinate = i64::from(registers.get(register, lane) as i32);
        }
        if corner[0] * i64::from(map.element_bytes) % 16 != 0 {
            let message = format!("a box must start at a multiple of 16 bytes, not at element {}", corner[0]);
            return Err(Problem::new(FaultKind::MisalignedAddress, message));
        } else if stores && corner.iter().any(|&coordinate| coordinate < 0) {
            return Err(Problem::operand(format!(
                "a tensor store cannot start at {:?}",
                &corner[..self.corner.len()]
            )));
        }
        let reaches_end = corner[0] + i64::from(map.box_extents[0]) > map.extents[0].cast_signed();
        if stores && reaches_end && !(map.extents[0] * u64::from(map.element_bytes)).is_multiple_of(16) {
            let message = "a tensor store writes whole vectors of 16 bytes, and this row ends inside one";
            return Err(Problem::new(FaultKind::StrayAddress, message.to_owned()));
        }
        let shared = registers.address(self.shared, lane);
        check_alignment(shared, 128)?;
        block.shared.offset(shared, tensor_map::box_bytes(&map))?;
        Ok(tensor_map::pieces(&map, corner, shared))
    }
}

fn load(rank: usize, decoder: &mut Decoder) -> Decoded<Action> {
    decoder.one_of(&["shared::cluster", "shared::cta"])?;
    decoder.require(&["mbarrier::complete_tx::bytes"])?;
    let (shared, (map, corner), barrier) =
        (decoder.address()?, decoder.address_with_coordinates(rank)?, decoder.address()?);
    let window = Window { map, corner, shared };
    Ok(effect(move |block, at| {
        at.each_lane(|lane| {
            let barrier = block.warps[at.warp].registers.address(barrier, lane);
            block.check_mbarrier(at, lane, barrier)?;
            let pieces = window.pieces(block, at.warp, lane, false)?;
            let reading = Access::by_thread(&block.order, at.thread(lane), at.pc);
            let writing = reading.through(block.mbarriers[&barrier].agent, Stamp::PENDING);
            for piece in &pieces {
                block.shared.claim(piece.shared, CHUNK, &writing)?;
                if piece.inside > 0 {
                    block.global.near(piece.global)?.read(
                        piece.global,
                        piece.inside,
                        &reading,
                        Demands::default(),
                    )?;
                }
            }
            let load = TensorLoad { at, barrier, pieces };
            if block.completes_at_once() {
                return block.complete_load(&load);
            }
            block.tensor_loads.push(load);
            Ok(())
        })
    }))
}

fn store(rank: usize, decoder: &mut Decoder) -> Decoded<Action> {
    decoder.require(&["shared::cta"])?;
    let ((map, corner), shared) = (decoder.address_with_coordinates(rank)?, decoder.address()?);
    let window = Window { map, corner, shared };
    Ok(effect(move |block, at| {
        at.each_lane(|lane| {
            let thread = at.thread(lane);
            let mut pieces = window.pieces(block, at.warp, lane, true)?;
            pieces.retain(|piece| piece.inside > 0);
            let agents = [Stream::StoreReads { thread }, Stream::StoreWrites { thread }]
                .map(|of| block.order.agent(of));
            let issuing = Access::by_thread(&block.order, thread, at.pc);
            let [reading, writing] = agents.map(|agent| issuing.through(agent, block.order.now));
            let demands = Demands { written: true, fenced: true, unwritten: false };
            for piece in &pieces {
                block.shared.read(piece.shared, piece.inside, &reading, demands)?;
                block.global.near(piece.global)?.claim(piece.global, piece.inside, &writing)?;
            }
            if block.completes_at_once() {
                block.write_out(&std::mem::take(&mut pieces))?;
            }
            let stores = block.tensor_stores.entry(thread).or_default();
            stores.pending.push(TensorStore { pc: at.pc, group: stores.commits.len(), pieces });
            Ok(())
        })
    }))
}

impl Block<'_> {
    /// Completes one of the loads that a warp is waiting for, if there is any.
    pub(crate) fn complete_a_tensor_load(&mut self) -> Result<bool, Fault> {
        let is_awaited = |&place: &usize| {
            let wait = Some(Wait::Phase(self.tensor_loads[place].barrier));
            self.warps.iter().flat_map(|warp| &warp.paths).any(|path| path.wait == wait)
        };
        let awaited: Vec<usize> = (0..self.tensor_loads.len()).filter(is_awaited).collect();
        let Some(place) = self.random.choice(awaited) else { return Ok(false) };
        let load = self.tensor_loads.remove(place);
        self.complete_load(&load).map_err(|problem| self.report(problem, load.at.warp, load.at.pc))?;
        Ok(true)
    }

    fn complete_load(&mut self, load: &TensorLoad) -> Result<(), Problem> {
        let barrier = self.mbarriers.get_mut(&load.barrier).expect("it was checked when the load was issued");
        let stamp = Stamp::new(barrier.agent, self.order.tick(), load.at.pc);
        for piece in &load.pieces {
            let (copied, zeros) = self.shared.slice(piece.shared, CHUNK)?.split_at_mut(piece.inside);
            zeros.fill(0);
            if piece.inside > 0 {
                copied.copy_from_slice(self.global.near(piece.global)?.slice(piece.global, piece.inside)?);
            }
            self.shared.shadow.complete((piece.shared - SHARED_BASE) as usize, CHUNK, stamp);
        }
        barrier.receive(load.pieces.len() * CHUNK, load.at, stamp.time);
        Ok(())
    }

    fn write_out(&mut self, pieces: &[Piece]) -> Result<(), Problem> {
        for piece in pieces {
            let bytes = self.shared.slice(piece.shared, piece.inside)?;
            self.global.near(piece.global)?.slice(piece.global, piece.inside)?.copy_from_slice(bytes);
        }
        Ok(())
    }

    fn await_stores(&mut self, thread: usize, spared: usize, only_reads: bool) -> Result<(), Problem> {
        let Some(stores) = self.tensor_stores.get_mut(&thread) else { return Ok(()) };
        let Some(last) = stores.commits.len().checked_sub(spared + 1) else { return Ok(()) };
        let time = stores.commits[last];
        let due: Vec<_> = stores.pending.extract_if(.., |store| store.group <= last).collect();
        let streams = [Stream::StoreReads { thread }, Stream::StoreWrites { thread }];
        for &stream in &streams[..if only_reads { 1 } else { 2 }] {
            let agent = self.order.agent(stream);
            self.order.warps[thread / 32].done.raise(agent, time);
        }
        due.iter().try_for_each(|store| self.write_out(&store.pieces))
    }
}

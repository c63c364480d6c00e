//! Where an entry's parameters lie in the bytes that it is given: its tensor maps, then eight bytes for each
//! register of the host that it reads.

use crate::machine::gpu::Grid;
use crate::machine::{Block, Program, Reg};

pub(super) const MAP_BYTES: usize = 128;
pub(super) const MAX_BYTES: usize = 4096;

pub(super) struct Parameters {
    pub(super) fields: Vec<(usize, Reg)>,
    /// Never zero.
    pub(super) bytes: usize,
}

impl Parameters {
    pub(super) fn of(program: &Program, grid: &Grid, body: &Block) -> Self {
        let first = grid.maps.len() * MAP_BYTES;
        let fields: Vec<(usize, Reg)> = (first..).step_by(8).zip(program.free_regs(body)).collect();
        Self { bytes: first + 8 * fields.len().max(1), fields }
    }
}

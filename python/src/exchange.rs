//! One rank's part in a change of layout, for `tegula.distributed`.

use std::ops::Range;

use pyo3::prelude::*;
use tegula_exchange::{Layout, Piece, Placement, Reshard};

use crate::errors::ArgumentValueError;

/// A mesh's shape, its ranks, and the dimension that each of its own shards, or `None` if it replicates.
type Mesh = (Vec<usize>, Vec<u32>, Vec<Option<usize>>);
/// A start and an end in each dimension of the whole tensor.
type Region = Vec<(u64, u64)>;
/// The peer and region of each send, and of each receive.
type Round = (Vec<(u32, Region)>, Vec<(u32, Region)>);
/// What the rank holds before, what it holds afterwards, what it keeps, and its share of each round.
type Part = (Option<Region>, Option<Region>, Option<Region>, Vec<Round>);

#[pyfunction]
pub(crate) fn plan_reshard(
    py: Python<'_>,
    shape: Vec<u64>,
    element_bytes: u64,
    source: Mesh,
    target: Mesh,
    staging_bytes: u64,
    rank: u32,
) -> PyResult<Part> {
    let plan = || {
        let reshard = Reshard::new(&shape, element_bytes, &layout(&source)?, &layout(&target)?)?;
        part(&reshard, staging_bytes, rank)
    };
    py.detach(plan).map_err(|error| ArgumentValueError::new_err(format!("`reshard`: {error}")))
}

fn layout((shape, ranks, axes): &Mesh) -> tegula_exchange::Result<Layout> {
    let placements = axes.iter().map(|axis| axis.map_or(Placement::Replicate, Placement::Shard));
    Layout::new(shape, ranks, &Vec::from_iter(placements))
}

fn part(reshard: &Reshard, staging_bytes: u64, rank: u32) -> tegula_exchange::Result<Part> {
    let own = |pieces: &Vec<Piece>| -> Round {
        let sent = pieces.iter().filter(|piece| piece.source() == rank);
        let received = pieces.iter().filter(|piece| piece.destination() == rank);
        (
            sent.map(|piece| (piece.destination(), pairs(piece.region()))).collect(),
            received.map(|piece| (piece.source(), pairs(piece.region()))).collect(),
        )
    };
    let rounds = reshard.rounds(staging_bytes)?.iter().map(own).collect();
    let [before, after, kept] =
        [reshard.source_region(rank), reshard.target_region(rank), reshard.kept(rank)]
            .map(|region| region.as_deref().map(pairs));
    Ok((before, after, kept, rounds))
}

fn pairs(region: &[Range<u64>]) -> Region {
    region.iter().map(|range| (range.start, range.end)).collect()
}

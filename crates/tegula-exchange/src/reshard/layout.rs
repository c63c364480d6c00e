//! Which rank holds which part of a tensor.

use std::collections::HashSet;
use std::ops::Range;

use crate::error::{Error, Result};
use crate::fabric::MAX_TILES;

/// The most dimensions of a tensor or a mesh.
pub(super) const MAX_DIMENSIONS: usize = 64;

/// A box of a tensor: a range of indices in each dimension.
pub(super) type Region = Vec<Range<u64>>;

/// What one dimension of a mesh does with a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// Every rank along it holds the same.
    Replicate,
    /// It cuts this dimension of the tensor as `torch.chunk` does: into parts of the length divided by the
    /// ranks, rounded up. So the last may be short or empty.
    Shard(usize),
}

/// A mesh of ranks, and a placement for each of its dimensions. Earlier dimensions cut first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    dimensions: Vec<(usize, Placement)>,
    pub(super) ranks: Vec<u32>,
}

/// A part of the tensor that is not empty, and all who hold it.
#[derive(Clone, Debug)]
pub(super) struct Shard {
    pub(super) region: Region,
    /// In order.
    pub(super) holders: Vec<u32>,
}

impl Layout {
    /// `ranks` fills a mesh of the shape `mesh` in row-major order.
    pub fn new(mesh: &[usize], ranks: &[u32], placements: &[Placement]) -> Result<Self> {
        let size = mesh.iter().try_fold(1usize, |size, &extent| size.checked_mul(extent));
        let mut seen = HashSet::new();
        let problem = if mesh.len() > MAX_DIMENSIONS {
            format!("a mesh has at most {MAX_DIMENSIONS} dimensions")
        } else if mesh.len() != placements.len() {
            format!("a mesh of the shape {mesh:?} takes {} placements, not {}", mesh.len(), placements.len())
        } else if ranks.is_empty() {
            "a mesh needs a rank".to_owned()
        } else if size != Some(ranks.len()) {
            format!("{} ranks do not fill a mesh of the shape {mesh:?}", ranks.len())
        } else if let Some(rank) = ranks.iter().find(|&&rank| rank >= MAX_TILES) {
            format!("there is no rank {rank}; the last is {}", MAX_TILES - 1)
        } else if let Some(rank) = ranks.iter().find(|&rank| !seen.insert(rank)) {
            format!("rank {rank} is in the mesh twice")
        } else {
            let dimensions = mesh.iter().copied().zip(placements.iter().copied()).collect();
            return Ok(Self { dimensions, ranks: ranks.to_vec() });
        };
        Err(Error::input(problem))
    }

    pub(super) fn check(&self, shape: &[u64]) -> Result<()> {
        self.dimensions.iter().try_for_each(|&(_, placement)| match placement {
            Placement::Shard(axis) if axis >= shape.len() => Err(Error::input(format_args!(
                "a tensor of the shape {shape:?} has no dimension {axis} to shard"
            ))),
            _ => Ok(()),
        })
    }

    /// What a rank of the mesh holds.
    pub(super) fn region_of(&self, shape: &[u64], rank: u32) -> Option<Region> {
        let mut place = self.ranks.iter().position(|&other| other == rank)?;
        let (mut region, mut stride) = (whole(shape), self.ranks.len());
        for &(extent, placement) in &self.dimensions {
            stride /= extent;
            if let Placement::Shard(axis) = placement {
                region[axis] = chunk(&region[axis], extent, place / stride);
            }
            place %= stride;
        }
        Some(region)
    }

    /// The shards that meet `wanted`, each with its place in the mesh: that of its first holder.
    pub(super) fn shards_meeting(&self, shape: &[u64], wanted: &Region) -> Vec<(usize, Region)> {
        if wanted.iter().any(Range::is_empty) {
            return Vec::new();
        }
        let (mut found, mut stride) = (vec![(0, whole(shape))], self.ranks.len());
        for &(extent, placement) in &self.dimensions {
            stride /= extent;
            let Placement::Shard(axis) = placement else { continue };
            let cut = found.iter().flat_map(|(place, region)| {
                let (own, wanted) = (&region[axis], &wanted[axis]);
                let index =
                    |at: u64| ((at - own.start) / (own.end - own.start).div_ceil(extent as u64)) as usize;
                (index(own.start.max(wanted.start))..=index(own.end.min(wanted.end) - 1)).map(move |index| {
                    let mut part = region.clone();
                    part[axis] = chunk(own, extent, index);
                    (place + index * stride, part)
                })
            });
            found = cut.collect();
        }
        found
    }

    /// Every shard, by its place in the mesh.
    pub(super) fn shards(&self, shape: &[u64]) -> Vec<(usize, Shard)> {
        let (mut replicas, mut stride) = (vec![0], self.ranks.len());
        for &(extent, placement) in &self.dimensions {
            stride /= extent;
            if placement == Placement::Replicate {
                let spread =
                    replicas.iter().flat_map(|offset| (0..extent).map(move |index| offset + index * stride));
                replicas = spread.collect();
            }
        }
        let shards = self.shards_meeting(shape, &whole(shape)).into_iter().map(|(place, region)| {
            let mut holders = Vec::from_iter(replicas.iter().map(|offset| self.ranks[place + offset]));
            holders.sort_unstable();
            (place, Shard { region, holders })
        });
        shards.collect()
    }
}

fn whole(shape: &[u64]) -> Region {
    shape.iter().map(|&extent| 0..extent).collect()
}

fn chunk(range: &Range<u64>, parts: usize, index: usize) -> Range<u64> {
    let size = (range.end - range.start).div_ceil(parts as u64);
    let edge = |index: usize| range.end.min(range.start + size * index as u64);
    edge(index)..edge(index + 1)
}

pub(super) fn volume(region: &[Range<u64>]) -> u64 {
    region.iter().map(|range| range.end - range.start).product()
}

/// The outermost dimension along which a region can be cut, and the elements at each of its indices.
pub(super) fn outermost_cut(region: &Region) -> Option<(usize, u64)> {
    let axis = region.iter().position(|range| range.end - range.start > 1)?;
    Some((axis, volume(&region[axis + 1..])))
}

/// Takes the first `count` indices along `axis` out of a region.
pub(super) fn take_front(region: &mut Region, axis: usize, count: u64) -> Region {
    let mut front = region.clone();
    region[axis].start += count;
    front[axis].end = region[axis].start;
    front
}

//! From two layouts of a tensor to the fewest bytes that must move between them.

mod layout;
mod rounds;
mod transfers;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

pub use self::layout::{Layout, Placement};
use self::layout::{MAX_DIMENSIONS, Region, Shard, outermost_cut, take_front, volume};
use crate::error::{Error, ErrorKind, Result};

/// Leaves room for a source and a target shard below the last address.
const MAX_TENSOR_BYTES: u64 = 1 << 46;
/// The most pieces, messages or transfers of one change of layout.
const MAX_PIECES: usize = 1 << 22;

/// A change of a tensor's layout. Each rank receives exactly the elements that it needs and does not hold.
///
/// ```
/// use tegula_exchange::{Layout, Placement, Reshard};
///
/// let by_rows = Layout::new(&[2], &[0, 1], &[Placement::Shard(0)])?;
/// let by_columns = Layout::new(&[2], &[0, 1], &[Placement::Shard(1)])?;
/// let reshard = Reshard::new(&[4, 6], 4, &by_rows, &by_columns)?;
/// assert_eq!(reshard.bytes_moved(), 2 * (2 * 3) * 4);
/// assert_eq!(reshard.kept(1), Some(vec![2..4, 3..6]));
/// # Ok::<(), tegula_exchange::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reshard {
    shape: Vec<u64>,
    element_bytes: u64,
    from: Layout,
    to: Layout,
    sources: Vec<Shard>,
    targets: Vec<Shard>,
    /// For each source shard, what others need of it.
    needs: Vec<Vec<Need>>,
}

/// Where a source shard meets a target shard, and the holders of the target that lack it.
#[derive(Clone, Debug)]
struct Need {
    region: Region,
    target: usize,
    destinations: Vec<u32>,
}

/// A need, or part of one, and the replica that meets it.
struct Delivery {
    sender: u32,
    source: usize,
    need: Need,
}

/// A box of the tensor that one rank sends to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    source: u32,
    destination: u32,
    region: Region,
}

impl Piece {
    /// The rank that sends.
    pub fn source(&self) -> u32 {
        self.source
    }

    /// The rank that receives.
    pub fn destination(&self) -> u32 {
        self.destination
    }

    /// Its indices in each dimension of the whole tensor.
    pub fn region(&self) -> &[Range<u64>] {
        &self.region
    }
}

impl Reshard {
    /// The two layouts may have any ranks in common, or none.
    pub fn new(shape: &[u64], element_bytes: u64, from: &Layout, to: &Layout) -> Result<Self> {
        if element_bytes == 0 {
            return Err(Error::input("an element has at least one byte"));
        }
        let bytes = shape.iter().try_fold(element_bytes, |bytes, &extent| bytes.checked_mul(extent.max(1)));
        if shape.len() > MAX_DIMENSIONS || bytes.is_none_or(|bytes| bytes > MAX_TENSOR_BYTES) {
            let message = format_args!("a tensor has at most {MAX_DIMENSIONS} dimensions and 2^46 bytes");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        from.check(shape)?;
        to.check(shape)?;
        let (places, sources): (Vec<_>, Vec<_>) = from.shards(shape).into_iter().unzip();
        let targets = Vec::from_iter(to.shards(shape).into_iter().map(|(_, shard)| shard));
        let mut needs = vec![Vec::new(); sources.len()];
        let mut count = 0;
        for (target, shard) in targets.iter().enumerate() {
            for (place, region) in from.shards_meeting(shape, &shard.region) {
                let source = places.partition_point(|&other| other < place);
                let lacks = |rank: &u32| sources[source].holders.binary_search(rank).is_err();
                let destinations = Vec::from_iter(shard.holders.iter().copied().filter(lacks));
                count += destinations.len();
                check_piece_count(count)?;
                if !destinations.is_empty() {
                    needs[source].push(Need {
                        region: overlap(&region, &shard.region),
                        target,
                        destinations,
                    });
                }
            }
        }
        Ok(Self {
            shape: shape.to_vec(),
            element_bytes,
            from: from.clone(),
            to: to.clone(),
            sources,
            targets,
            needs,
        })
    }

    /// The bytes that all ranks together receive. No plan can move fewer.
    pub fn bytes_moved(&self) -> u64 {
        let elements =
            self.needs.iter().flatten().map(|need| volume(&need.region) * need.destinations.len() as u64);
        elements.sum::<u64>() * self.element_bytes
    }

    /// The indices that a rank holds before, if it is in the first mesh. They may be empty.
    pub fn source_region(&self, rank: u32) -> Option<Vec<Range<u64>>> {
        self.from.region_of(&self.shape, rank)
    }

    /// The indices that a rank holds afterwards, if it is in the second mesh. They may be empty.
    pub fn target_region(&self, rank: u32) -> Option<Vec<Range<u64>>> {
        self.to.region_of(&self.shape, rank)
    }

    /// The indices that a rank holds both before and afterwards, and so copies for itself, if there are any.
    pub fn kept(&self, rank: u32) -> Option<Vec<Range<u64>>> {
        let region = overlap(&self.source_region(rank)?, &self.target_region(rank)?);
        (!region.iter().any(Range::is_empty)).then_some(region)
    }

    /// The number of ranks up to the highest in either mesh.
    pub fn rank_count(&self) -> u32 {
        self.from.ranks.iter().chain(&self.to.ranks).max().map_or(0, |last| last + 1)
    }

    /// Chooses a sender for each need. Without multicast, each delivery has one destination.
    fn deliveries(&self, multicast: bool) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        for (source, needs) in self.needs.iter().enumerate() {
            let separate = needs.iter().flat_map(|need| {
                let groups = need.destinations.chunks(if multicast { usize::MAX } else { 1 });
                groups.map(|group| Need {
                    region: need.region.clone(),
                    destinations: group.to_vec(),
                    ..*need
                })
            });
            let deliver = |sender, need| deliveries.push(Delivery { sender, source, need });
            spread(separate.collect(), &self.sources[source].holders, deliver);
        }
        deliveries
    }
}

/// Gives the largest need to the least loaded replica, and cuts it where it would exceed that one's share.
fn spread(mut needs: Vec<Need>, replicas: &[u32], mut deliver: impl FnMut(u32, Need)) {
    needs.sort_by_key(|need| volume(&need.region));
    let total: u64 = needs.iter().map(|need| volume(&need.region)).sum();
    // A receiver takes as long as its largest need whoever sends it, so smaller shares would gain nothing.
    let share =
        total.div_ceil(replicas.len() as u64).max(needs.last().map_or(0, |need| volume(&need.region)));
    let mut loads = BinaryHeap::from_iter(replicas.iter().map(|&rank| Reverse((0, rank))));
    while let Some(mut need) = needs.pop()
        && let Some(Reverse((load, sender))) = loads.pop()
    {
        let room = share.saturating_sub(load);
        if let Some((axis, slab)) = outermost_cut(&need.region)
            && (slab..volume(&need.region)).contains(&room)
        {
            let front = take_front(&mut need.region, axis, room / slab);
            needs.push(need.clone());
            need.region = front;
        }
        loads.push(Reverse((load + volume(&need.region), sender)));
        deliver(sender, need);
    }
}

fn overlap(first: &Region, second: &Region) -> Region {
    first.iter().zip(second).map(|(one, other)| one.start.max(other.start)..one.end.min(other.end)).collect()
}

fn check_piece_count(count: usize) -> Result<()> {
    if count <= MAX_PIECES {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::TooLarge,
        format_args!("this change of layout takes more than {MAX_PIECES} pieces"),
    ))
}

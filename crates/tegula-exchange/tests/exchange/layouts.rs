//! Changes of layout, against following every element.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use fastrand::Rng;
use tegula_exchange::Placement::{Replicate, Shard};
use tegula_exchange::{ErrorKind, Fabric, Layout, Placement, Reshard};

use crate::support::{ipu, scheduled};

const RANKS: u32 = 12;

/// The indices of a region in row-major order.
fn indices(region: &[Range<u64>]) -> Vec<Vec<u64>> {
    region.iter().fold(vec![vec![]], |prefixes, range| {
        prefixes.iter().flat_map(|prefix| range.clone().map(move |at| [prefix, &[at][..]].concat())).collect()
    })
}

fn held(region: Option<Vec<Range<u64>>>) -> Vec<Vec<u64>> {
    region.map_or(Vec::new(), |region| indices(&region))
}

fn random_reshard(seed: u64, element_bytes: u64) -> Reshard {
    let mut random = Rng::with_seed(seed);
    let shape = Vec::from_iter((0..random.usize(..4)).map(|_| random.u64(..10)));
    let [from, to] = [(); 2].map(|()| {
        let mesh = Vec::from_iter((0..random.usize(1..3)).map(|axis| random.usize(1..5 - axis)));
        let mut ranks = Vec::from_iter(0..RANKS);
        random.shuffle(&mut ranks);
        let placement = |_| {
            Some(random.usize(..=shape.len())).filter(|&axis| axis < shape.len()).map_or(Replicate, Shard)
        };
        let placements = Vec::from_iter(mesh.iter().map(placement));
        Layout::new(&mesh, &ranks[..mesh.iter().product()], &placements).unwrap()
    });
    Reshard::new(&shape, element_bytes, &from, &to).unwrap()
}

/// Each rank, with each element that it needs and lacks.
fn lacking(reshard: &Reshard) -> HashSet<(u32, Vec<u64>)> {
    let of_rank = |rank| {
        let before = held(reshard.source_region(rank));
        let (kept, lacked): (Vec<_>, Vec<_>) =
            held(reshard.target_region(rank)).into_iter().partition(|index| before.contains(index));
        assert_eq!(held(reshard.kept(rank)), kept);
        lacked.into_iter().map(move |index| (rank, index))
    };
    (0..RANKS).flat_map(of_rank).collect()
}

fn line(ranks: Range<u32>, placement: Placement) -> Layout {
    Layout::new(&[ranks.len()], &Vec::from_iter(ranks), &[placement]).unwrap()
}

#[test]
fn shards_are_cut_as_torch_chunk_cuts_them() {
    let nested = Layout::new(&[2, 2], &[3, 2, 1, 0], &[Shard(0), Shard(0)]).unwrap();
    let reshard = Reshard::new(&[5], 4, &line(0..4, Shard(0)), &nested).unwrap();
    assert_eq!(
        [0, 1, 2, 3].map(|rank| reshard.source_region(rank).unwrap().remove(0)),
        [0..2, 2..4, 4..5, 5..5]
    );
    assert_eq!(
        [3, 2, 1, 0].map(|rank| reshard.target_region(rank).unwrap().remove(0)),
        [0..2, 2..3, 3..4, 4..5]
    );
    assert_eq!(reshard.target_region(4), None);
}

#[test]
fn rounds_deliver_what_is_lacking_once_and_within_the_cap() {
    for seed in 0..500 {
        let (reshard, cap) = (random_reshard(seed, 2), [2, 6, 50, u64::MAX][seed as usize % 4]);
        let mut lacking = lacking(&reshard);
        assert_eq!(reshard.bytes_moved(), 2 * lacking.len() as u64, "seed {seed}");
        for round in reshard.rounds(cap).unwrap() {
            let mut staged = [0; RANKS as usize];
            for piece in round {
                let at_source = held(reshard.source_region(piece.source()));
                for index in indices(piece.region()) {
                    assert!(
                        at_source.contains(&index) && lacking.remove(&(piece.destination(), index)),
                        "seed {seed}"
                    );
                    staged[piece.source() as usize] += 2;
                    staged[piece.destination() as usize] += 2;
                }
            }
            assert!(staged.iter().all(|&bytes| bytes <= cap), "seed {seed}");
        }
        assert!(lacking.is_empty(), "seed {seed}");
    }
}

#[test]
fn transfers_put_each_lacking_element_in_its_place() {
    for seed in 0..500 {
        let reshard = random_reshard(seed, 4);
        let fabric = [ipu(RANKS), ipu(RANKS).with_max_words(3), Fabric::ranks(RANKS).unwrap()]
            [seed as usize % 3]
            .clone();
        let mut lacking = lacking(&reshard);
        for transfer in reshard.phase(&fabric).unwrap().transfers() {
            let words = |shard: &[Vec<u64>], address: u64| {
                shard[address as usize / 4..][..transfer.words() as usize].to_vec()
            };
            let sent = words(&held(reshard.source_region(transfer.source())), transfer.source_addresses()[0]);
            for &(tile, address) in transfer.destinations() {
                assert_eq!(
                    words(&held(reshard.target_region(tile)), address - reshard.target_address()),
                    sent
                );
                assert!(sent.iter().all(|index| lacking.remove(&(tile, index.clone()))), "seed {seed}");
            }
        }
        assert!(lacking.is_empty(), "seed {seed}");
    }
}

#[test]
fn replicas_share_the_sending() {
    let reshard = Reshard::new(&[600, 10], 4, &line(0..2, Replicate), &line(2..5, Shard(0))).unwrap();
    let mut sent = HashMap::new();
    for piece in reshard.rounds(u64::MAX).unwrap().concat() {
        *sent.entry(piece.source()).or_insert(0) += indices(piece.region()).len();
    }
    assert_eq!(sent, HashMap::from([(0, 3000), (1, 3000)]));
}

#[test]
fn a_gather_is_one_multicast_from_each_tile_where_the_fabric_has_them() {
    let reshard = Reshard::new(&[8, 100], 4, &line(0..8, Shard(0)), &line(0..8, Replicate)).unwrap();
    for (fabric, count) in [(ipu(8), 8), (Fabric::ranks(8).unwrap(), 56)] {
        let phase = reshard.phase(&fabric).unwrap();
        assert_eq!(phase.len(), count);
        scheduled(&fabric, &phase);
    }
}

#[test]
fn a_request_that_makes_no_sense_is_refused() {
    for (mesh, ranks) in
        [(&[2][..], &[0][..]), (&[2], &[1, 1]), (&[0], &[]), (&[1], &[1 << 16]), (&[1, 1], &[0])]
    {
        assert!(Layout::new(mesh, ranks, &[Replicate]).is_err(), "{mesh:?} of {ranks:?}");
    }
    let (rows, columns) = (line(0..2, Shard(0)), line(0..2, Shard(1)));
    let reshard = |shape: &[u64], bytes| Reshard::new(shape, bytes, &rows, &columns);
    assert_eq!(reshard(&[4], 4).unwrap_err().kind(), ErrorKind::Input);
    assert_eq!(reshard(&[4, 4], 0).unwrap_err().kind(), ErrorKind::Input);
    assert_eq!(reshard(&[1 << 40, 1 << 40], 4).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(reshard(&[1 << 30, 2], 4).unwrap().phase(&ipu(2)).unwrap_err().kind(), ErrorKind::TooLarge);
    assert!(reshard(&[4, 4], 4).unwrap().rounds(3).is_err());
    assert!(reshard(&[4, 4], 4).unwrap().phase(&ipu(1)).is_err());
    assert!(
        reshard(&[4, 6], 2).unwrap().phase(&ipu(2)).unwrap_err().to_string().contains("whole, aligned words")
    );
    assert!(reshard(&[4, 8], 2).unwrap().phase(&ipu(2)).is_ok());
}

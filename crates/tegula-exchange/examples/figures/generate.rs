//! Phases of any size, over the whole chip.

use tegula_exchange::{Phase, Transfer};

pub(crate) const TILES: u32 = 1472;
const TARGET_ADDRESS: u64 = 0x80000;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pattern {
    /// Each tile sends runs of 8 words to its next 16, as a change of layout does.
    Strided,
    /// 1 to 64 words between any two tiles.
    Random,
    /// 4 words at a time in random permutations, so that every port is a bottleneck.
    Permutations,
    /// The same with 16 words, sent from the memory element that the first 32 KiB land in.
    Hazards,
    /// As `Random`, but at random addresses within 600 kB, so that many depend on others.
    Dependencies,
}

impl Pattern {
    pub(crate) const ALL: [Self; 5] =
        [Self::Strided, Self::Random, Self::Permutations, Self::Hazards, Self::Dependencies];

    pub(crate) fn phase(self, count: usize) -> Phase {
        let mut random = fastrand::Rng::with_seed(1);
        let mut ring = Vec::from_iter(0..TILES);
        let mut free = vec![TARGET_ADDRESS; ring.len()];
        let mut phase = Phase::new(0);
        for index in 0..count {
            let (round, place) = (index / ring.len(), index % ring.len());
            if place == 0 {
                random.shuffle(&mut ring);
            }
            let neighbours = (ring[place], ring[(place + 1) % ring.len()]);
            let any = random.u32(..TILES);
            let ((source, destination), words) = match self {
                Self::Strided => ((place as u32, (place + 1 + round % 16) as u32 % TILES), 8),
                Self::Random | Self::Dependencies => {
                    ((any, (any + random.u32(1..TILES)) % TILES), random.u32(1..=64))
                }
                Self::Permutations => (neighbours, 4),
                Self::Hazards => (neighbours, 16),
            };
            let next = free[destination as usize];
            free[destination as usize] += 4 * u64::from(words);
            let (from, to) = match self {
                Self::Hazards => (TARGET_ADDRESS, next + 64),
                Self::Dependencies => [(); 2].map(|()| TARGET_ADDRESS + 4 * random.u64(..150_000)).into(),
                _ => (256 * round as u64, next),
            };
            phase.push(Transfer::new(source, &[from], &[(destination, to)], words));
        }
        phase
    }
}

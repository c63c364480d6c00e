//! Matching waves: an order of the jobs in which each wave uses every port at most once.
//!
//! Jobs are the edges of a bipartite graph of send and receive ports, and a wave is a colour of its edges.
//! By Kőnig's theorem there need only be as many waves as the busiest port has jobs, so jobs of equal length
//! fill that port without a gap. A multicast is coloured by one destination; fitting takes care of the rest.

use super::jobs::Jobs;

const FREE: u32 = u32::MAX;
/// Beyond this the ports' loads are too uneven for waves to pay for their table.
const MAX_CELLS_PER_JOB: usize = 8;

struct Colouring<'a> {
    jobs: &'a Jobs,
    wave_count: usize,
    /// The job that each port has in each wave.
    cells: Vec<u32>,
    /// Where the cells of each port start.
    rows: Vec<usize>,
    work: u64,
}

/// The jobs of `order`, wave by wave. Earlier jobs tend to take earlier waves.
///
/// It gives up if the jobs do not suit waves, or after `budget` steps. Either way it adds its steps to
/// `work`.
pub(super) fn in_waves(jobs: &Jobs, mut order: Vec<u32>, budget: u64, work: &mut u64) -> Option<Vec<u32>> {
    let mut colouring = Colouring::new(jobs)?;
    let is_done = order.iter().all(|&job| {
        colouring.add(job);
        colouring.work <= budget
    });
    *work += colouring.work;
    if !is_done {
        return None;
    }
    let mut wave_of = vec![0; jobs.len()];
    for (cell, &job) in colouring.cells.iter().enumerate().filter(|&(_, &job)| job != FREE) {
        wave_of[job as usize] = (cell % colouring.wave_count) as u32;
    }
    order.sort_by_key(|&job| wave_of[job as usize]);
    Some(order)
}

fn ends(jobs: &Jobs, job: u32) -> [u32; 2] {
    let ports = jobs.ports(job);
    [ports[0].line, ports[ports.len() - 1].line]
}

impl<'a> Colouring<'a> {
    fn new(jobs: &'a Jobs) -> Option<Self> {
        let mut degrees = vec![0; jobs.port_count as usize];
        jobs.indices().flat_map(|job| ends(jobs, job)).for_each(|port| degrees[port as usize] += 1);
        let wave_count = *degrees.iter().max()?;
        let mut size = 0;
        let rows = Vec::from_iter(degrees.iter().map(|&degree| {
            let row = size;
            size += if degree > 0 { wave_count } else { 0 };
            row
        }));
        let work = 4 * jobs.len() as u64;
        (size <= MAX_CELLS_PER_JOB * jobs.len()).then(|| Self {
            jobs,
            wave_count,
            cells: vec![FREE; size],
            rows,
            work,
        })
    }

    fn row(&mut self, port: u32) -> &mut [u32] {
        &mut self.cells[self.rows[port as usize]..][..self.wave_count]
    }

    fn first_free_wave(&mut self, port: u32) -> usize {
        let wave = self.row(port).iter().position(|&job| job == FREE);
        let wave = wave.expect("a port has no more jobs than there are waves");
        self.work += 1 + wave as u64 / 8;
        wave
    }

    fn add(&mut self, job: u32) {
        let [sender, receiver] = ends(self.jobs, job);
        let (wave, other) = (self.first_free_wave(sender), self.first_free_wave(receiver));
        let wave = if self.row(sender)[other] == FREE { other } else { wave };
        // Swapping the two waves along the path that alternates between them frees `wave` at the receiver.
        // The path cannot reach the sender, which it would enter in `wave`.
        let (mut port, mut leaves_in) = (receiver, wave);
        if self.row(receiver)[wave] != FREE {
            loop {
                let next = self.row(port)[leaves_in];
                self.row(port).swap(wave, other);
                if next == FREE {
                    break;
                }
                let [one_end, other_end] = ends(self.jobs, next);
                port = one_end + other_end - port;
                leaves_in = wave + other - leaves_in;
                self.work += 3;
            }
        }
        self.row(sender)[wave] = job;
        self.row(receiver)[wave] = job;
    }
}

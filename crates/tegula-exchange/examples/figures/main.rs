//! Prints the tables of `docs/exchange-performance.md`.
//!
//! `cargo run --release -p tegula-exchange --example figures -- [CAPTURE...] [BASELINE.csv]`
//!
//! Without captures it measures generated phases. Every schedule is validated, outside the timed part.

mod generate;
mod meters;

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use generate::Pattern;
use meters::{median_cpu_seconds, peak_heap_bytes};
use tegula_exchange::{
    Capture, Fabric, Layout, Phase, Piece, Placement, Recipes, Reshard, Reuse, Schedule, Scheduler, validate,
};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
/// Another scheduler's horizon and seconds, by capture and phase.
type Baseline = HashMap<(String, u64), (i64, f64)>;

/// About the latency of the last transfer, which the port bound leaves out.
const ALLOWANCE: i64 = 200;
const LARGE_PHASE: usize = 100_000;
/// Whole memory elements, so that the hazards stay as they were.
const RELOCATION: i64 = 1 << 20;

fn main() -> Outcome {
    let paths = std::env::args_os().skip(1).map(PathBuf::from);
    let (tables, captures): (Vec<_>, Vec<_>) =
        paths.partition(|path| path.extension() == Some("csv".as_ref()));
    if captures.is_empty() {
        generated()?;
        return ordering();
    }
    captured(&captures, &tables.first().map(|path| read_baseline(path)).transpose()?.unwrap_or_default())
}

fn read_baseline(path: &Path) -> Outcome<Baseline> {
    let text = fs::read_to_string(path)?;
    let rows = text.lines().skip(1).map(|line| match Vec::from_iter(line.split(','))[..] {
        [capture, phase, _, _, horizon, seconds, _] => {
            Ok(((capture.to_owned(), phase.parse()?), (horizon.parse()?, seconds.parse()?)))
        }
        _ => Err(format!("`{line}` does not have 7 columns").into()),
    });
    rows.collect()
}

fn ratio(schedule: &Schedule) -> f64 {
    schedule.horizon() as f64 / (schedule.port_bound() + ALLOWANCE) as f64
}

fn proven(scheduler: &Scheduler, phase: &Phase) -> Outcome<Schedule> {
    let schedule = scheduler.schedule(phase)?;
    validate(scheduler.fabric(), phase, &schedule)?;
    Ok(schedule)
}

/// The seconds to schedule and encode a phase, and to replay it after relocation.
fn times(scheduler: &Scheduler, phase: &Phase) -> Outcome<(f64, f64)> {
    let (mut recipes, moved) = (Recipes::new(scheduler.clone()), phase.relocated(RELOCATION)?);
    recipes.schedule(phase)?;
    let (replayed, reuse) = recipes.schedule(&moved)?;
    if reuse != Reuse::Reused {
        return Err(format!("phase {} was not replayed: {reuse:?}", phase.number()).into());
    }
    validate(scheduler.fabric(), &moved, &replayed)?;
    Ok((median_cpu_seconds(|| scheduler.schedule(phase)), median_cpu_seconds(|| recipes.schedule(&moved))))
}

fn heading(columns: &str) {
    println!("\n| {columns} |\n{}|", "|---".repeat(columns.split('|').count()));
}

fn captured(paths: &[PathBuf], baseline: &Baseline) -> Outcome {
    heading(
        "Capture | Phases | Ratio, geomean | Ratio, worst | ÷ lower bound, worst | ÷ baseline, worst | \
         Row bytes | Largest row",
    );
    let mut large = Vec::new();
    for path in paths {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = file_name.split('.').next().unwrap_or_default();
        let capture = Capture::read(File::open(path)?)?;
        let scheduler = Scheduler::new(capture.fabric().clone());
        let other = |number| baseline.get(&(name.to_owned(), number));
        let schedules =
            capture.phases().iter().map(|phase| proven(&scheduler, phase)).collect::<Outcome<Vec<_>>>()?;
        let worst = |figure: &dyn Fn(&Schedule) -> f64| schedules.iter().map(figure).fold(f64::NAN, f64::max);
        let rows = schedules.iter().filter_map(Schedule::rows);
        println!(
            "| `{name}` | {} | {:.3} | {:.3} | {:.3} | {:.3} | {} | {} |",
            schedules.len(),
            (schedules.iter().map(|schedule| ratio(schedule).ln()).sum::<f64>() / schedules.len() as f64)
                .exp(),
            worst(&ratio),
            worst(&|own| own.horizon() as f64 / own.lower_bound() as f64),
            worst(&|own| other(own.phase())
                .map_or(f64::NAN, |&(horizon, _)| own.horizon() as f64 / horizon as f64)),
            rows.clone().map(|rows| rows.total_bytes()).sum::<usize>(),
            rows.map(|rows| rows.largest_bytes()).max().unwrap_or(0),
        );
        for (phase, schedule) in
            capture.phases().iter().zip(&schedules).filter(|(phase, _)| phase.len() >= LARGE_PHASE)
        {
            let (seconds, replay) = times(&scheduler, phase)?;
            large.push(format!(
                "| `{name}` {} | {} | {} | {} | {:.3} | {:.2} | {:.0}× | {:.1}× |",
                phase.number(),
                phase.len(),
                schedule.horizon(),
                schedule.lower_bound(),
                ratio(schedule),
                seconds * 1e6 / phase.len() as f64,
                other(phase.number()).map_or(f64::NAN, |(_, theirs)| theirs / seconds),
                seconds / replay,
            ));
        }
    }
    heading(
        "Phase | Transfers | Horizon | Lower bound | Ratio | µs a transfer | Faster than baseline | \
         Replay is faster by",
    );
    large.iter().for_each(|line| println!("{line}"));
    Ok(())
}

fn generated() -> Outcome {
    heading(
        "Pattern | Transfers | Ratio | ÷ lower bound | Steps a transfer | µs a transfer | \
         Bytes a transfer | Replay is faster by",
    );
    let scheduler = Scheduler::new(Fabric::ipu(generate::TILES)?);
    for pattern in Pattern::ALL {
        for count in [120_000, 1_200_000] {
            let bytes = peak_heap_bytes(|| scheduler.schedule(&pattern.phase(count)));
            let phase = pattern.phase(count);
            let schedule = proven(&scheduler, &phase)?;
            let (seconds, replay) = times(&scheduler, &phase)?;
            println!(
                "| {pattern:?} | {count} | {:.3} | {:.3} | {} | {:.2} | {} | {:.1}× |",
                ratio(&schedule),
                schedule.horizon() as f64 / schedule.lower_bound() as f64,
                schedule.work() / count as u64,
                seconds * 1e6 / count as f64,
                bytes / count,
                seconds / replay,
            );
        }
    }
    Ok(())
}

/// What the order of a reshard's pieces would gain if each rank had one port each way.
fn ordering() -> Outcome {
    heading("Rows to columns | Port bound | In order of rank | In planned order");
    for count in [4, 16, 64] {
        let ranks = Vec::from_iter(0..count as u32);
        let [from, to] = [0, 1].map(|axis| Layout::new(&[count], &ranks, &[Placement::Shard(axis)]));
        let reshard = Reshard::new(&[4096, 4096], 4, &from?, &to?)?;
        let mut pieces = reshard.rounds(u64::MAX)?.concat();
        let planned = cycles_in_order(&pieces, count);
        pieces.sort_by_key(|piece| (piece.source(), piece.destination()));
        let bound = reshard.bytes_moved() / 4 / count as u64;
        println!("| {count} ranks | {bound} | {} | {planned} |", cycles_in_order(&pieces, count));
    }
    Ok(())
}

/// When the last piece of 4-byte elements ends, if each waits for the earlier ones at both of its ports.
fn cycles_in_order(pieces: &[Piece], ranks: usize) -> u64 {
    let (mut sent, mut received) = (vec![0; ranks], vec![0; ranks]);
    for piece in pieces {
        let (source, destination) = (piece.source() as usize, piece.destination() as usize);
        let words: u64 = piece.region().iter().map(|range| range.end - range.start).product();
        sent[source] = sent[source].max(received[destination]) + words;
        received[destination] = sent[source];
    }
    sent.into_iter().max().unwrap_or(0)
}

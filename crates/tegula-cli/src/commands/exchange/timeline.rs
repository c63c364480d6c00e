//! `tegula exchange timeline`

use std::path::PathBuf;

use tegula_exchange::{Scheduler, draw_timeline};

use super::input::Input;
use super::validate::rejection;
use crate::error::{Result, error};
use crate::files::Document;
use crate::progress::Progress;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    input: Input,

    /// The starts to draw. Without them, the phase is scheduled first
    schedule: Option<PathBuf>,

    /// The SVG file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub(super) fn execute(options: &Options) -> Result<()> {
    let input = &options.input;
    let schedule_path = options.schedule.as_ref().unwrap_or(&input.path);
    if options.out.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
        return Err(error!("the picture is SVG, so its name must end in `.svg`").about(options.out.display()));
    }
    let out = Document::check(&options.out, &[&input.path, schedule_path])?;
    let capture = input.read()?;
    let phases = input.phases(&capture)?;
    let [phase] = phases else {
        let error = error!("it has {} phases, and a picture shows one", phases.len());
        return Err(error.about(input.path.display()).help("choose it with `--phase N`"));
    };
    let given = options.schedule.as_ref().map(|path| input.schedules(path, phases)).transpose()?;

    let progress = Progress::open_ended(format!("drawing phase {}", phase.number()));
    let (fabric, phase) = (capture.fabric(), input.relocated(phase)?);
    let schedule = match given.and_then(|mut schedules| schedules.pop()) {
        Some(schedule) => schedule,
        None => Scheduler::new(fabric.clone()).schedule(&phase).map_err(|error| input.blame(error))?,
    };
    let picture =
        draw_timeline(fabric, &phase, &schedule).map_err(|error| rejection(error, input, schedule_path))?;
    drop(progress);
    out.write(|file| Ok(file.write_all(picture.as_bytes())?))
}

//! A schedule as a picture.

use std::cmp::Reverse;

use crate::agenda::{Agenda, Event};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::phase::{Phase, Width};
use crate::schedule::Schedule;
use crate::timing::{self, Time};
use crate::validate::validate;

const MAX_TILES: usize = 64;
/// In pixels.
const LEFT: f64 = 70.0;
const TOP: usize = 64;
const PLOT_WIDTH: f64 = 1000.0;
const LANE_HEIGHT: usize = 6;
const TILE_HEIGHT: usize = 2 * LANE_HEIGHT + 4;

/// Two shades for each kind of port, which alternate so that neighbouring transfers stay apart.
const STYLE: &str = "text{font:11px sans-serif;fill:#222}.title{font-size:14px}.end{text-anchor:end}\
    .middle{text-anchor:middle}line{stroke:#ccc}line.bound{stroke:#222;stroke-dasharray:4 3}\
    .send0{fill:#0072b2}.send1{fill:#56a0cf}.receive0{fill:#d55e00}.receive1{fill:#eb9a5b}";

/// Validates a schedule, and draws its ports over time as SVG. Of more than 64 tiles, it shows the 64 that
/// finish last.
pub fn draw_timeline(fabric: &Fabric, phase: &Phase, schedule: &Schedule) -> Result<String> {
    validate(fabric, phase, schedule)?;
    let agenda = Agenda::new(fabric, phase, &schedule.starts, &schedule.widths);
    let mut picture = Picture { phase, schedule, svg: String::new() };
    let finish = |tile: u32| {
        let sent = agenda.sends[tile].last().map(|event| picture.end(event));
        let settling = Time::from(timing::settling(fabric, tile));
        sent.max(agenda.receives[tile].last().map(|event| picture.end(event) + settling))
    };
    let mut tiles = Vec::from_iter(0..fabric.tile_count());
    tiles.sort_by_key(|&tile| Reverse(finish(tile)));
    tiles.truncate(MAX_TILES);
    tiles.sort_unstable();

    picture.frame(tiles.len(), fabric.tile_count());
    for (place, &tile) in tiles.iter().enumerate() {
        let top = TOP + place * TILE_HEIGHT;
        picture.text(LEFT - 8.0, top + 10, "end", &format!("tile {tile}"));
        // A partner's paired sends hold this tile's port too.
        let partner = if tile ^ 1 < fabric.tile_count() { &agenda.sends[tile ^ 1] } else { &[] };
        let lent = partner.iter().filter(|event| schedule.widths[event.transfer as usize] == Width::Paired64);
        let mut sends = Vec::from_iter(agenda.sends[tile].iter().chain(lent).copied());
        sends.sort_by_key(|event| event.time);
        picture.lane(top, "send", &sends);
        picture.lane(top + LANE_HEIGHT, "receive", &agenda.receives[tile]);
    }
    picture.rule(schedule.lower_bound(), tiles.len(), "bound");
    Ok(picture.svg + "</svg>\n")
}

struct Picture<'a> {
    phase: &'a Phase,
    schedule: &'a Schedule,
    svg: String,
}

impl Picture<'_> {
    fn end(&self, event: &Event) -> Time {
        let index = event.transfer as usize;
        event.time + Time::from(timing::cycles(self.phase.transfer(index).words, self.schedule.widths[index]))
    }

    fn x(&self, time: Time) -> f64 {
        LEFT + PLOT_WIDTH * time as f64 / self.schedule.horizon.max(1) as f64
    }

    fn frame(&mut self, shown: usize, tiles: u32) {
        let (width, height) = (2.0 * LEFT + PLOT_WIDTH, TOP + shown * TILE_HEIGHT + 30);
        self.svg += &format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\">\n<style>{STYLE}</style>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        );
        let (number, count, horizon) = (self.phase.number, self.phase.len(), self.schedule.horizon);
        let mut title = format!("Phase {number}: {count} transfers in {horizon} cycles");
        if self.schedule.lower_bound() > 0 {
            title += &format!("; the lower bound, dashed, is {}", self.schedule.lower_bound());
        }
        self.text(LEFT, 24, "title", &title);
        let mut key =
            "Blue is the send port and orange the receive port. Landings follow the receives.".to_owned();
        if shown < tiles as usize {
            key += &format!(" These are the {shown} of {tiles} tiles that finish last.");
        }
        self.text(LEFT, 44, "key", &key);
        let magnitude = 10i64.pow((horizon / 10).max(1).ilog10());
        let step = [1, 2, 5].into_iter().find(|factor| horizon / (factor * magnitude) <= 10).unwrap_or(10)
            * magnitude;
        for time in (0..=horizon / step).map(|tick| tick * step) {
            self.rule(time, shown, "tick");
            self.text(self.x(time), height - 14, "middle", &time.to_string());
        }
        self.text(LEFT - 20.0, height - 14, "end", "cycle");
    }

    fn text(&mut self, x: f64, y: usize, class: &str, text: &str) {
        self.svg += &format!("<text x=\"{x:.1}\" y=\"{y}\" class=\"{class}\">{text}</text>\n");
    }

    fn rule(&mut self, time: Time, tiles: usize, class: &str) {
        if time > 0 {
            let (x, top, bottom) = (self.x(time), TOP - 4, TOP + tiles * TILE_HEIGHT);
            self.svg += &format!(
                "<line x1=\"{x:.1}\" x2=\"{x:.1}\" y1=\"{top}\" y2=\"{bottom}\" class=\"{class}\"/>\n"
            );
        }
    }

    /// Joins what is too fine to see, so the picture's size does not grow with the phase.
    fn lane(&mut self, top: usize, kind: &str, events: &[Event]) {
        let mut bars: Vec<(f64, f64)> = Vec::new();
        for event in events {
            let (left, right) = (self.x(event.time), self.x(self.end(event)));
            match bars.last_mut() {
                Some(last) if left - last.1 < 0.5 && right - last.0 < 8.0 => last.1 = right,
                _ => bars.push((left, right)),
            }
        }
        for (index, (left, right)) in bars.into_iter().enumerate() {
            let (width, shade) = ((right - left).max(0.2), index % 2);
            self.svg += &format!(
                "<rect x=\"{left:.1}\" y=\"{top}\" width=\"{width:.1}\" height=\"{LANE_HEIGHT}\" \
                 class=\"{kind}{shade}\"/>\n"
            );
        }
    }
}

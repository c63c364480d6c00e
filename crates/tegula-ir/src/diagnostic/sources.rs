//! Finds the line of the user's source that a location points at.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::Location;

/// Consecutive whole lines of a file.
#[derive(Debug, PartialEq, Eq)]
struct Excerpt {
    file: String,
    first_line: u32,
    text: String,
}

static EXCERPTS: Mutex<Vec<Excerpt>> = Mutex::new(Vec::new());

/// Remembers that `file` has `text` from the start of `first_line`, so that errors can quote it when the file is
/// out of reach.
pub fn register_source(file: &str, first_line: u32, text: &str) {
    let excerpt = Excerpt { file: file.to_owned(), first_line, text: text.to_owned() };
    let mut excerpts = EXCERPTS.lock().unwrap_or_else(PoisonError::into_inner);
    excerpts.retain(|earlier| *earlier != excerpt);
    excerpts.push(excerpt);
}

/// The text of the line at `location`.
pub(super) fn line_at(location: &Location) -> Option<String> {
    with_text_at(location, |text, first_line| nth_line(text, first_line, location.line).map(str::to_owned))?
}

/// The function that holds `location`, or else just its line, each line with its number.
///
/// A report may be passed on, so it never gets the rest of a file.
pub fn lines_around(location: &Location) -> Vec<(u32, String)> {
    let function = |text: &str, first_line: u32| {
        let lines = Vec::from_iter(text.lines());
        let place = location.line.checked_sub(first_line).map(|place| place as usize)?;
        let range = function_around(&lines, place).unwrap_or(place..place + 1);
        let numbers = first_line + range.start as u32..=u32::MAX;
        Some(numbers.zip(lines.get(range)?.iter().map(|&line| line.to_owned())).collect())
    };
    with_text_at(location, function).flatten().unwrap_or_default()
}

/// Finds a function of Rust or Python by its indentation.
fn function_around(lines: &[&str], place: usize) -> Option<Range<usize>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_heading = |line: &str| line.split_whitespace().take(3).any(|word| matches!(word, "fn" | "def"));
    let depth = indent(lines.get(place)?);
    let holds_it = |&start: &usize| start == place || indent(lines[start]) < depth;
    let start = (0..=place).rev().filter(holds_it).find(|&start| is_heading(lines[start]))?;
    let mut end = start + 1;
    for (number, line) in lines.iter().enumerate().skip(end).filter(|(_, line)| !line.trim().is_empty()) {
        let goes_on = [")", "{", "}", "where"].iter().any(|word| line.trim_start().starts_with(word));
        if indent(line) + usize::from(goes_on) <= indent(lines[start]) {
            break;
        }
        end = number + 1;
    }
    (place < end).then_some(start..end)
}

/// Gives `read` the latest text that was registered for `location`, or else what the file holds, with the number
/// of its first line.
fn with_text_at<R>(location: &Location, read: impl FnOnce(&str, u32) -> R) -> Option<R> {
    let excerpts = EXCERPTS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut of_file = excerpts.iter().rev().filter(|excerpt| excerpt.file == *location.file);
    let holds_it = |excerpt: &&Excerpt| nth_line(&excerpt.text, excerpt.first_line, location.line).is_some();
    if let Some(excerpt) = of_file.clone().find(holds_it) {
        return Some(read(&excerpt.text, excerpt.first_line));
    }
    let path = Path::new(&*location.file);
    let contents = path.is_file().then(|| fs::read_to_string(path).ok())??;
    // A relative path may lead to another project's file, and a file may have been edited since the build.
    of_file.next().is_none_or(|excerpt| excerpt.agrees_with(&contents)).then(|| read(&contents, 1))
}

impl Excerpt {
    /// Whether `contents` has the excerpt's longest line in its place.
    fn agrees_with(&self, contents: &str) -> bool {
        let longest = self.text.lines().zip(self.first_line..=u32::MAX).max_by_key(|(line, _)| line.len());
        longest.is_some_and(|(line, number)| {
            nth_line(contents, 1, number).is_some_and(|found| found.contains(line.trim()))
        })
    }
}

fn nth_line(text: &str, first_line: u32, line: u32) -> Option<&str> {
    text.lines().nth(line.checked_sub(first_line)? as usize)
}

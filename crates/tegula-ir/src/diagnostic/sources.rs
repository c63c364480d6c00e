//! Finds the line of the user's source that a location points at.

use std::fs;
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

/// The text of the line at `location`: the latest that was registered, or else what the file holds.
pub(super) fn line_at(location: &Location) -> Option<String> {
    let excerpts = EXCERPTS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut of_file = excerpts.iter().rev().filter(|excerpt| excerpt.file == *location.file);
    if let Some(line) =
        of_file.clone().find_map(|excerpt| nth_line(&excerpt.text, excerpt.first_line, location.line))
    {
        return Some(line.to_owned());
    }
    let path = Path::new(&*location.file);
    let contents = path.is_file().then(|| fs::read_to_string(path).ok())??;
    // A relative path may lead to another project's file, and a file may have been edited since the build.
    let is_same_file = of_file.next().is_none_or(|excerpt| excerpt.agrees_with(&contents));
    nth_line(&contents, 1, location.line).filter(|_| is_same_file).map(str::to_owned)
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

//! Shows a diagnostic as plain text, with the user's source lines:
//!
//! ```text
//! `sum` runs over `k`, but the tile has `n`
//!   --> src/main.rs:12:26
//!    |
//! 12 |     y.store((), x.load(n).sum(k));
//!    |                           ^^^
//!    |
//!    = help: name an axis that the tile has
//! ```

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};

use super::sources::line_at;
use super::{Diagnostic, Location};

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let primary = self.location.iter().map(|location| Mark { location, label: None });
        let related = self.related.iter().map(|(location, label)| Mark { location, label: Some(label) });
        // Kernels that no front end traced have locations that point nowhere.
        let marks: Vec<_> = primary.chain(related).filter(|mark| mark.location.line > 0).collect();
        if marks.is_empty() {
            f.write_str(&self.message)?;
            return self.help.iter().try_for_each(|help| write!(f, "; {help}"));
        }
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        // Whoever prints an error says that it is one.
        let report = Level::ERROR.no_name().primary_title(&self.message).elements(show(marks)).elements(help);
        f.write_str(&Renderer::plain().render(&[report]))
    }
}

/// A place to point at. Only the primary one has no label.
struct Mark<'a> {
    location: &'a Location,
    label: Option<&'a str>,
}

/// One snippet for each file, and then the places whose source cannot be found.
fn show(marks: Vec<Mark<'_>>) -> Vec<Element<'_>> {
    let mut elements = Vec::new();
    let mut notes = Vec::new();
    let mut files: Vec<Vec<(Mark<'_>, String)>> = Vec::new();
    for mark in marks {
        let Location { file, line, column } = mark.location;
        match (line_at(mark.location), mark.label) {
            (Some(text), _) => match files.iter_mut().find(|marks| marks[0].0.location.file == *file) {
                Some(marks) => marks.push((mark, text)),
                None => files.push(vec![(mark, text)]),
            },
            (None, Some(label)) => {
                notes.push(Level::NOTE.message(format!("{file}:{line}:{column}: {label}")).into())
            }
            (None, None) => {
                elements
                    .push(Origin::path(&**file).line(*line as usize).char_column(*column as usize).into());
            }
        }
    }
    elements.extend(files.iter().map(|marks| snippet(marks)));
    elements.extend(notes);
    elements
}

/// The marks of one file, each with the text of its line.
fn snippet<'a>(marks: &[(Mark<'a>, String)]) -> Element<'a> {
    let location = marks[0].0.location;
    let mut lines: BTreeMap<u32, String> =
        marks.iter().map(|(mark, text)| (mark.location.line, text.clone())).collect();
    // The renderer folds longer gaps away, but shows a single line between two marks.
    for line in lines.keys().copied().collect::<Vec<_>>() {
        if lines.contains_key(&line.saturating_add(2)) && line < u32::MAX {
            let between = Location { line: line + 1, ..location.clone() };
            lines.entry(between.line).or_insert_with(|| line_at(&between).unwrap_or_default());
        }
    }
    let first_line = lines.keys().next().copied().unwrap_or(location.line);
    let (mut source, mut offsets, mut reached) = (String::new(), BTreeMap::new(), first_line);
    for (&line, text) in &lines {
        source.push_str(&"\n".repeat((line - reached) as usize));
        offsets.insert(line, source.len());
        source.push_str(text);
        reached = line;
    }
    let annotations = marks.iter().map(|(mark, text)| {
        let (offset, word) = (offsets[&mark.location.line], word_at(text, mark.location.column));
        let kind = if mark.label.is_some() { AnnotationKind::Context } else { AnnotationKind::Primary };
        kind.span(offset + word.start..offset + word.end).label(mark.label)
    });
    Snippet::source(source)
        .path(&*location.file)
        .line_start(first_line as usize)
        .annotations(annotations)
        .into()
}

/// The bytes of the name, or else of the one character, at `column` of `line`.
fn word_at(line: &str, column: u32) -> Range<usize> {
    // rustc counts a tab as four columns.
    let mut reached = 0;
    let mut characters = line.char_indices().skip_while(|&(_, character)| {
        reached += if character == '\t' { 4 } else { 1 };
        reached < column
    });
    let Some((start, first)) = characters.next() else { return 0..line.len() };
    let rest = &line[start..];
    let name =
        rest.find(|character: char| !character.is_alphanumeric() && character != '_').unwrap_or(rest.len());
    start..start + name.max(first.len_utf8())
}

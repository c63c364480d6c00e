//! Recovers a function's text, for errors at run time to quote.

use proc_macro::{TokenStream, TokenTree};

pub(crate) struct SourceText {
    /// Whole lines, so that columns are as in the file.
    pub(crate) text: String,
    pub(crate) first_line: usize,
}

impl SourceText {
    /// Lays out each top-level token of `item` where it was written, leaving out the attributes.
    ///
    /// Gives nothing if another macro put the tokens together from several places.
    pub(crate) fn of(item: TokenStream) -> Option<Self> {
        let mut tokens =
            item.into_iter().skip_while(|token| !matches!(token, TokenTree::Ident(_))).peekable();
        let first = tokens.peek()?.span();
        let mut text = String::new();
        let (mut line, mut column) = (first.line(), 1);
        for span in tokens.map(|token| token.span()) {
            if span.file() != first.file() {
                return None;
            }
            let line_breaks = span.line().checked_sub(line)?;
            let spaces = span.column().checked_sub(if line_breaks == 0 { column } else { 1 })?;
            text.extend(["\n".repeat(line_breaks), " ".repeat(spaces), span.source_text()?]);
            (line, column) = (span.end().line(), span.end().column());
        }
        Some(Self { text, first_line: first.line() })
    }
}

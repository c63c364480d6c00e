//! Markup in which text stays text.
//!
//! Tags come only from string literals, and every other string is escaped. So nothing in a kernel's names, paths
//! or source can become an element or leave an attribute.

use std::fmt::Display;

#[derive(Default)]
pub(super) struct Markup(String);

impl Markup {
    /// Appends `template`, with each `{}` replaced by the next of `texts`, escaped.
    pub(super) fn push(&mut self, template: &'static str, texts: &[&dyn Display]) {
        let mut texts = texts.iter();
        for literal in template.split("{}") {
            self.0.push_str(literal);
            texts.next().into_iter().for_each(|text| self.escape(&text.to_string()));
        }
    }

    fn escape(&mut self, text: &str) {
        for letter in text.chars() {
            match letter {
                '&' => self.0.push_str("&amp;"),
                '<' => self.0.push_str("&lt;"),
                '>' => self.0.push_str("&gt;"),
                '"' => self.0.push_str("&quot;"),
                '\'' => self.0.push_str("&#39;"),
                _ if letter.is_control() && !letter.is_whitespace() => {
                    self.0.push(char::REPLACEMENT_CHARACTER)
                }
                _ => self.0.push(letter),
            }
        }
    }

    pub(super) fn finish(self) -> String {
        self.0
    }
}

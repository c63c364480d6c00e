//! The Python literals of an `.npy` header, as Python 2, Python 3 and other writers spell them.

/// Deeper nesting is refused, so that no header can exhaust the stack.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Literal<'a> {
    /// Escapes are left as written.
    Text(&'a str),
    /// A number or a name, such as `12L` or `True`.
    Word(&'a str),
    /// A tuple or a list.
    Sequence(Vec<Self>),
    Dictionary(Vec<(Self, Self)>),
}

/// Reads one literal, with any padding around it.
pub(super) fn parse(text: &str) -> Option<Literal<'_>> {
    let mut parser = Parser { rest: text };
    let literal = parser.literal(0)?;
    parser.rest.chars().all(|padding| padding.is_whitespace() || padding == '\0').then_some(literal)
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn literal(&mut self, depth: usize) -> Option<Literal<'a>> {
        if depth > MAX_DEPTH {
            return None;
        }
        let item = |parser: &mut Self| parser.literal(depth + 1);
        if self.eat('(') {
            self.items_until(')', item).map(Literal::Sequence)
        } else if self.eat('[') {
            self.items_until(']', item).map(Literal::Sequence)
        } else if self.eat('{') {
            let entry = |parser: &mut Self| {
                let key = item(parser)?;
                parser.eat(':').then_some(())?;
                Some((key, item(parser)?))
            };
            self.items_until('}', entry).map(Literal::Dictionary)
        } else {
            self.word_or_text()
        }
    }

    fn items_until<T>(&mut self, close: char, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(',') {
                return self.eat(close).then_some(items);
            }
        }
        Some(items)
    }

    fn word_or_text(&mut self) -> Option<Literal<'a>> {
        let length = self.rest.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-')?;
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest;
        match (word, rest.chars().next()?) {
            ("" | "u" | "b", quote @ ('\'' | '"')) => self.text(quote),
            ("", _) => None,
            _ => Some(Literal::Word(word)),
        }
    }

    fn text(&mut self, quote: char) -> Option<Literal<'a>> {
        let inside = &self.rest[1..];
        let mut escaped = false;
        let end = inside.find(|letter| {
            let closes = letter == quote && !escaped;
            escaped = letter == '\\' && !escaped;
            closes
        })?;
        self.rest = &inside[end + 1..];
        Some(Literal::Text(&inside[..end]))
    }

    /// Skips white space, then `token` if it is next.
    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }
}

//! Cuts PTX into words and punctuation.

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
}

pub(super) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'%' | b'$')
}

/// An opcode with all its modifiers is one word, and so is a quoted string. Comments are dropped.
pub(super) fn tokenise(source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let (mut rest, mut line) = (source, 1);
    while let Some(first) = rest.chars().next() {
        let through =
            |end: &str, from: usize| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let (length, kept) = match first {
            '/' if rest.starts_with("//") => (through("\n", 2), false),
            '/' if rest.starts_with("/*") => (through("*/", 2), false),
            '"' => (through("\"", 1), true),
            _ if is_word(rest.as_bytes()[0]) => (word_length(rest.as_bytes()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        let (text, after) = rest.split_at(length);
        if kept {
            tokens.push(Token { text, line });
        } else {
            line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
        }
        rest = after;
    }
    tokens
}

fn word_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    loop {
        match bytes[length..] {
            [b':', b':', ..] => length += 2,
            [byte, ..] if is_word(byte) => length += 1,
            _ => return length,
        }
    }
}

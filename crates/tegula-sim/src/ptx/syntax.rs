//! Parses PTX into statements, without knowing any instruction.

use super::Type;
use super::tokens::{Token, is_word, tokenise};

/// A message and its line.
pub(super) type Located<T> = Result<T, (String, u32)>;

#[derive(Clone, Debug)]
pub(crate) enum Operand<'a> {
    /// A register, symbol or label, or `_`.
    Name(&'a str),
    /// `!%p`
    Not(&'a str),
    Integer(u64),
    /// The bits of a `0f` literal.
    Single(u32),
    Double(f64),
    /// `symbol+4`, or the same inside brackets.
    Sum(&'a str, i64),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `[a]` or `[a, {x, y}]`
    Brackets(Vec<Operand<'a>>),
    /// `%r|%p`
    Pair(&'a str, &'a str),
}

pub(super) enum Statement<'a> {
    Open,
    Close,
    /// With a count, the registers `name0`, `name1` and so on.
    Register {
        name: &'a str,
        count: Option<u32>,
        ty: Type,
    },
    Label(&'a str),
    Instruction {
        guard: Option<Operand<'a>>,
        opcode: &'a str,
        operands: Vec<Operand<'a>>,
    },
}

/// What an entry's directives say of its launches.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    pub most_threads: Option<u32>,
    pub required_threads: Option<u32>,
    pub least_blocks: Option<u32>,
    pub most_registers: Option<u32>,
}

#[derive(Default)]
pub(super) struct EntrySyntax<'a> {
    pub name: &'a str,
    /// Each parameter with its offset.
    pub parameters: Vec<(&'a str, u32)>,
    pub parameter_bytes: u32,
    pub bounds: Bounds,
    pub body: Vec<(Statement<'a>, u32)>,
}

#[derive(Default)]
pub(super) struct ModuleSyntax<'a> {
    pub target: Option<Token<'a>>,
    /// The names of dynamic shared memory.
    pub shared: Vec<&'a str>,
    pub entries: Vec<EntrySyntax<'a>>,
}

pub(super) fn parse(source: &str) -> Located<ModuleSyntax<'_>> {
    let mut parser = Parser { tokens: tokenise(source), next: 0, module: ModuleSyntax::default() };
    while parser.next < parser.tokens.len() {
        parser.directive().map_err(|message| (message, parser.line()))?;
    }
    Ok(parser.module)
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    module: ModuleSyntax<'a>,
}

impl<'a> Parser<'a> {
    /// The line of the token taken last.
    fn line(&self) -> u32 {
        self.tokens[self.next.saturating_sub(1)].line
    }

    fn take(&mut self) -> Result<&'a str, String> {
        let token = self.tokens.get(self.next).ok_or("the text ends too soon")?;
        self.next += 1;
        Ok(token.text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.tokens.get(self.next).is_some_and(|token| token.text == text);
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<(), String> {
        let found = self.take()?;
        if found == text { Ok(()) } else { Err(format!("expected `{text}`, found `{found}`")) }
    }

    fn word(&mut self) -> Result<&'a str, String> {
        let found = self.take()?;
        if is_word(found.as_bytes()[0]) { Ok(found) } else { Err(format!("unexpected `{found}`")) }
    }

    fn count(&mut self) -> Result<u32, String> {
        let word = self.word()?;
        word.parse().map_err(|_| format!("expected a count, found `{word}`"))
    }

    fn ty(&mut self) -> Result<Type, String> {
        let word = self.word()?;
        word.strip_prefix('.').and_then(Type::named).ok_or_else(|| format!("unknown type `{word}`"))
    }

    /// Items with commas between them, up to and including `end`.
    fn list<T>(
        &mut self,
        end: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn directive(&mut self) -> Result<(), String> {
        match self.take()? {
            ".version" => drop(self.word()?),
            ".address_size" => self.expect("64")?,
            ".target" => self.module.target = Some(Token { text: self.word()?, line: self.line() }),
            ".pragma" => drop(self.list(";", Self::take)?),
            ".extern" => self.shared_declaration()?,
            ".visible" => {}
            ".entry" => self.entry()?,
            other => return Err(format!("unknown directive `{other}`")),
        }
        Ok(())
    }

    fn shared_declaration(&mut self) -> Result<(), String> {
        self.expect(".shared")?;
        if self.eat(".align") {
            self.count()?;
        }
        self.ty()?;
        let name = self.word()?;
        self.module.shared.push(name);
        ["[", "]", ";"].into_iter().try_for_each(|text| self.expect(text))
    }

    fn entry(&mut self) -> Result<(), String> {
        let mut entry = EntrySyntax { name: self.word()?, ..EntrySyntax::default() };
        self.expect("(")?;
        self.list(")", |parser| parser.parameter(&mut entry))?;
        loop {
            match self.take()? {
                ".maxntid" => entry.bounds.most_threads = Some(self.thread_count()?),
                ".reqntid" => entry.bounds.required_threads = Some(self.thread_count()?),
                ".minnctapersm" => entry.bounds.least_blocks = Some(self.count()?),
                ".maxnreg" => entry.bounds.most_registers = Some(self.count()?),
                ".pragma" => drop(self.list(";", Self::take)?),
                "{" => break,
                other => return Err(format!("unknown directive `{other}`")),
            }
        }
        self.body(&mut entry.body)?;
        self.module.entries.push(entry);
        Ok(())
    }

    fn thread_count(&mut self) -> Result<u32, String> {
        let count = self.count()?;
        while self.eat(",") {
            self.expect("1")?;
        }
        Ok(count)
    }

    fn parameter(&mut self, entry: &mut EntrySyntax<'a>) -> Result<(), String> {
        self.expect(".param")?;
        let alignment = if self.eat(".align") { self.count()? } else { 1 };
        let element = self.ty()?.bytes() as u32;
        let offset = entry.parameter_bytes.next_multiple_of(alignment.max(element));
        entry.parameters.push((self.word()?, offset));
        entry.parameter_bytes = offset + element;
        if self.eat("[") {
            entry.parameter_bytes = offset + element * self.count()?;
            self.expect("]")?;
        }
        Ok(())
    }

    fn body(&mut self, body: &mut Vec<(Statement<'a>, u32)>) -> Result<(), String> {
        body.push((Statement::Open, self.line()));
        loop {
            let first = self.take()?;
            let line = self.line();
            match first {
                "{" => self.body(body)?,
                "}" => {
                    body.push((Statement::Close, line));
                    return Ok(());
                }
                ".pragma" => drop(self.list(";", Self::take)?),
                ".reg" => {
                    let ty = self.ty()?;
                    let registers = self.list(";", |parser| parser.register(ty))?;
                    body.extend(registers.into_iter().map(|register| (register, line)));
                }
                _ if self.eat(":") => body.push((Statement::Label(first), line)),
                _ => {
                    let guard = if first == "@" { Some(self.operand()?) } else { None };
                    let opcode = if first == "@" { self.word()? } else { first };
                    let operands = self.list(";", Self::operand)?;
                    body.push((Statement::Instruction { guard, opcode, operands }, line));
                }
            }
        }
    }

    fn register(&mut self, ty: Type) -> Result<Statement<'a>, String> {
        let name = self.word()?;
        let count = if self.eat("<") { Some(self.count()?) } else { None };
        if count.is_some() {
            self.expect(">")?;
        }
        Ok(Statement::Register { name, count, ty })
    }

    fn operand(&mut self) -> Result<Operand<'a>, String> {
        if self.eat("{") {
            return Ok(Operand::Vector(self.list("}", Self::operand)?));
        } else if self.eat("[") {
            return Ok(Operand::Brackets(self.list("]", Self::operand)?));
        } else if self.eat("!") {
            return Ok(Operand::Not(self.word()?));
        } else if self.eat("-") {
            return match self.operand()? {
                Operand::Integer(value) => Ok(Operand::Integer(value.wrapping_neg())),
                Operand::Double(value) => Ok(Operand::Double(-value)),
                _ => Err("only a number can be negated".into()),
            };
        }
        let word = self.word()?;
        if word.as_bytes()[0].is_ascii_digit() {
            number(word).ok_or_else(|| format!("`{word}` is not a number"))
        } else if self.eat("|") {
            Ok(Operand::Pair(word, self.word()?))
        } else if self.eat("+") {
            match self.operand()? {
                Operand::Integer(offset) if i32::try_from(offset as i64).is_ok() => {
                    Ok(Operand::Sum(word, offset as i64))
                }
                _ => Err("an offset must be an integer of 32 bits".into()),
            }
        } else {
            Ok(Operand::Name(word))
        }
    }
}

fn number(word: &str) -> Option<Operand<'static>> {
    let word = word.strip_suffix('U').unwrap_or(word);
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    Some(match word.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => Operand::Integer(hex(digits)?),
        Some(("0f" | "0F", digits)) if digits.len() == 8 => Operand::Single(hex(digits)? as u32),
        Some(("0d" | "0D", digits)) if digits.len() == 16 => Operand::Double(f64::from_bits(hex(digits)?)),
        _ if word.contains('.') => Operand::Double(word.parse().ok()?),
        _ if word.starts_with('0') => Operand::Integer(u64::from_str_radix(word, 8).ok()?),
        _ => Operand::Integer(word.parse().ok()?),
    })
}

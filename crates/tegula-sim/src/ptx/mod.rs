//! From PTX text to instructions that are ready to run.

mod decoder;
mod names;
mod syntax;
mod tokens;
mod types;

use std::collections::HashMap;
use std::sync::Arc;

use decoder::Target;
pub(crate) use decoder::{Decoded, Decoder};
use names::Names;
pub(crate) use syntax::{Bounds, Operand};
use syntax::{EntrySyntax, Located, ModuleSyntax, Statement};
pub(crate) use types::Type;

use crate::instructions::{self, Action};
use crate::machine::{Initial, MOST_INSTRUCTIONS, PARAMETER_BASE, Predicate, SHARED_BASE};
use crate::{Fault, FaultKind};

pub(crate) struct Instruction {
    pub action: Action,
    pub guard: Option<Predicate>,
    pub aligned: bool,
    /// The slots that both this instruction and some `wgmma` use, and whether this one writes them.
    pub watched: Vec<(u32, bool)>,
    pub line: u32,
}

/// A decoded kernel.
pub struct Entry {
    pub(crate) name: String,
    pub(crate) source: Arc<str>,
    pub(crate) code: Vec<Instruction>,
    pub(crate) slots: Vec<Initial>,
    pub(crate) parameter_bytes: usize,
    pub(crate) bounds: Bounds,
}

/// The kernels of one PTX text.
pub struct Module {
    entries: Vec<Arc<Entry>>,
}

impl Module {
    pub(crate) fn load(source: &str, capability: u32) -> Result<Self, Fault> {
        decode_module(source, capability)
            .map_err(|(message, line)| Fault::at_line(FaultKind::InvalidPtx, &message, source, line))
    }

    pub fn entry(&self, name: &str) -> Result<Arc<Entry>, Fault> {
        let found = self.entries.iter().find(|entry| entry.name == name).cloned();
        found.ok_or_else(|| Fault::new(FaultKind::InvalidLaunch, format!("the module has no entry `{name}`")))
    }
}

fn decode_module(source: &str, capability: u32) -> Located<Module> {
    let syntax = syntax::parse(source)?;
    let target = target(&syntax, capability)?;
    let source: Arc<str> = source.into();
    let decode = |entry| decode_entry(entry, &syntax.shared, target, &source).map(Arc::new);
    Ok(Module { entries: syntax.entries.into_iter().map(decode).collect::<Located<_>>()? })
}

fn target(syntax: &ModuleSyntax, device: u32) -> Located<Target> {
    let token = syntax.target.ok_or(("the module names no `.target`".to_owned(), 1))?;
    let specific = token.text.ends_with('a');
    match token.text.trim_start_matches("sm_").trim_end_matches('a').parse() {
        Ok(capability) if capability == device || (capability < device && !specific) => {
            Ok(Target { capability, specific })
        }
        _ => Err((format!("this target does not run on sm_{device}"), token.line)),
    }
}

fn decode_entry<'a>(
    syntax: EntrySyntax<'a>,
    shared: &[&'a str],
    target: Target,
    source: &Arc<str>,
) -> Located<Entry> {
    let mut names = Names::default();
    names.symbols.extend(shared.iter().map(|&name| (name, SHARED_BASE)));
    names
        .symbols
        .extend(syntax.parameters.iter().map(|&(name, offset)| (name, PARAMETER_BASE + u64::from(offset))));
    let mut labels = Labels::default();
    let mut code = Vec::new();
    let mut asynchronous = Vec::new();
    let last_line = syntax.body.last().map_or(1, |&(_, line)| line);
    for (statement, line) in syntax.body {
        let located = |message| (message, line);
        match statement {
            Statement::Open => {
                names.open();
                labels.scopes.push(LabelScope::default());
            }
            Statement::Close => {
                names.close();
                labels.close(&mut code)?;
            }
            Statement::Register { name, count, ty } => names.declare(name, count, ty).map_err(located)?,
            Statement::Label(name) => labels.define(name, code.len()).map_err(located)?,
            Statement::Instruction { guard, opcode, operands } => {
                let (name, modifiers) = opcode.split_once('.').unwrap_or((opcode, ""));
                if let ("bra", [Operand::Name(label)]) = (name, &operands[..]) {
                    labels.innermost().branches.push((label, code.len()));
                }
                let mut decoder = Decoder {
                    names: &mut names,
                    target,
                    modifiers: modifiers.split_terminator('.').collect(),
                    operands: operands.into_iter(),
                    touched: Vec::new(),
                    aligned: false,
                    asynchronous: Vec::new(),
                };
                code.push(decode_instruction(&mut decoder, name, guard, line).map_err(located)?);
                asynchronous.append(&mut decoder.asynchronous);
            }
        }
    }
    code.push(Instruction {
        action: Action::Exit,
        guard: None,
        aligned: false,
        watched: Vec::new(),
        line: last_line,
    });
    if code.len() > MOST_INSTRUCTIONS {
        return Err((format!("the entry has more than {MOST_INSTRUCTIONS} instructions"), last_line));
    }
    let mut is_watched = vec![false; names.slots.len()];
    asynchronous.iter().for_each(|register| is_watched[register.slot as usize] = true);
    code.iter_mut()
        .for_each(|instruction| instruction.watched.retain(|&(slot, _)| is_watched[slot as usize]));
    Ok(Entry {
        name: syntax.name.to_owned(),
        source: source.clone(),
        code,
        slots: names.slots,
        parameter_bytes: syntax.parameter_bytes as usize,
        bounds: syntax.bounds,
    })
}

fn decode_instruction<'a>(
    decoder: &mut Decoder<'_, 'a>,
    name: &str,
    guard: Option<Operand<'a>>,
    line: u32,
) -> Decoded<Instruction> {
    let guard = guard.map(|guard| decoder.read_predicate(&guard)).transpose()?;
    let action = instructions::decode(name, decoder)?;
    decoder.finish()?;
    // A `wgmma` checks its own registers.
    let watched =
        if decoder.asynchronous.is_empty() { std::mem::take(&mut decoder.touched) } else { Vec::new() };
    Ok(Instruction { action, guard, aligned: decoder.aligned, watched, line })
}

#[derive(Default)]
struct LabelScope<'a> {
    places: HashMap<&'a str, usize>,
    /// Branches whose labels are yet to be found.
    branches: Vec<(&'a str, usize)>,
}

#[derive(Default)]
struct Labels<'a> {
    scopes: Vec<LabelScope<'a>>,
}

impl<'a> Labels<'a> {
    fn innermost(&mut self) -> &mut LabelScope<'a> {
        self.scopes.last_mut().expect("a body opens a scope")
    }

    fn define(&mut self, name: &'a str, place: usize) -> Decoded<()> {
        let earlier = self.innermost().places.insert(name, place);
        earlier.map_or(Ok(()), |_| Err(format!("the label `{name}` is defined twice")))
    }

    /// Points the scope's branches at its labels, and leaves the other branches to the scope around it.
    fn close(&mut self, code: &mut [Instruction]) -> Located<()> {
        let scope = self.scopes.pop().unwrap_or_default();
        for (label, branch) in scope.branches {
            match (scope.places.get(label), self.scopes.last_mut(), &mut code[branch].action) {
                (Some(&place), _, Action::Branch { target, .. }) => *target = place,
                (None, Some(outer), _) => outer.branches.push((label, branch)),
                _ => return Err((format!("unknown label `{label}`"), code[branch].line)),
            }
        }
        Ok(())
    }
}

//! Rewrites a launch program in the steps of a bundle, which every later release can take.

use tegula_bundle::{self as bundle, Action, Value};
use tegula_ir::DType;
use tegula_ir::scalar::Arithmetic;

use super::{LaunchProgram, Map, Slot, Step};
use crate::export::Script;

impl LaunchProgram {
    /// `words` are values of `script`.
    pub(crate) fn portable(&self, script: &mut Script, words: &[Value]) -> Action {
        let mut values = Vec::from_iter(words.iter().copied().map(Some));
        values.resize(self.initial.len(), None);
        Rewriter { program: self, script, values }.steps(&self.steps);
        let entries = self.entries.iter().map(|entry| bundle::Entry {
            name: entry.name.clone(),
            threads: entry.threads,
            shared_bytes: entry.shared_bytes,
        });
        Action::Queue { entries: entries.collect(), steps: script.take_steps() }
    }
}

struct Rewriter<'a> {
    program: &'a LaunchProgram,
    script: &'a mut Script,
    /// By slot. One that no step has written holds a constant.
    values: Vec<Option<Value>>,
}

impl Rewriter<'_> {
    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match *step {
                Step::Compute { op, ref operands, result } => {
                    let operands = Vec::from_iter(operands.iter().map(|&slot| self.value(slot)));
                    self.values[result] = Some(self.script.apply(op, &operands));
                }
                Step::Workspace { bytes, zeroed, address } => {
                    let [bytes, zeroed] = [bytes, zeroed].map(|slot| self.value(slot));
                    self.script.push(bundle::Step::Workspace { bytes, zeroed });
                    self.values[address] = Some(self.script.result(DType::I64));
                }
                Step::Repeat { index, count, ref body } => {
                    let count = self.value(count);
                    self.script.push(bundle::Step::Repeat { count, steps: self.block(Some(index), body) });
                }
                Step::Choose { condition, ref then, ref otherwise } => {
                    let condition = self.value(condition);
                    let [then, otherwise] = [then, otherwise].map(|arm| self.block(None, arm));
                    self.script.push(bundle::Step::If { condition, then, otherwise });
                }
                Step::Launch { entry, programs, ref maps, ref fields, .. } => {
                    let maps = maps.iter().map(|map| self.map(map)).collect();
                    let mut fields = Vec::from_iter(fields.iter().map(|&(_, slot)| self.value(slot)));
                    if fields.is_empty() {
                        fields.push(self.script.int(0));
                    }
                    let grid = bundle::Grid { entry, programs: self.value(programs), maps, fields };
                    self.script.push(bundle::Step::Grid(Box::new(grid)));
                }
            }
        }
    }

    fn block(&self, index: Option<Slot>, steps: &[Step]) -> Vec<bundle::Step> {
        self.script.block(|script| {
            let mut values = self.values.clone();
            if let Some(index) = index {
                values[index] = Some(script.result(DType::I64));
            }
            Rewriter { program: self.program, script, values }.steps(steps);
        })
    }

    fn map(&mut self, map: &Map) -> bundle::TensorMap {
        let dimensions = map.dimensions.iter().enumerate().map(|(number, &(length, stride))| {
            let (window, step) = (map.fixed.window[number], map.fixed.steps[number]);
            bundle::Dimension { length: self.value(length), stride: self.value(stride), window, step }
        });
        bundle::TensorMap {
            dimensions: dimensions.collect(),
            address: self.value(map.address),
            element_bytes: map.fixed.element_bytes,
            swizzle_bytes: map.fixed.swizzle_bytes,
        }
    }

    fn value(&mut self, slot: Slot) -> Value {
        self.values[slot].unwrap_or_else(|| self.script.constant(self.program.initial[slot]))
    }
}

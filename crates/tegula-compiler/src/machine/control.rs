//! Control flow. Each construct takes its body as a closure over whatever owns the builder.

use tegula_ir::DType;

use super::gpu::Grid;
use super::{Block, Builder, Processor, Reg, Statement, Type};
use crate::facts::Facts;

const INDEX: Type = Type::Data { dtype: DType::I64, lanes: 1 };

/// Anything that holds a [`Builder`] can write loops and branches whose bodies get it back whole.
pub(crate) trait Control: Sized {
    fn builder(&mut self) -> &mut Builder;

    /// A counted loop. Returns the first index that did not run, and the last carry.
    fn fold_range(
        &mut self,
        (start, end): (Reg, Reg),
        step: Reg,
        init: Vec<Reg>,
        body: impl FnOnce(&mut Self, Reg, Vec<Reg>) -> Vec<Reg>,
    ) -> (Reg, Vec<Reg>) {
        let builder = self.builder();
        if start == end
            || builder.as_int(start).zip(builder.as_int(end)).is_some_and(|(start, end)| start >= end)
        {
            return (start, init);
        }
        let first_values: Vec<Reg> = [start].into_iter().chain(init.iter().copied()).collect();
        let zeros = match builder.processor {
            Processor::Cpu { .. } => builder.low_zeros(start).min(builder.low_zeros(step)),
            Processor::Gpu { .. } => 0,
        };
        let body = block(self, &first_values, |this, params| {
            this.builder().assume(params[0], Facts { zeros, ..Facts::default() });
            body(this, params[0], params[1..].to_vec())
        });
        let builder = self.builder();
        let results = builder.results_like(&first_values);
        builder.push(Statement::For { start, end, step, init, body, results: results.clone() });
        (results[0], results[1..].to_vec())
    }

    /// A counted loop with no carry. Returns the first index that did not run.
    fn for_range(&mut self, range: (Reg, Reg), step: u64, body: impl FnOnce(&mut Self, Reg)) -> Reg {
        let step = self.builder().size(step);
        let without_carry = |this: &mut Self, index, _| {
            body(this, index);
            Vec::new()
        };
        self.fold_range(range, step, Vec::new(), without_carry).0
    }

    /// Runs `body` until the condition that it returns is false.
    fn repeat(
        &mut self,
        init: Vec<Reg>,
        body: impl FnOnce(&mut Self, Vec<Reg>) -> (Reg, Vec<Reg>),
    ) -> Vec<Reg> {
        let body = block(self, &init, |this, carry| {
            let (again, carry) = body(this, carry);
            [again].into_iter().chain(carry).collect()
        });
        let builder = self.builder();
        let results = builder.results_like(&init);
        builder.push(Statement::Repeat { init, body, results: results.clone() });
        results
    }

    /// Calls `arm` with true and with false to build the two sides, or only once if the condition is constant.
    fn branch(&mut self, condition: Reg, mut arm: impl FnMut(&mut Self, bool) -> Vec<Reg>) -> Vec<Reg> {
        if let Some(constant) = self.builder().as_constant(condition) {
            return arm(self, constant.bits() != 0);
        }
        let [then, otherwise] = [true, false].map(|taken| {
            block(self, &[], |this, _| {
                this.builder().stop_hoisting();
                arm(this, taken)
            })
        });
        let builder = self.builder();
        let results = builder.results_like(&then.yields);
        builder.push(Statement::If { condition, then, otherwise, results: results.clone() });
        results
    }

    fn when(&mut self, condition: Reg, body: impl FnOnce(&mut Self)) {
        let mut body = Some(body);
        self.branch(condition, |this, taken| {
            if let Some(body) = body.take_if(|_| taken) {
                body(this);
            }
            Vec::new()
        });
    }

    /// Shares `programs` among threads. The body gets its scratch memory and its range of program numbers, and
    /// returns how many bytes of scratch it needs.
    fn fork(
        &mut self,
        programs: Reg,
        nanoseconds: Reg,
        body: impl FnOnce(&mut Self, Reg, (Reg, Reg)) -> Reg,
    ) {
        let builder = self.builder();
        let params = builder.open_block(&[Type::Pointer, INDEX, INDEX]);
        let outer_floor = builder.confine_vectors();
        let scratch_bytes = body(self, params[0], (params[1], params[2]));
        let builder = self.builder();
        builder.vector_floor = outer_floor;
        let body = builder.close_block(Vec::new());
        builder.push(Statement::Fork { programs, scratch_bytes, nanoseconds, body });
    }

    /// Builds an entry for a GPU. `body` gets the parameters of a [`Statement::Launch`], and returns its grid.
    fn launch(&mut self, body: impl FnOnce(&mut Self, [Reg; 4]) -> Grid) {
        let params = self.builder().open_device(&[Type::scalar(DType::I32); 4]);
        let grid = body(self, [0, 1, 2, 3].map(|number| params[number]));
        let builder = self.builder();
        let body = builder.close_block(Vec::new());
        builder.push(Statement::Launch { grid, body });
    }

    /// Gives `body` memory for the launch. It returns how many bytes it needs, and how many start as zero.
    fn with_workspace(&mut self, body: impl FnOnce(&mut Self, Reg) -> (Reg, Reg)) {
        let memory = self.builder().open_block(&[Type::Pointer])[0];
        let (bytes, zeroed) = body(self, memory);
        let builder = self.builder();
        let body = builder.close_block(Vec::new());
        builder.push(Statement::Workspace { bytes, zeroed, body });
    }
}

impl Control for Builder {
    fn builder(&mut self) -> &mut Builder {
        self
    }
}

/// A block whose parameters have the types of `examples`.
fn block<C: Control>(
    owner: &mut C,
    examples: &[Reg],
    body: impl FnOnce(&mut C, Vec<Reg>) -> Vec<Reg>,
) -> Block {
    let builder = owner.builder();
    let types: Vec<Type> = examples.iter().map(|&example| builder.type_of(example)).collect();
    let params = builder.open_block(&types);
    let yields = body(owner, params);
    owner.builder().close_block(yields)
}

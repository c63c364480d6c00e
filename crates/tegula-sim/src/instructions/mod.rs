//! The instructions. Each is one function, which takes its operands from a [`Decoder`] and returns what it does.

mod atomic;
mod barrier;
mod compare;
mod convert;
mod copy;
mod exponential;
mod float;
mod integer;
mod lanewise;
mod matrix;
mod mbarrier;
mod memory;
mod moves;
mod products;
mod rounding;
mod tensor;
mod warp;
mod wgmma;

pub(crate) use barrier::Barrier;
pub(crate) use copy::Copies;
pub(crate) use mbarrier::Mbarrier;
pub(crate) use tensor::{TensorLoad, TensorStores};
pub(crate) use wgmma::Products;

use crate::machine::{At, Block, Lanes, Problem, Registers, Step};
use crate::ptx::{Decoded, Decoder, Operand};

type Compute = dyn Fn(&mut Registers, Lanes) + Send + Sync;
type Effect = dyn Fn(&mut Block, At) -> Result<Step, Problem> + Send + Sync;

pub(crate) enum Action {
    /// Touches only registers, and cannot fail.
    Compute(Box<Compute>),
    Effect(Box<Effect>),
    Branch {
        target: usize,
        uniform: bool,
    },
    Exit,
}

fn compute(work: impl Fn(&mut Registers, Lanes) + Send + Sync + 'static) -> Action {
    Action::Compute(Box::new(work))
}

fn effect(work: impl Fn(&mut Block, At) -> Result<Step, Problem> + Send + Sync + 'static) -> Action {
    Action::Effect(Box::new(work))
}

fn nothing() -> Action {
    compute(|_, _| ())
}

pub(crate) fn decode(name: &str, decoder: &mut Decoder) -> Decoded<Action> {
    match name {
        "mov" => moves::mov(decoder),
        "selp" => moves::select(decoder),
        "cvta" => moves::convert_address(decoder),
        "prmt" => moves::permute(decoder),
        "cvt" => convert::convert(decoder),
        "ex2" => exponential::exp2(decoder),
        "setp" => compare::set_predicate(decoder),
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "neg" | "abs" | "min" | "max" | "sqrt" | "rcp"
        | "copysign"
            if decoder.has_float_type() =>
        {
            float::arithmetic(name, decoder)
        }
        "add" | "sub" | "div" | "rem" | "neg" | "abs" | "min" | "max" => integer::arithmetic(name, decoder),
        "mul" | "mad" => integer::multiply(name == "mad", decoder),
        "and" | "or" | "xor" | "not" => integer::logic(name, decoder),
        "shl" | "shr" => integer::shift(name == "shl", decoder),
        "popc" | "clz" => integer::count_bits(name == "clz", decoder),
        "bfe" => integer::extract_field(decoder),
        "bfi" => integer::insert_field(decoder),
        "ld" if decoder.flag("relaxed") => atomic::load(decoder),
        "atom" => atomic::compare_and_swap(decoder),
        "red" => atomic::reduce(decoder),
        "ld" => memory::load(decoder),
        "st" => memory::store(decoder),
        "prefetch" => memory::prefetch(decoder),
        "shfl" => warp::shuffle(decoder),
        "vote" => warp::vote(decoder),
        "elect" => warp::elect(decoder),
        "bar" if decoder.flag("warp") => warp::sync(decoder),
        "bar" => barrier::barrier(decoder),
        "fence" => barrier::fence(decoder),
        "setmaxnreg" => barrier::set_register_limit(decoder),
        "mbarrier" => mbarrier::mbarrier(decoder),
        "cp" if decoder.flag("bulk") => tensor::bulk(decoder),
        "cp" => copy::copy(decoder),
        "ldmatrix" => matrix::load(decoder),
        "stmatrix" => matrix::store(decoder),
        "mma" => matrix::multiply(decoder),
        "wgmma" => wgmma::wgmma(decoder),
        "griddepcontrol" => {
            decoder.needs_sm_90()?;
            decoder.one_of(&["wait", "launch_dependents"]).map(|_| nothing())
        }
        "bra" => match decoder.operand()? {
            // The target is filled in when the label's scope closes.
            Operand::Name(_) => Ok(Action::Branch { target: 0, uniform: decoder.flag("uni") }),
            _ => Err("expected a label".into()),
        },
        "ret" | "exit" => Ok(Action::Exit),
        _ => Err(format!("unknown instruction `{name}`")),
    }
}

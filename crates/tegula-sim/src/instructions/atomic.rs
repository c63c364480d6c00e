//! Atomic accesses to global memory. They count as reads, which race with ordinary writes but not with each other.

use super::lanewise::wrong_type;
use super::rounding::{Rounding, narrow, widen};
use super::{Action, effect};
use crate::machine::{Access, Address, Demands, Register, check_alignment};
use crate::ptx::{Decoded, Decoder, Type};

/// `ld.relaxed`
pub(super) fn load(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.require(&["gpu", "global"])?;
    let ty = decoder.ty()?;
    let (destination, address) = (decoder.destination(ty)?, decoder.address()?);
    Ok(update(ty, Some(destination), address, [], |element, []| element))
}

pub(super) fn compare_and_swap(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.require(&["global", "cas"])?;
    let ty = decoder.ty()?;
    let (destination, address) = (decoder.destination(ty)?, decoder.address()?);
    let sources = [decoder.source(ty)?, decoder.source(ty)?];
    let swap = |element, [expected, desired]: [u64; 2]| if element == expected { desired } else { element };
    Ok(update(ty, Some(destination), address, sources, swap))
}

pub(super) fn reduce(decoder: &mut Decoder) -> Decoded<Action> {
    decoder.require(&["global"])?;
    let (name, ty) = (decoder.one_of(&["add", "min", "max"])?, decoder.ty()?);
    if ty == Type::Bf16 {
        decoder.needs_sm_90()?;
    }
    let combine: fn(Type, u64, u64) -> u64 = match (name, ty) {
        ("add", Type::F32) => |_, left, right| {
            let [left, right] = [left, right].map(|bits| flushed(f32::from_bits(bits as u32)));
            flushed(left + right).to_bits().into()
        },
        ("add", Type::F64) => |_, left, right| (f64::from_bits(left) + f64::from_bits(right)).to_bits(),
        ("add", Type::F16 | Type::Bf16) if decoder.flag("noftz") => {
            |ty, left, right| narrow(ty, widen(ty, left) + widen(ty, right), Rounding::Nearest)
        }
        _ if ty.is_float() || ty.bytes() < 4 => return Err(wrong_type(ty)),
        ("add", _) => |_, left, right| left.wrapping_add(right),
        ("min", _) => |ty, left, right| std::cmp::min_by_key(left, right, |&raw| ty.integer(raw)),
        _ => |ty, left, right| std::cmp::max_by_key(left, right, |&raw| ty.integer(raw)),
    };
    let (address, source) = (decoder.address()?, decoder.source(ty)?);
    Ok(update(ty, None, address, [source], move |element, [operand]| combine(ty, element, operand)))
}

fn flushed(number: f32) -> f32 {
    if number.is_subnormal() { 0.0_f32.copysign(number) } else { number }
}

/// Replaces each lane's element with what `change` makes of it and the sources. The destination gets the old one.
fn update<const N: usize>(
    ty: Type,
    destination: Option<Register>,
    address: Address,
    sources: [Register; N],
    change: impl Fn(u64, [u64; N]) -> u64 + Send + Sync + 'static,
) -> Action {
    let (length, mask) = (ty.bytes(), u64::MAX >> (64 - ty.bits()));
    effect(move |block, at| {
        let registers = &mut block.warps[at.warp].registers;
        at.each_lane(|lane| {
            let address = registers.address(address, lane);
            check_alignment(address, length)?;
            let (region, mut bytes) = (block.global.near(address)?, [0; 8]);
            let access = Access::by_thread(&block.order, at.thread(lane), at.pc);
            bytes[..length].copy_from_slice(region.read(address, length, &access, Demands::default())?);
            let element = u64::from_le_bytes(bytes);
            let changed = change(element, sources.map(|source| registers.get(source, lane) & mask));
            region.slice(address, length)?.copy_from_slice(&changed.to_le_bytes()[..length]);
            if let Some(destination) = destination {
                registers.set(destination, lane, element);
            }
            Ok(())
        })
    })
}

//! Ordinary loads and stores.

use super::lanewise::wrong_type;
use super::{Action, effect, nothing};
use crate::FaultKind;
use crate::machine::{
    Access, Address, CHUNK, Demands, PARAMETER_BASE, Problem, Register, Space, Step, check_alignment, each,
};
use crate::ptx::{Decoded, Decoder, Type};

/// Drops the modifiers that only advise the caches, and says whether a cache policy operand follows.
pub(super) fn skip_hints(decoder: &mut Decoder) -> bool {
    let has_policy = decoder.flag("L2::cache_hint");
    let is_hint = |name: &str| name.starts_with("L1::") || name.starts_with("L2::");
    while decoder.modifier(|name| is_hint(name).then_some(())).is_some() {}
    has_policy
}

pub(super) fn skip_policy(decoder: &mut Decoder) -> Decoded<()> {
    if skip_hints(decoder) { decoder.source(Type::B64).map(drop) } else { Ok(()) }
}

fn space(decoder: &mut Decoder) -> Decoded<Space> {
    let name = decoder.one_of(&["global", "shared", "shared::cta"])?;
    Ok(if name == "global" { Space::Global } else { Space::Shared })
}

/// The type of the elements, and their number.
fn shape(decoder: &mut Decoder) -> Decoded<(Type, usize)> {
    let count = match decoder.choice(&["v2", "v4"]) {
        None => 1,
        Some("v2") => 2,
        Some(_) => 4,
    };
    match decoder.ty()? {
        ty if ty == Type::Pred || matches!(ty.element(), Type::F16 | Type::Bf16) => Err(wrong_type(ty)),
        ty if ty.bytes() * count > CHUNK => Err(format!("an access has at most {CHUNK} bytes")),
        ty => Ok((ty, count)),
    }
}

#[inline(always)]
fn element(bytes: &[u8]) -> u64 {
    match *bytes {
        [only] => only.into(),
        [low, high] => u16::from_le_bytes([low, high]).into(),
        [first, second, third, fourth] => u32::from_le_bytes([first, second, third, fourth]).into(),
        _ => u64::from_le_bytes(bytes.try_into().expect("an element has 1, 2, 4 or 8 bytes")),
    }
}

pub(super) fn load(decoder: &mut Decoder) -> Decoded<Action> {
    let (ty, count) = shape(decoder)?;
    let elements = decoder.elements(count)?;
    let destinations =
        elements.iter().map(|name| decoder.write_extended(name, ty)).collect::<Decoded<Vec<_>>>()?;
    let address = decoder.address()?;
    if decoder.flag("param") {
        return Ok(load_parameter(ty, destinations, address));
    }
    let space = space(decoder)?;
    let unwritten = space == Space::Global && decoder.flag("nc");
    let demands = Demands { written: space == Space::Shared, unwritten, fenced: false };
    decoder.choice(&["ca", "cg", "cs", "lu", "cv"]);
    skip_policy(decoder)?;
    let (width, length, extend) = (ty.bytes(), ty.bytes() * count, ty.extender());
    Ok(effect(move |block, at| {
        let registers = &mut block.warps[at.warp].registers;
        at.each_lane(|lane| {
            let address = registers.address(address, lane);
            check_alignment(address, length)?;
            let region =
                if space == Space::Shared { &mut block.shared } else { block.global.near(address)? };
            let bytes = region.read(
                address,
                length,
                &Access::by_thread(&block.order, at.thread(lane), at.pc),
                demands,
            )?;
            for (place, &destination) in destinations.iter().enumerate() {
                registers.set(destination, lane, extend(element(&bytes[place * width..][..width])));
            }
            Ok(())
        })
    }))
}

fn load_parameter(ty: Type, destinations: Vec<Register>, address: Address) -> Action {
    let length = ty.bytes() * destinations.len();
    effect(move |block, at| {
        let registers = &mut block.warps[at.warp].registers;
        let mut remaining = at.lanes;
        while let Some(lane) = each(remaining).next() {
            let place = registers.address(address, lane);
            let alike = each(remaining).filter(|&other| registers.address(address, other) == place);
            let alike = alike.fold(0, |lanes, other| lanes | 1 << other);
            check_alignment(place, length)?;
            let rest = block.launch.parameter.get(place.wrapping_sub(PARAMETER_BASE) as usize..);
            let stray = || Problem::new(FaultKind::StrayAddress, "a read outside the parameters").at(place);
            let bytes = rest.and_then(|rest| rest.get(..length)).ok_or_else(stray)?;
            for (&destination, bytes) in destinations.iter().zip(bytes.chunks(ty.bytes())) {
                registers.write(destination, alike, [ty.extender()(element(bytes)); 32]);
            }
            remaining &= !alike;
        }
        Ok(Step::Next)
    })
}

pub(super) fn store(decoder: &mut Decoder) -> Decoded<Action> {
    let (space, (ty, count), address) = (space(decoder)?, shape(decoder)?, decoder.address()?);
    let sources = decoder
        .elements(count)?
        .iter()
        .map(|name| decoder.read_low(name, ty))
        .collect::<Decoded<Vec<_>>>()?;
    decoder.choice(&["wb", "cg", "cs", "wt"]);
    skip_policy(decoder)?;
    let (width, length) = (ty.bytes(), ty.bytes() * count);
    Ok(effect(move |block, at| {
        let registers = &block.warps[at.warp].registers;
        at.each_lane(|lane| {
            // Each element's spare bytes are overwritten by the next element, or left out.
            let mut bytes = [0; CHUNK + 8];
            for (place, &source) in sources.iter().enumerate() {
                bytes[place * width..][..8].copy_from_slice(&registers.get(source, lane).to_le_bytes());
            }
            let address = registers.address(address, lane);
            check_alignment(address, length)?;
            let region =
                if space == Space::Shared { &mut block.shared } else { block.global.near(address)? };
            region.write(address, &bytes[..length], &Access::by_thread(&block.order, at.thread(lane), at.pc))
        })
    }))
}

pub(super) fn prefetch(decoder: &mut Decoder) -> Decoded<Action> {
    if decoder.flag("tensormap") {
        decoder.needs_sm_90()?;
    }
    decoder.choice(&["global", "param"]);
    decoder.choice(&["L1", "L2"]);
    skip_hints(decoder);
    decoder.address().map(|_| nothing())
}

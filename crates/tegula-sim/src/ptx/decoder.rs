//! Hands an instruction its modifiers and operands, and refuses whatever it leaves over.

use super::names::Names;
use super::{Operand, Type};
use crate::machine::{Address, Predicate, Register};

pub(crate) type Decoded<T> = Result<T, String>;

/// The architecture that a module is written for.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub capability: u32,
    /// Whether it may use what only this very architecture has, as `sm_90a` may.
    pub specific: bool,
}

pub(crate) struct Decoder<'d, 'a> {
    pub(super) names: &'d mut Names<'a>,
    pub(super) target: Target,
    pub(super) modifiers: Vec<&'a str>,
    pub(super) operands: std::vec::IntoIter<Operand<'a>>,
    /// Each slot that the instruction uses, and whether it writes it.
    pub(super) touched: Vec<(u32, bool)>,
    /// Whether all living lanes of a warp must run the instruction together.
    pub aligned: bool,
    /// The registers of a `wgmma`, whose uses by other instructions must be watched.
    pub asynchronous: Vec<Register>,
}

impl<'a> Decoder<'_, 'a> {
    pub(crate) fn needs_sm_90(&self) -> Decoded<()> {
        if self.target.capability >= 90 { Ok(()) } else { Err("this needs `.target sm_90`".into()) }
    }

    pub(crate) fn needs_sm_90a(&self) -> Decoded<()> {
        let met = self.target.capability == 90 && self.target.specific;
        if met { Ok(()) } else { Err("this needs `.target sm_90a`".into()) }
    }

    /// Takes the first modifier that `read` understands.
    pub(crate) fn modifier<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (place, found) =
            self.modifiers.iter().enumerate().find_map(|(place, name)| Some((place, read(name)?)))?;
        self.modifiers.remove(place);
        Some(found)
    }

    pub(crate) fn choice(&mut self, choices: &[&str]) -> Option<&'a str> {
        self.modifier(|name| choices.contains(&name).then_some(name))
    }

    pub(crate) fn flag(&mut self, name: &str) -> bool {
        self.choice(&[name]).is_some()
    }

    pub(crate) fn one_of(&mut self, choices: &[&str]) -> Decoded<&'a str> {
        self.choice(choices).ok_or_else(|| format!("expected `.{}`", choices.join("` or `.")))
    }

    pub(crate) fn require(&mut self, names: &[&str]) -> Decoded<()> {
        names.iter().try_for_each(|name| self.one_of(&[name]).map(drop))
    }

    pub(crate) fn sync_aligned(&mut self) -> Decoded<()> {
        self.aligned = true;
        self.require(&["sync", "aligned"])
    }

    pub(crate) fn ty(&mut self) -> Decoded<Type> {
        self.modifier(Type::named).ok_or_else(|| "expected a type".into())
    }

    /// Looks for a modifier without taking it.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.modifiers.contains(&name)
    }

    pub(crate) fn has_float_type(&self) -> bool {
        self.modifiers.iter().filter_map(|name| Type::named(name)).any(Type::is_float)
    }

    pub(crate) fn peek(&self) -> Option<&Operand<'a>> {
        self.operands.as_slice().first()
    }

    pub(crate) fn operand(&mut self) -> Decoded<Operand<'a>> {
        self.operands.next().ok_or_else(|| "too few operands".into())
    }

    /// The next operand's elements. A lone operand counts as a vector of one.
    pub(crate) fn elements(&mut self, count: usize) -> Decoded<Vec<Operand<'a>>> {
        let elements = match self.operand()? {
            Operand::Vector(elements) => elements,
            lone => vec![lone],
        };
        if elements.len() == count { Ok(elements) } else { Err(format!("expected a vector of {count}")) }
    }

    pub(crate) fn constant(&mut self, value: u64, ty: Type) -> Register {
        self.names.constant(value, ty.bits())
    }

    pub(crate) fn immediate(&mut self) -> Decoded<i64> {
        match self.operand()? {
            Operand::Integer(value) => Ok(value as i64),
            _ => Err("expected an integer constant".into()),
        }
    }

    /// An operand to read, which may be a wider register, as in `st` and `cvt`.
    pub(crate) fn read_low(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<Register> {
        let value = match (operand, ty) {
            (&Operand::Name(name), _) => match self.names.symbols.get(name) {
                Some(&address) => address,
                None => return self.names.special(name).map_or_else(|| self.touch(name, ty, false), Ok),
            },
            (&Operand::Sum(name, offset), _) if self.names.symbols.contains_key(name) => {
                self.names.symbols[name].wrapping_add_signed(offset)
            }
            (&Operand::Integer(value), _) if !ty.is_float() => value,
            (&Operand::Single(bits), Type::F32 | Type::B32) => bits.into(),
            (&Operand::Single(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (&Operand::Double(value), Type::F64 | Type::B64) => value.to_bits(),
            (&Operand::Double(value), Type::F32) => (value as f32).to_bits().into(),
            _ => return Err(format!("{operand:?} is no operand of type {ty:?}")),
        };
        Ok(self.constant(value, ty))
    }

    /// An operand to write, which may be a wider register, as in `ld` and `cvt`.
    pub(crate) fn write_extended(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<Register> {
        match *operand {
            Operand::Name("_") => Ok(self.names.sink(ty.bits())),
            Operand::Name(name) => self.touch(name, ty, true),
            _ => Err(format!("{operand:?} cannot be written")),
        }
    }

    pub(crate) fn read(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<Register> {
        exactly(self.read_low(operand, ty)?, operand, ty)
    }

    pub(crate) fn write(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<Register> {
        exactly(self.write_extended(operand, ty)?, operand, ty)
    }

    fn touch(&mut self, name: &'a str, ty: Type, writes: bool) -> Decoded<Register> {
        let register = self.names.register(name)?;
        if register.bits < ty.bits() || (ty == Type::Pred && register.bits != 1) {
            return Err(format!("`{name}` has {} bits, not {}", register.bits, ty.bits()));
        }
        self.touched.push((register.slot, writes));
        Ok(register)
    }

    pub(crate) fn source(&mut self, ty: Type) -> Decoded<Register> {
        let operand = self.operand()?;
        self.read(&operand, ty)
    }

    pub(crate) fn optional_source(&mut self, ty: Type) -> Decoded<Option<Register>> {
        self.peek().is_some().then(|| self.source(ty)).transpose()
    }

    pub(crate) fn destination(&mut self, ty: Type) -> Decoded<Register> {
        let operand = self.operand()?;
        self.write(&operand, ty)
    }

    /// The destination and then the sources, of these types.
    pub(crate) fn signature<const N: usize>(
        &mut self,
        to: Type,
        from: [Type; N],
    ) -> Decoded<(Register, [Register; N])> {
        let destination = self.destination(to)?;
        let mut sources = [destination; N];
        for (source, ty) in sources.iter_mut().zip(from) {
            *source = self.source(ty)?;
        }
        Ok((destination, sources))
    }

    pub(crate) fn sources(&mut self, count: usize, ty: Type) -> Decoded<Vec<Register>> {
        self.elements(count)?.iter().map(|element| self.read(element, ty)).collect()
    }

    pub(crate) fn destinations(&mut self, count: usize, ty: Type) -> Decoded<Vec<Register>> {
        self.elements(count)?.iter().map(|element| self.write(element, ty)).collect()
    }

    /// `d` or `d|p`.
    pub(crate) fn destination_pair(&mut self, ty: Type) -> Decoded<(Register, Option<Register>)> {
        match self.operand()? {
            Operand::Pair(first, second) => Ok((
                self.write(&Operand::Name(first), ty)?,
                Some(self.write(&Operand::Name(second), Type::Pred)?),
            )),
            lone => Ok((self.write(&lone, ty)?, None)),
        }
    }

    pub(super) fn read_predicate(&mut self, operand: &Operand<'a>) -> Decoded<Predicate> {
        Ok(match *operand {
            Operand::Not(name) => Predicate { register: self.touch(name, Type::Pred, false)?, negated: true },
            _ => Predicate { register: self.read(operand, Type::Pred)?, negated: false },
        })
    }

    pub(crate) fn predicate(&mut self) -> Decoded<Predicate> {
        let operand = self.operand()?;
        self.read_predicate(&operand)
    }

    pub(crate) fn address(&mut self) -> Decoded<Address> {
        Ok(self.address_with_coordinates(0)?.0)
    }

    /// `[address, {x, y}]`
    pub(crate) fn address_with_coordinates(&mut self, rank: usize) -> Decoded<(Address, Vec<Register>)> {
        let Operand::Brackets(parts) = self.operand()? else { return Err("expected an address".into()) };
        let (base, coordinates) = match &parts[..] {
            [base] if rank == 0 => (base, &[][..]),
            [base, Operand::Vector(coordinates)] if coordinates.len() == rank => (base, &coordinates[..]),
            _ => return Err(format!("expected an address with {rank} coordinates")),
        };
        let address = match *base {
            Operand::Sum(name, offset) => {
                Address { base: self.read_low(&Operand::Name(name), Type::B32)?, offset }
            }
            _ => Address { base: self.read_low(base, Type::B32)?, offset: 0 },
        };
        let coordinates = coordinates.iter().map(|coordinate| self.read(coordinate, Type::B32));
        Ok((address, coordinates.collect::<Decoded<_>>()?))
    }

    pub(super) fn finish(&self) -> Decoded<()> {
        match (self.modifiers.first(), self.peek()) {
            (Some(modifier), _) => Err(format!("unknown modifier `.{modifier}`")),
            (None, Some(_)) => Err("too many operands".into()),
            (None, None) => Ok(()),
        }
    }
}

fn exactly(register: Register, operand: &Operand, ty: Type) -> Decoded<Register> {
    if register.bits == ty.bits() {
        Ok(register)
    } else {
        Err(format!("{operand:?} has {} bits, not {}", register.bits, ty.bits()))
    }
}

//! Lays an object's sections end to end and links them for an address. Nothing here depends on the host.

use std::collections::{BTreeMap, HashMap};

use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64};
use object::{
    LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, Relocation, RelocationFlags,
    RelocationTarget, SectionIndex, SectionKind,
};

use super::load_error;
use super::relocate::Fixup;
use crate::{Architecture, Error};

type Section<'data, 'file> = ElfSection64<'data, 'file, LittleEndian>;

/// The smallest page of any host, and so the alignment that an image can count on.
const PAGE: u64 = 4096;

/// An object's code and constants as they must lie in memory at one address.
#[derive(Clone, Debug)]
pub struct Image {
    /// The instruction set of the code.
    pub architecture: Architecture,
    /// What to map, readable and executable.
    pub bytes: Vec<u8>,
    /// The offset of each global symbol in `bytes`.
    pub symbols: BTreeMap<String, usize>,
}

impl Image {
    /// Links an object of either architecture to run at `base`, a multiple of 4096.
    pub fn link(object: &[u8], base: u64) -> Result<Self, Error> {
        Layout::of(object)?.link(base)
    }
}

/// An object whose sections have been given their offsets.
pub(super) struct Layout<'data> {
    pub(super) architecture: Architecture,
    pub(super) size: usize,
    file: ElfFile64<'data, LittleEndian>,
    offsets: HashMap<SectionIndex, usize>,
}

impl<'data> Layout<'data> {
    pub(super) fn of(object: &'data [u8]) -> Result<Self, Error> {
        let file = ElfFile64::<LittleEndian>::parse(object)
            .map_err(|error| load_error(format!("it is not a 64-bit ELF object: {error}")))?;
        let architecture = match file.architecture() {
            object::Architecture::X86_64 => Architecture::X86_64,
            object::Architecture::Aarch64 => Architecture::Aarch64,
            other => return Err(load_error(format!("it is for {other:?}, which is not supported"))),
        };
        if file.kind() != ObjectKind::Relocatable {
            return Err(load_error("it is not a relocatable object"));
        }
        if let Some(symbol) = file.symbols().find(ObjectSymbol::is_undefined) {
            let name = symbol.name().map_err(load_error)?;
            return Err(load_error(format!("it needs the undefined symbol `{name}`")));
        }

        let mut offsets = HashMap::new();
        let mut size = 0_usize;
        for section in file.sections() {
            if is_mapped(&section)? {
                let offset = size.next_multiple_of(section.align().max(1) as usize);
                offsets.insert(section.index(), offset);
                size = offset + section.data().map_err(load_error)?.len();
            }
        }
        Ok(Self { architecture, size, file, offsets })
    }

    pub(super) fn link(&self, base: u64) -> Result<Image, Error> {
        if !base.is_multiple_of(PAGE) {
            return Err(load_error(format!("the address {base:#x} is not the start of a page")));
        }
        let mut bytes = vec![0; self.size];
        for section in self.file.sections() {
            let Some(&start) = self.offsets.get(&section.index()) else { continue };
            let data = section.data().map_err(load_error)?;
            let placed = &mut bytes[start..start + data.len()];
            placed.copy_from_slice(data);
            for (offset, relocation) in section.relocations() {
                let place = base.wrapping_add(start as u64).wrapping_add(offset);
                let field = placed.get_mut(offset as usize..).unwrap_or_default();
                self.fixup(&relocation, base, place)?.apply(field).map_err(load_error)?;
            }
        }

        let mut symbols = BTreeMap::new();
        for symbol in self.file.symbols().filter(ObjectSymbol::is_global) {
            symbols.insert(symbol.name().map_err(load_error)?.to_owned(), self.offset_of(&symbol)?);
        }
        Ok(Image { architecture: self.architecture, bytes, symbols })
    }

    fn fixup(&self, relocation: &Relocation, base: u64, place: u64) -> Result<Fixup, Error> {
        let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
            (relocation.target(), relocation.flags())
        else {
            return Err(load_error("a relocation has no symbol"));
        };
        let offset = self.offset_of(&self.file.symbol_by_index(index).map_err(load_error)?)?;
        let target = base.wrapping_add(offset as u64).wrapping_add_signed(relocation.addend());
        Ok(Fixup { architecture: self.architecture, kind: r_type, place, target })
    }

    fn offset_of(&self, symbol: &ElfSymbol64<'data, '_, LittleEndian>) -> Result<usize, Error> {
        let section = symbol.section_index().and_then(|index| self.offsets.get(&index));
        let offset = section.and_then(|start| start.checked_add(symbol.address() as usize));
        offset.filter(|&offset| offset <= self.size).ok_or_else(|| {
            let name = symbol.name().unwrap_or_default();
            load_error(format!("the symbol `{name}` is outside its code and constants"))
        })
    }
}

fn is_mapped(section: &Section<'_, '_>) -> Result<bool, Error> {
    let name = section.name().map_err(load_error)?;
    let mapped = match section.kind() {
        // Nothing unwinds through generated code.
        _ if name == ".eh_frame" => false,
        SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => true,
        // Constants that hold addresses are marked writable only so that they can be relocated.
        SectionKind::Data if name.starts_with(".data.rel.ro") => true,
        SectionKind::Data
        | SectionKind::UninitializedData
        | SectionKind::Tls
        | SectionKind::UninitializedTls
            if section.size() > 0 =>
        {
            return Err(load_error(format!("it has writable data, in `{name}`")));
        }
        _ => false,
    };
    if mapped && section.align() > PAGE {
        return Err(load_error(format!("`{name}` must be aligned to more than a page")));
    }
    Ok(mapped)
}

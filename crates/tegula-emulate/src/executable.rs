//! Writes a static ELF executable: a file header and loadable segments, nothing more.

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::{LittleEndian, U16, U32, U64, bytes_of};
use tegula_runtime::Architecture;

/// The largest page of any host.
pub(crate) const PAGE: u64 = 64 << 10;

type Header = FileHeader64<LittleEndian>;
type SegmentHeader = ProgramHeader64<LittleEndian>;

/// Bytes at an address. Segments are given in order of address, and no two share a page.
pub(crate) struct Segment<'a> {
    pub(crate) address: u64,
    pub(crate) bytes: &'a [u8],
    /// Code is executable, and anything else is writable.
    pub(crate) is_code: bool,
}

pub(crate) fn write(architecture: Architecture, start: u64, segments: &[Segment<'_>]) -> Vec<u8> {
    let segments: Vec<_> = segments.iter().filter(|segment| !segment.bytes.is_empty()).collect();
    let mut headers = bytes_of(&header(architecture, start, segments.len())).to_vec();
    let mut file = vec![0; headers.len() + segments.len() * size_of::<SegmentHeader>()];
    for segment in segments {
        // A segment must lie at the same place in its page of the file as in its page of memory.
        let offset = (file.len() as u64).next_multiple_of(PAGE) + segment.address % PAGE;
        headers.extend(bytes_of(&segment_header(segment, offset)));
        file.resize(offset as usize, 0);
        file.extend(segment.bytes);
    }
    file[..headers.len()].copy_from_slice(&headers);
    file
}

fn header(architecture: Architecture, start: u64, segments: usize) -> Header {
    let machine = match architecture {
        Architecture::X86_64 => elf::EM_X86_64,
        Architecture::Aarch64 => elf::EM_AARCH64,
    };
    Header {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(LittleEndian, elf::ET_EXEC),
        e_machine: U16::new(LittleEndian, machine),
        e_version: U32::new(LittleEndian, 1),
        e_entry: U64::new(LittleEndian, start),
        e_phoff: U64::new(LittleEndian, size_of::<Header>() as u64),
        e_shoff: U64::default(),
        e_flags: U32::default(),
        e_ehsize: U16::new(LittleEndian, size_of::<Header>() as u16),
        e_phentsize: U16::new(LittleEndian, size_of::<SegmentHeader>() as u16),
        e_phnum: U16::new(LittleEndian, segments as u16),
        e_shentsize: U16::default(),
        e_shnum: U16::default(),
        e_shstrndx: U16::default(),
    }
}

fn segment_header(segment: &Segment<'_>, offset: u64) -> SegmentHeader {
    let access = if segment.is_code { elf::PF_X } else { elf::PF_W };
    let address = U64::new(LittleEndian, segment.address);
    let size = U64::new(LittleEndian, segment.bytes.len() as u64);
    SegmentHeader {
        p_type: U32::new(LittleEndian, elf::PT_LOAD),
        p_flags: U32::new(LittleEndian, elf::PF_R | access),
        p_offset: U64::new(LittleEndian, offset),
        p_vaddr: address,
        p_paddr: address,
        p_filesz: size,
        p_memsz: size,
        p_align: U64::new(LittleEndian, PAGE),
    }
}

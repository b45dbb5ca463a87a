//! ELF files, which are mapped so that only the parts that are read take memory.

use std::borrow::Cow;
use std::fs::File;

use addr2line::gimli::{
    BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, EndianSlice, RunTimeEndian, UnwindSection,
};
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use serde::{Deserialize, Serialize};

use crate::calls::places_within;

/// For a compressed section, which is unpacked in memory.
const MAX_UNPACKED_BYTES: u64 = 2 << 30;

pub(crate) type Elf<'a> = object::File<'a>;
pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// Keeps files mapped, and sections unpacked, while they are read.
#[derive(Default)]
pub(crate) struct Arena {
    maps: typed_arena::Arena<Mmap>,
    sections: typed_arena::Arena<Vec<u8>>,
}

/// What a file of symbols holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub build_id: String,
    pub has_lines: bool,
}

/// The error says why the file is of no use to a run that is over.
pub fn contents_of(file: &File) -> Result<Contents, &'static str> {
    let arena = Arena::default();
    let elf = arena.open(file).ok_or("it is not an ELF file")?;
    let build_id = build_id(&elf).ok_or("it has no build id; link it with `-Wl,--build-id`")?;
    let has_lines = has_section(&elf, ".debug_info") && has_section(&elf, ".debug_line");
    if !has_lines && !has_all_symbols(&elf) {
        return Err("it is stripped; send the file from before that, or its split debug file");
    }
    Ok(Contents { build_id, has_lines })
}

impl Arena {
    #[expect(unsafe_code)]
    pub(crate) fn map(&self, file: &File) -> Option<&[u8]> {
        // SAFETY: nothing can rule out that a file changes while it is mapped. These are read once their program
        // has ended, and only by parsers that check every bound.
        Some(self.maps.alloc(unsafe { Mmap::map(file) }.ok()?))
    }

    pub(crate) fn open(&self, file: &File) -> Option<Elf<'_>> {
        Elf::parse(self.map(file)?).ok()
    }

    /// It is empty if the file has no such section, and nothing if that is damaged.
    pub(crate) fn section<'a>(&'a self, elf: &Elf<'a>, name: Option<&str>) -> Option<Reader<'a>> {
        let Some(section) = name.and_then(|name| elf.section_by_name(name)) else {
            return Some(reader(elf, &[]));
        };
        let packed = section.compressed_data().ok()?;
        if packed.uncompressed_size > MAX_UNPACKED_BYTES.max(packed.data.len() as u64) {
            return None;
        }
        Some(match packed.decompress().ok()? {
            Cow::Borrowed(bytes) => reader(elf, bytes),
            Cow::Owned(bytes) => reader(elf, self.sections.alloc(bytes)),
        })
    }
}

pub(crate) fn reader<'a>(elf: &Elf, bytes: &'a [u8]) -> Reader<'a> {
    Reader::new(bytes, if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big })
}

pub(crate) fn build_id(elf: &Elf) -> Option<String> {
    Some(hex::encode(elf.build_id().ok()??)).filter(|id| is_build_id(id))
}

/// An id becomes part of a path and of a URL.
pub(crate) fn is_build_id(text: &str) -> bool {
    (4..=128).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The name and the checksum of its split debug file.
pub(crate) fn debug_link<'a>(elf: &Elf<'a>) -> Option<(&'a str, u32)> {
    let (name, checksum) = elf.gnu_debuglink().ok()??;
    Some((str::from_utf8(name).ok()?, checksum))
}

pub(crate) fn has_section(elf: &Elf, name: &str) -> bool {
    elf.section_by_name(name).is_some_and(|section| section.file_range().is_some_and(|(_, size)| size > 0))
}

pub(crate) fn has_all_symbols(elf: &Elf) -> bool {
    elf.symbols().any(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
}

/// Where the function of each address starts. Even a stripped file says so, for the sake of unwinding.
pub(crate) fn function_starts(elf: &Elf, addresses: &[u64]) -> Option<Vec<Option<u64>>> {
    let section = |name| {
        let section = elf.section_by_name(name)?;
        Some((section.address(), reader(elf, section.data().ok()?)))
    };
    let ((address, bytes), address_size) = (section(".eh_frame")?, if elf.is_64() { 8 } else { 4 });
    let (mut frames, bases) = (EhFrame::from(bytes), BaseAddresses::default().set_eh_frame(address));
    frames.set_address_size(address_size);
    let by_index = || {
        let (address, bytes) = section(".eh_frame_hdr")?;
        let bases = bases.clone().set_eh_frame_hdr(address);
        let header = EhFrameHdr::from(bytes).parse(&bases, address_size).ok()?;
        let table = header.table()?;
        let entry = |&address| table.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset).ok();
        Some(addresses.iter().map(entry).map(|entry| Some(entry?.initial_address())).collect())
    };
    // A static program has no index.
    by_index().or_else(|| {
        let (mut starts, mut entries) = (vec![None; addresses.len()], frames.entries(&bases));
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(EhFrame::cie_from_offset)
            {
                let start = entry.initial_address();
                starts[places_within(addresses, start, entry.len())].fill(Some(start));
            }
        }
        Some(starts)
    })
}

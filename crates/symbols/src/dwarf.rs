//! Lines and inlined calls, from DWARF.
//!
//! It does not use addr2line's loader, which opens whatever path a file names with our rights and not the game's.

mod scopes;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use addr2line::gimli::{self, Dwarf, DwarfPackage, SectionId};
use addr2line::{Context, Frame, LookupContinuation, LookupResult, SplitDwarfLoad};
use object::Object;

use self::scopes::Scopes;
use crate::calls::Call;
use crate::elf::{self, Arena, Elf, Reader};
use crate::names;
use crate::search::Places;

/// They say nothing of functions or lines, and are not unpacked.
const UNREAD: [SectionId; 6] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugNames,
    SectionId::DebugTypes,
];

pub(crate) struct Lines<'p, 'a> {
    context: Context<Reader<'a>>,
    places: &'p Places<'a>,
    packages: OnceCell<Vec<DwarfPackage<Reader<'a>>>>,
    scopes: Scopes<'a>,
    demangled: HashMap<&'a [u8], String>,
}

impl<'p, 'a> Lines<'p, 'a> {
    pub(crate) fn of(elf: &Elf<'a>, places: &'p Places<'a>) -> Option<Self> {
        if !elf::has_section(elf, ".debug_info") {
            return None;
        }
        let load = |elf: &Elf<'a>| {
            Dwarf::load(|id| section(places.arena, elf, (!UNREAD.contains(&id)).then(|| id.name()))).ok()
        };
        let mut dwarf = load(elf)?;
        if let Ok(Some((path, build_id))) = elf.gnu_debugaltlink() {
            let shared = places.shared_file(&String::from_utf8_lossy(path), &hex::encode(build_id));
            dwarf.sup = shared.as_ref().and_then(load).map(Arc::new);
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let (context, scopes) = (Context::from_dwarf(dwarf).ok()?, Scopes::default());
        Some(Self { context, places, packages: OnceCell::new(), scopes, demangled: HashMap::new() })
    }

    /// The outermost first. `start` is that of the address's symbol.
    pub(crate) fn calls_at(&mut self, address: u64, start: Option<u64>) -> gimli::Result<Vec<Call>> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load))
                }
            }
        };
        let mut calls = Vec::new();
        while let Some(Frame { dw_die_offset, function, location }) = frames.next()? {
            let (mut file, mut line) = location.map_or((None, None), |it| (it.file, it.line));
            let name = match (function.map(|function| function.name.slice()), dw_die_offset) {
                (Some(raw), _) if names::is_mangled(raw) => {
                    let demangle = || names::of_symbol(&String::from_utf8_lossy(raw));
                    self.demangled.entry(raw).or_insert_with(demangle).clone()
                }
                (raw, Some(offset)) => {
                    let unit = self.context.find_dwarf_and_unit(address).skip_all_loads();
                    let qualified = unit.and_then(|unit| self.scopes.qualified_name(unit, offset));
                    let bare = || String::from_utf8_lossy(raw.unwrap_or_default()).into_owned();
                    names::plain(&qualified.unwrap_or_else(bare))
                }
                (_, None) => {
                    // Only the table of lines is there, so a line of another file must be an inlined function's.
                    let first = start.and_then(|start| self.context.find_location(start).ok()??.file);
                    if first.is_some() && first != file {
                        (file, line) = (first, None);
                    }
                    String::new()
                }
            };
            calls.push(Call { name, file: file.map(String::from), line });
        }
        calls.reverse();
        Ok(calls)
    }

    /// What `-gsplit-dwarf` kept out of the program: in a package, or else in a file beside each object.
    fn split_unit(&self, wanted: &SplitDwarfLoad<Reader<'a>>) -> Option<Arc<Dwarf<Reader<'a>>>> {
        let arena = self.places.arena;
        let package = |elf: Elf<'a>| {
            DwarfPackage::load(|id| section(arena, &elf, id.dwo_name()), elf::reader(&elf, &[])).ok()
        };
        let packages = self.packages.get_or_init(|| self.places.packages().filter_map(package).collect());
        let packaged =
            packages.iter().find_map(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        let loose = || {
            let folder = wanted.comp_dir.map(|folder| folder.to_string_lossy()).unwrap_or_default();
            let path = Path::new(&*folder).join(&*wanted.path?.to_string_lossy());
            self.places.split_files(&path).find_map(|elf| {
                let mut dwarf = Dwarf::load(|id| section(arena, &elf, id.dwo_name())).ok()?;
                let mut headers = dwarf.units().map_while(Result::ok);
                headers
                    .find(|&header| dwarf.unit(header).is_ok_and(|it| it.dwo_id == Some(wanted.dwo_id)))?;
                dwarf.make_dwo(&wanted.parent);
                Some(dwarf)
            })
        };
        packaged.or_else(loose).map(Arc::new)
    }
}

fn section<'a>(arena: &'a Arena, elf: &Elf<'a>, name: Option<&str>) -> gimli::Result<Reader<'a>> {
    arena.section(elf, name).ok_or(gimli::Error::Io)
}

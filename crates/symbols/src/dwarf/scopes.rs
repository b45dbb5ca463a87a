//! Qualifies a function's name by the entries around its own. GCC states no mangled name for a lambda, nor for any
//! other function that is private to its file.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use addr2line::gimli::{self, AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};

use crate::elf::Reader;
use crate::names;

/// Damaged entries can refer to each other in a circle.
const MAX_STEPS: usize = 64;
const TAGS: [gimli::DwTag; 5] = [
    gimli::DW_TAG_namespace,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_union_type,
    gimli::DW_TAG_subprogram,
];

/// A file is told by the address of its `Dwarf`, which the context keeps in place.
type FileKey = usize;

#[derive(Default)]
pub(super) struct Scopes<'a> {
    /// By the file and the offset of their unit, in order.
    of_units: HashMap<(FileKey, usize), Vec<Scope>>,
    headers: HashMap<FileKey, Vec<UnitHeader<Reader<'a>>>>,
    /// Those that an entry of another unit referred to.
    units: HashMap<(FileKey, usize), Rc<Unit<Reader<'a>>>>,
}

struct Scope {
    /// From its own entry to the end of its children.
    offsets: Range<usize>,
    parent: Option<usize>,
}

impl<'a> Scopes<'a> {
    pub(super) fn qualified_name(&mut self, unit: UnitRef<Reader<'a>>, offset: UnitOffset) -> Option<String> {
        self.name(unit, offset, MAX_STEPS)
    }

    fn name(&mut self, unit: UnitRef<Reader<'a>>, offset: UnitOffset, steps: usize) -> Option<String> {
        let (entry, steps) = (unit.entry(offset).ok()?, steps.checked_sub(1)?);
        let text = |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.to_string_lossy());
        let mangled = text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        if let Some(name) = mangled.and_then(|mangled| names::demangle(&mangled)) {
            return Some(name);
        }
        let declaration = entry.attr_value(gimli::DW_AT_abstract_origin);
        match declaration.or_else(|| entry.attr_value(gimli::DW_AT_specification)) {
            Some(AttributeValue::UnitRef(offset)) => self.name(unit, offset, steps),
            Some(AttributeValue::DebugInfoRef(offset)) => self.name_elsewhere(unit.dwarf, offset, steps),
            Some(AttributeValue::DebugInfoRefSup(offset)) => {
                self.name_elsewhere(unit.dwarf.sup()?, offset, steps)
            }
            _ => {
                let own = text(gimli::DW_AT_name).unwrap_or("{unnamed}".into());
                let scope = self.around(unit, offset).and_then(|scope| self.name(unit, scope, steps));
                Some(scope.map_or_else(|| own.to_string(), |scope| format!("{scope}::{own}")))
            }
        }
    }

    /// With link-time optimisation, every declaration lies in another unit than its code.
    fn name_elsewhere(
        &mut self,
        dwarf: &Dwarf<Reader<'a>>,
        offset: DebugInfoOffset,
        steps: usize,
    ) -> Option<String> {
        let file = key_of(dwarf);
        let headers =
            self.headers.entry(file).or_insert_with(|| dwarf.units().map_while(Result::ok).collect());
        let header = headers[headers.partition_point(|it| it.offset().0 <= offset.0).checked_sub(1)?];
        let key = (file, header.offset().0);
        let unit = self.units.get(&key).cloned().or_else(|| dwarf.unit(header).ok().map(Rc::new))?;
        self.units.insert(key, unit.clone());
        self.name(unit.unit_ref(dwarf), offset.to_unit_offset(&header)?, steps)
    }

    /// The innermost scope that holds an entry.
    fn around(&mut self, unit: UnitRef<Reader<'a>>, offset: UnitOffset) -> Option<UnitOffset> {
        let key = (key_of(unit.dwarf), unit.header.offset().0);
        let scopes = &*self.of_units.entry(key).or_insert_with(|| scopes_of(&unit).unwrap_or_default());
        let last = scopes.partition_point(|scope| scope.offsets.start < offset.0).checked_sub(1);
        let mut outwards = std::iter::successors(last, |&place| scopes[place].parent).map(|it| &scopes[it]);
        outwards.find(|scope| scope.offsets.contains(&offset.0)).map(|scope| UnitOffset(scope.offsets.start))
    }
}

fn key_of(dwarf: &Dwarf<Reader>) -> FileKey {
    std::ptr::from_ref(dwarf).addr()
}

fn scopes_of(unit: &Unit<Reader>) -> gimli::Result<Vec<Scope>> {
    let (mut scopes, mut entries) = (Vec::<Scope>::new(), unit.entries_raw(None)?);
    // Each with its depth.
    let mut open: Vec<(usize, isize)> = Vec::new();
    while !entries.is_empty() {
        let (offset, depth) = (entries.next_offset().0, entries.next_depth());
        while let Some((closed, _)) = open.pop_if(|(_, own)| *own >= depth) {
            scopes[closed].offsets.end = offset;
        }
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        if abbreviation.has_children() && TAGS.contains(&abbreviation.tag()) {
            scopes.push(Scope { offsets: offset..usize::MAX, parent: open.last().map(|(place, _)| *place) });
            open.push((scopes.len() - 1, depth));
        }
    }
    Ok(scopes)
}

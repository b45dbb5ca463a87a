//! The names that a runtime gives the code that it generates, in a perf map or in perf's jitdump format.
//!
//! Where an address was used twice, the last code there names it.

use std::collections::HashMap;
use std::fs::File;

use addr2line::gimli::{self, Reader as _, RunTimeEndian};

use crate::calls::{Call, places_within};
use crate::elf::{Arena, Reader};
use crate::names;

const MAX_FILE_BYTES: usize = 1 << 30;
const MAGIC: u32 = 0x4A69_5444;
const RECORD_HEADER_BYTES: usize = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
/// The kinds of V8's code that are a script's functions.
const V8_KINDS: [&str; 5] = ["JS:", "LazyCompile:", "Function:", "Script:", "Eval:"];

#[derive(Clone, Copy)]
struct Code<'a> {
    name: &'a [u8],
    start: u64,
    size: u64,
    /// Its record of debug information.
    lines: Option<Reader<'a>>,
}

/// The calls of each address. They are empty if no file has it.
pub(crate) fn look_up(addresses: &[u64], files: &[File]) -> Vec<Vec<Call>> {
    let arena = Arena::default();
    let mut contents: Vec<&[u8]> = files.iter().filter_map(|file| arena.map(file)).collect();
    // A dump has lines, so it has the last word.
    contents.sort_by_key(|bytes| endian_of(bytes).is_some());
    let mut found = vec![None; addresses.len()];
    let mut note = |code| cover(&mut found, addresses, code);
    for bytes in contents {
        let bytes = &bytes[..bytes.len().min(MAX_FILE_BYTES)];
        match endian_of(bytes) {
            // A runtime that is killed leaves its last record cut short.
            Some(endian) => _ = read_dump(Reader::new(bytes, endian), &mut note),
            None => bytes.split(|&byte| byte == b'\n').filter_map(read_map_line).for_each(&mut note),
        }
    }
    let calls = found.into_iter().zip(addresses).map(|(code, &address)| call_at(code?, address));
    calls.map(Vec::from_iter).collect()
}

fn cover<'a>(found: &mut [Option<Code<'a>>], addresses: &[u64], code: Code<'a>) {
    found[places_within(addresses, code.start, code.size)].fill(Some(code));
}

fn endian_of(bytes: &[u8]) -> Option<RunTimeEndian> {
    let mut endians = [RunTimeEndian::Little, RunTimeEndian::Big].into_iter();
    endians.find(|&endian| Reader::new(bytes, endian).read_u32() == Ok(MAGIC))
}

/// A line is `START SIZE NAME`, in hexadecimal.
fn read_map_line(line: &[u8]) -> Option<Code<'_>> {
    let mut fields = line.trim_ascii().splitn(3, |&byte| byte == b' ');
    let mut number =
        || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?.trim_start_matches("0x"), 16).ok();
    let (start, size) = (number()?, number()?);
    Some(Code { name: fields.next()?, start, size, lines: None })
}

fn read_dump<'a>(mut dump: Reader<'a>, note: &mut impl FnMut(Code<'a>)) -> gimli::Result<()> {
    let mut header = dump;
    header.skip(8)?;
    dump.skip(header.read_u32()? as usize)?;
    let (mut lines, mut names) = (HashMap::new(), HashMap::new());
    while !dump.is_empty() {
        let (kind, length, _time) = (dump.read_u32()?, dump.read_u32()? as usize, dump.read_u64()?);
        let mut record = dump.split(length.wrapping_sub(RECORD_HEADER_BYTES))?;
        match kind {
            DEBUG_INFO => _ = lines.insert(record.read_u64()?, record),
            CODE_LOAD => {
                let [_process_and_thread, _mapped_at, start, size, index] = numbers(&mut record)?;
                let name = record.read_null_terminated_slice()?.slice();
                names.insert(index, name);
                note(Code { name, start, size, lines: lines.remove(&start) });
            }
            CODE_MOVE => {
                let [_process_and_thread, _mapped_at, _old_start, start, size, index] = numbers(&mut record)?;
                if let Some(&name) = names.get(&index) {
                    note(Code { name, start, size, lines: None });
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn numbers<const N: usize>(record: &mut Reader) -> gimli::Result<[u64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = record.read_u64()?;
    }
    Ok(numbers)
}

fn call_at(code: Code, address: u64) -> Option<Call> {
    let mut call = described(String::from_utf8_lossy(code.name).trim());
    // Node 20 writes freed memory in place of a file's name, so an entry must agree with what the name said.
    if let Some((file, line)) = code.lines.and_then(|lines| line_at(lines, address).ok()?)
        && call.file.as_ref().is_none_or(|named| *named == file)
    {
        (call.file, call.line) = (Some(file), Some(line));
    }
    call.file = call.file.map(|file| file.trim_start_matches("file://").to_owned());
    (!call.name.is_empty()).then_some(call)
}

/// An entry holds from its address up to the next one's.
fn line_at(mut lines: Reader, address: u64) -> gimli::Result<Option<(String, u32)>> {
    let mut last = None;
    for _ in 0..lines.read_u64()? {
        let (start, line, _column) = (lines.read_u64()?, lines.read_u32()?, lines.read_u32()?);
        let file = lines.read_null_terminated_slice()?;
        if start <= address && line > 0 {
            last = Some((file, line));
        }
    }
    Ok(last.map(|(file, line)| (file.to_string_lossy().into_owned(), line)))
}

/// A runtime names a function anew each time that it compiles it better, and all of those are one function.
fn described(text: &str) -> Call {
    let call = |name: &str, file: Option<&str>, line| Call {
        name: name.to_owned(),
        file: file.filter(|file| !file.is_empty()).map(String::from),
        line,
    };
    // As in `JS:*update /srv/game.js:10:5`.
    if let Some(rest) = V8_KINDS.iter().find_map(|kind| text.strip_prefix(kind)) {
        let rest = rest.trim_start_matches(['*', '~', '^', '+', '\'']);
        let space = rest.find(" /").or_else(|| rest.rfind(' '));
        let (name, mut file) = space.map_or((rest, ""), |space| (&rest[..space], &rest[space + 1..]));
        let mut line = None;
        while let Some((before, Ok(number))) = file.rsplit_once(':').map(|(file, it)| (file, it.parse())) {
            (file, line) = (before, Some(number));
        }
        return call(if name.is_empty() { "{closure}" } else { name }, Some(file), line);
    }
    // As in `py::World.update:/srv/game.py`.
    if let Some((name, file)) = text.strip_prefix("py::").and_then(|rest| rest.split_once(':')) {
        return call(name, Some(file), None);
    }
    // As in .NET's `void [Game] Game.World::Update(float32)[OptimizedTier1]`.
    if let Some((owner, method)) =
        text.split_once("::").filter(|_| text.contains(")[") && text.ends_with(']'))
    {
        let owner = owner.split('`').next().and_then(|owner| owner.rsplit(' ').next()).unwrap_or(owner);
        return call(&format!("{owner}::{}", method.split('(').next().unwrap_or(method)), None, None);
    }
    call(
        &if names::is_mangled(text.as_bytes()) { names::of_symbol(text) } else { text.to_owned() },
        None,
        None,
    )
}

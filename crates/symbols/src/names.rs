//! Makes a function's name readable, and the same in every build.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// What compilers add, after a dot, to the names of a function's copies and parts.
const SUFFIXES: [&str; 10] = [
    "cold",
    "constprop",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "part",
    "specialized",
    "_omp_fn",
    "__uniq",
];
/// The operators that hold a bracket, the longer ones first.
const OPERATORS: [&str; 15] =
    [" delete[]", " new[]", "->*", "<<=", "<=>", ">>=", "()", "->", "<<", "<=", ">=", ">>", "[]", "<", ">"];
/// The functions through which a lambda is called.
const LAMBDA_CALLS: [&str; 3] = ["operator()", "_FUN", "__invoke"];
const MAX_NESTING: usize = 16;
/// Templates nest deeper than the demangler allows by default.
const RECURSION_LIMIT: u32 = 192;

pub(crate) fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}

pub(crate) fn of_symbol(symbol: &str) -> String {
    let symbol = without_suffixes(symbol.split('@').next().unwrap_or(symbol));
    match demangle(symbol) {
        Some(text) => {
            Some(plain(&text)).filter(|name| !name.is_empty()).unwrap_or_else(|| "{closure}".to_owned())
        }
        None => symbol.to_owned(),
    }
}

/// Other dots stay, as in Go's `main.update`.
fn without_suffixes(symbol: &str) -> &str {
    let is_suffix = |rest: &str| {
        let word = rest.split('.').next().unwrap_or(rest);
        SUFFIXES.contains(&word) || word.parse::<u64>().is_ok()
    };
    let dot = symbol.match_indices('.').find(|&(at, _)| at > 0 && is_suffix(&symbol[at + 1..]));
    dot.map_or(symbol, |(at, _)| &symbol[..at])
}

pub(crate) fn demangle(symbol: &str) -> Option<String> {
    // Rust's older names are valid in C++ too, and are told from them by the hash at their end.
    let hash = symbol.strip_suffix('E').and_then(|name| name.get(name.len().checked_sub(19)?..));
    if symbol.starts_with("_R") || hash.is_some_and(|hash| hash.starts_with("17h")) {
        return Some(format!("{:#}", rustc_demangle::try_demangle(symbol).ok()?));
    }
    let name = symbol.strip_prefix("_Z")?.split('.').next()?;
    // A thunk has one or two offsets before the name of the function that it calls.
    let target = |kind, parts| name.strip_prefix(kind)?.splitn(parts, '_').last();
    let name = format!("_Z{}", target("Th", 2).or_else(|| target("Tv", 3)).unwrap_or(name));
    // GCC mangles some return types in a way that cannot be parsed, but the name comes before them.
    let (symbol, _) =
        Symbol::with_tail_and_options(&name, &ParseOptions::default().recursion_limit(RECURSION_LIMIT))
            .ok()?;
    let options = DemangleOptions::new().no_params().no_return_type().recursion_limit(2 * RECURSION_LIMIT);
    symbol.demangle_with_options(&options).ok()
}

/// Keeps only the path of a demangled name. It is empty for a closure whose function is not known.
pub(crate) fn plain(text: &str) -> String {
    let path = path_of(text, MAX_NESTING);
    if path == ["operator()"] { String::new() } else { path.join("::") }
}

fn path_of(text: &str, nesting: usize) -> Vec<&str> {
    let (mut path, mut is_in_unnamed) = (Vec::new(), false);
    for segment in split(text, "::") {
        let name = name_of(segment);
        let is_unnamed = ["{", "$_", "<lambda"].iter().any(|start| segment.starts_with(start));
        let is_lambda_call =
            std::mem::replace(&mut is_in_unnamed, is_unnamed) && LAMBDA_CALLS.contains(&name);
        if is_unnamed || is_lambda_call {
            continue;
        }
        match segment.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) {
            // Other brackets further on hold the arguments of a generic function.
            Some(inner) if nesting > 0 && (path.is_empty() || inner.starts_with("impl ")) => {
                path = owner_of(inner, path, nesting - 1);
            }
            _ => path.extend((!name.is_empty()).then_some(name)),
        }
    }
    path
}

/// The path that stands for Rust's `T as Trait`, `impl Trait for T`, `impl T` or `T`, which lies in `module`.
fn owner_of<'a>(text: &'a str, module: Vec<&'a str>, nesting: usize) -> Vec<&'a str> {
    let sides = match text.strip_prefix("impl ") {
        Some(rest) => split(rest, " for ").into_iter().rev().collect(),
        None => split(text, " as "),
    };
    let mut paths = sides.iter().map(|side| {
        let words = ["&", "*const ", "*mut ", "mut ", "dyn "];
        path_of(words.iter().fold(*side, |side, word| side.trim_start_matches(word)), nesting)
    });
    // A parameter or a built-in type does not say whose code this is, so its trait or its module stands in.
    paths.find(|path| path.len() > 1).unwrap_or_else(|| match text.as_bytes().first() {
        _ if !module.is_empty() => module,
        Some(b'[') => vec!["core", "slice"],
        Some(b'*') => vec!["core", "ptr"],
        _ => vec!["core", name_of(text)],
    })
}

/// All of a segment that comes before its arguments, parameters, tags and qualifiers.
fn name_of(segment: &str) -> &str {
    let start = operator_length(segment.as_bytes()).unwrap_or(0);
    let end = segment[start..].find(['<', '(', '[', '{']).map_or(segment.len(), |length| start + length);
    [" &&", " &", " volatile", " const"]
        .iter()
        .fold(segment[..end].trim(), |name, word| name.trim_end_matches(word))
}

fn operator_length(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"operator")?;
    OPERATORS.iter().find(|it| rest.starts_with(it.as_bytes())).map(|it| "operator".len() + it.len())
}

/// Splits it wherever the separator stands outside all brackets.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
    // Within other brackets, `<` and `>` may compare numbers.
    let (mut angles, mut others) = (0_usize, 0_usize);
    while at < text.len() {
        let rest = &text.as_bytes()[at..];
        if angles + others == 0 && rest.starts_with(separator.as_bytes()) {
            parts.push(&text[start..at]);
            at += separator.len();
            start = at;
            continue;
        }
        let is_word_start =
            at == 0 || !matches!(text.as_bytes()[at - 1], b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z');
        let skipped =
            operator_length(rest).filter(|_| is_word_start).or(rest.starts_with(b"->").then_some(2));
        match rest[0] {
            b'(' | b'[' | b'{' => others += 1,
            b')' | b']' | b'}' => others = others.saturating_sub(1),
            b'<' if others == 0 => angles += 1,
            b'>' if others == 0 => angles = angles.saturating_sub(1),
            _ => {}
        }
        at += skipped.unwrap_or(1);
    }
    parts.push(&text[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_loses_all_that_differs_between_builds() {
        for (symbol, name) in [
            ("load_map.constprop.0.isra.0", "load_map"),
            ("load_map.cold", "load_map"),
            ("load_map.llvm.1234", "load_map"),
            ("read@@GLIBC_2.2.5", "read"),
            ("main.partition", "main.partition"),
            ("_ZN5World6updateEf.part.0", "World::update"),
            ("_ZNK5World4nameB5cxx11Ev", "World::name"),
            ("_ZN12_GLOBAL__N_14stepEv", "step"),
            ("_ZL4stepv", "step"),
            ("_ZN5WorldC2Ev", "World::World"),
            ("_ZN5WorldD1Ev", "World::~World"),
            ("_Z4loadIiESt6vectorIT_SaIS1_EEi", "load"),
            ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"),
            ("_ZZN5World6updateEfENKUliE_clEi", "World::update"),
            ("_ZZN5World6updateEfENK3$_0clEi", "World::update"),
            ("_ZZ4loadIiEvT_ENKUlvE_clEv", "load"),
            ("_ZThn8_N5World6updateEf", "World::update"),
            ("_ZTv0_n24_N5WorldD1Ev", "World::~World"),
            ("_ZN4UnitclEv", "Unit::operator()"),
            ("_ZNK4UnitltERKS_", "Unit::operator<"),
            ("_ZlsIiEvR4UnitT_", "operator<<"),
            ("_ZltIiEbR4UnitT_", "operator<"),
            ("_Znam", "operator new[]"),
            ("_ZdlPv", "operator delete"),
            ("_ZN4game5world5World6update17h0123456789abcdefE.llvm.77", "game::world::World::update"),
            ("_ZN4game4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE", "game::main"),
            ("_RNvCs1234_4game4step.cold.1", "game::step"),
            (
                "_ZSt14__relocate_a_1IiiENSt9enable_ifIXsrSt24__is_bitwise_relocatableIT_vE5valueEPS2_E4typeES4_S4_S4_RSaIT0_E",
                "std::__relocate_a_1",
            ),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(of_symbol(symbol), name, "{symbol}");
        }
    }

    #[test]
    fn a_method_is_named_by_its_type_and_a_closure_by_its_function() {
        for (text, name) in [
            ("<game::World<T> as core::ops::drop::Drop>::drop", "game::World::drop"),
            ("<&mut game::World as game::Step>::step::{closure#0}", "game::World::step"),
            ("<game::World>::each::<fn(u8) -> u8>", "game::World::each"),
            ("game::ai::<impl game::Step for game::World>::step", "game::World::step"),
            ("game::ai::<impl game::World>::think", "game::World::think"),
            ("<&T as core::fmt::Debug>::fmt", "core::fmt::Debug::fmt"),
            ("core::slice::<impl [T]>::sort", "core::slice::sort"),
            ("<[game::Unit]>::sort", "core::slice::sort"),
            ("core::ptr::drop_in_place<game::World>", "core::ptr::drop_in_place"),
            ("World::draw(int) const::{lambda(int)#2}::operator()<int>", "World::draw"),
            ("Grid<((3)>(2))>::fill", "Grid::fill"),
            ("Grid<my_operator>::fill", "Grid::fill"),
            ("{unnamed}::World::{unnamed}::operator()", "World"),
            ("core::ops::FnOnce::call_once{{vtable.shim}}", "core::ops::FnOnce::call_once"),
            ("{closure#1}", ""),
            ("operator()", ""),
            ("é<>>::<", "é"),
        ] {
            assert_eq!(plain(text), name, "{text}");
        }
    }
}

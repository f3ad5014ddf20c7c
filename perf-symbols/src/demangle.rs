//! From symbols to the names that programmers wrote.

use crate::text::{LONGEST_NAME, safe};
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use rustc_hash::FxHashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

/// How deeply a C++ name may nest. The library's default is too low for real templates.
const DEEPEST: u32 = 512;

/// Makes safe text of symbols and file names, each once.
pub struct Demangler {
    is_on: bool,
    known: FxHashMap<Box<[u8]>, Arc<str>>,
}

impl Demangler {
    /// Unless it `is_on`, it only makes names safe.
    pub fn new(is_on: bool) -> Self {
        Self {
            is_on,
            known: FxHashMap::default(),
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.is_on
    }

    /// Without its version, glibc's prefix for calls within itself, and the marks of a compiler's parts and copies.
    pub(crate) fn public<'s>(&self, symbol: &'s [u8]) -> &'s [u8] {
        if !self.is_on || symbol.ends_with(b"@plt") {
            return symbol;
        }
        let mut name = symbol.split(|&byte| byte == b'@').next().unwrap_or(symbol);
        name = name.strip_prefix(b"__GI_").unwrap_or(name);
        while let Some(shorter) = without_mark(name).filter(|it| !it.is_empty()) {
            name = shorter;
        }
        name
    }

    /// Like perf, it leaves out parameters, return types and hashes.
    pub fn name(&mut self, symbol: &[u8]) -> Arc<str> {
        if let Some(name) = self.known.get(symbol) {
            return name.clone();
        }
        let demangled = self.is_on.then(|| demangle(symbol)).flatten();
        let name: Arc<str> = safe(demangled.as_ref().map_or(symbol, String::as_bytes)).into();
        self.known.insert(symbol.into(), name.clone());
        name
    }
}

fn without_mark(name: &[u8]) -> Option<&[u8]> {
    let marks = [
        ".cold",
        ".localalias",
        ".lto_priv",
        ".isra",
        ".constprop",
        ".part",
        ".llvm",
        ".__uniq",
        ".specialized",
    ];
    let digits = name
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let name = match digits {
        0 => name,
        _ => name[..name.len() - digits].strip_suffix(b".")?,
    };
    marks
        .iter()
        .find_map(|mark| name.strip_suffix(mark.as_bytes()))
}

fn demangle(symbol: &[u8]) -> Option<String> {
    let symbol = str::from_utf8(symbol)
        .ok()
        .filter(|symbol| symbol.starts_with("_Z") || symbol.starts_with("_R"))?;
    // A version, or `@plt`.
    let (symbol, suffix) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    let mut name = Bounded(String::new());
    let written = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => write!(name, "{rust:#}"),
        Err(_) => {
            // What follows a dot marks a part or a copy that the compiler made.
            let symbol = symbol.split('.').next()?;
            // Parameters and return types are left out anyway, so it does not matter if they cannot be read.
            let (parsed, unread) = Symbol::with_tail_and_options(
                symbol.as_bytes(),
                &ParseOptions::default().recursion_limit(DEEPEST),
            )
            .ok()?;
            (unread.is_empty() || symbol.as_bytes()[..symbol.len() - unread.len()].ends_with(b"E"))
                .then_some(())?;
            parsed.structured_demangle(
                &mut name,
                &DemangleOptions::new()
                    .no_params()
                    .no_return_type()
                    .hide_expression_literal_types()
                    .recursion_limit(DEEPEST),
            )
        }
    };
    (written.is_ok() || name.0.len() > LONGEST_NAME)
        .then(|| name.0.trim_end_matches(" const").to_owned() + suffix)
}

/// A short symbol can stand for a name of any length.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_as_programmers_wrote_them() {
        for (symbol, name) in [
            (
                "_ZNSt6vectorIiSaIiEE9push_backERKi",
                "std::vector<int, std::allocator<int> >::push_back",
            ),
            ("_Z4workii.cold", "work"),
            ("_Znwm@plt", "operator new@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_ZN3app4main17h0123456789abcdefE.llvm.123", "app::main"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            (
                "_ZSt9__fill_a1IcEN9__gnu_cxx11__enable_ifIXsrSt9__is_byteIT_E7__valueEvE6__typeEPS3_S7_RKS3_",
                "std::__fill_a1<char>",
            ),
            ("work.isra.0", "work.isra.0"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(&*Demangler::new(true).name(symbol.as_bytes()), name);
            assert_eq!(&*Demangler::new(false).name(symbol.as_bytes()), symbol);
        }
    }

    #[test]
    fn parts_copies_and_versions_count_as_their_function() {
        for symbol in [
            "f2",
            "f2.cold",
            "f2.lto_priv.0",
            "f2.isra.0.cold",
            "f2.constprop.12.part.3",
            "f2@@GLIBC_2.34",
            "__GI_f2",
        ] {
            assert_eq!(Demangler::new(true).public(symbol.as_bytes()), b"f2");
            assert_eq!(
                Demangler::new(false).public(symbol.as_bytes()),
                symbol.as_bytes()
            );
        }
        for symbol in ["f@plt", "f.1", ".cold"] {
            assert_eq!(
                Demangler::new(true).public(symbol.as_bytes()),
                symbol.as_bytes()
            );
        }
    }

    #[test]
    fn a_name_that_doubles_with_each_part_is_cut() {
        let doublings: String = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
            .chars()
            .map(|last| format!("S0_IS{last}_S{last}_E"))
            .collect();
        let name = Demangler::new(true).name(format!("_Z1fI1AIiiE{doublings}Evv").as_bytes());
        assert!(
            name.starts_with("f<A<int, int>, A<A<int, int>, A<int, int> >"),
            "{name}"
        );
        assert_eq!(name.len(), LONGEST_NAME);
    }
}

//! What a mangled symbol says about its function.

/// Whether the function is written in a doctest, as opposed to being instantiated by one.
pub(super) fn is_in_doctest(symbol: &str) -> bool {
    let name = defining_crate(symbol);
    name == "rust_out" || name.starts_with("doctest_bundle_") || name.starts_with("doctest_runner_")
}

/// The crate in which the function is written.
pub(super) fn defining_crate(symbol: &str) -> String {
    let from_path = || {
        let path = demangle(symbol);
        // A provided method is written in its trait.
        let (self_type, trait_path, _) = split_qualified(&path);
        let owner = trait_path.unwrap_or(self_type);
        owner.split("::").next().unwrap_or_default().to_owned()
    };
    leading_crate(symbol).map_or_else(from_path, str::to_owned)
}

/// In v0 mangling, which coverage implies, a method's path starts with that of its `impl` block.
/// Demangling leaves that out.
fn leading_crate(symbol: &str) -> Option<&str> {
    fn without_disambiguator(rest: &str) -> Option<&str> {
        match rest.strip_prefix('s') {
            Some(number) => Some(number.split_once('_')?.1),
            None => Some(rest),
        }
    }
    let mut rest = symbol.strip_prefix("_R")?;
    loop {
        let (tag, after) = rest.split_at_checked(1)?;
        rest = match tag {
            "I" => after,
            "N" => after.get(1..)?,
            "M" | "X" => without_disambiguator(after)?,
            "C" => {
                let name = without_disambiguator(after)?;
                let (length, name) = name.split_at(name.find(|c: char| !c.is_ascii_digit())?);
                return name
                    .strip_prefix('_')
                    .unwrap_or(name)
                    .get(..length.parse().ok()?);
            }
            _ => return None,
        };
    }
}

/// `krate::module::Type::method`, without generic arguments, traits or closures.
pub(super) fn function_name(symbol: &str) -> String {
    let path = demangle(symbol);
    let (self_type, _, rest) = split_qualified(&path);
    let name = without_generics(&format!("{self_type}{rest}"));
    let segments = name
        .split("::")
        .filter(|part| !part.is_empty() && !part.starts_with('{'));
    let name = segments.collect::<Vec<_>>().join("::");
    let krate = defining_crate(symbol);
    match rest.is_empty() || name.starts_with(&format!("{krate}::")) {
        true => name,
        false => format!("{krate}::{name}"),
    }
}

fn demangle(symbol: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(symbol))
}

/// Splits `<Type as Trait>::rest`. Any other path is returned as the type.
fn split_qualified(path: &str) -> (&str, Option<&str>, &str) {
    let mut trait_start = None;
    for (at, character, depth) in depths(path).filter(|_| path.starts_with('<')) {
        if depth == 1 && path[at..].starts_with(" as ") {
            trait_start = Some(at);
        } else if depth == 1 && character == '>' && !path[..at].ends_with('-') {
            let trait_path = trait_start.map(|start| &path[start + " as ".len()..at]);
            return (
                &path[1..trait_start.unwrap_or(at)],
                trait_path,
                &path[at + 1..],
            );
        }
    }
    (path, None, "")
}

fn without_generics(path: &str) -> String {
    let outside = depths(path).filter(|&(_, _, depth)| depth == 0);
    outside.map(|(_, character, _)| character).collect()
}

/// Each character with its offset and its depth in angle brackets, which count as inside.
fn depths(path: &str) -> impl Iterator<Item = (usize, char, i32)> {
    path.char_indices().scan(0, |depth, (at, character)| {
        *depth += i32::from(character == '<');
        let inside = *depth;
        *depth -= i32::from(character == '>' && !path[..at].ends_with('-'));
        Some((at, character, inside))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_as_a_person_would_say_them() {
        for (symbol, name) in [
            ("_RINvCsadcR0jFzMQ5_5probe7genericpEB2_", "probe::generic"),
            ("_RNCNvCsadcR0jFzMQ5_5probe4usess_0B3_", "probe::uses"),
            ("_RNvXCsadcR0jFzMQ5_5probehNtB2_1T2go", "probe::u8::go"),
            ("_RNvMC4shopINtB2_4CartmE5total", "shop::Cart::total"),
            (
                "_ZN4shop4cart5total17h0123456789abcdefE",
                "shop::cart::total",
            ),
            ("exported", "exported"),
        ] {
            assert_eq!(function_name(symbol), name);
        }
    }

    #[test]
    fn a_doctest_owns_what_it_writes_but_not_what_it_instantiates() {
        for (symbol, path, is_own) in [
            ("_RNvCs1_8rust_out4main", "rust_out::main", true),
            ("_RNvXC8rust_outhNtC3lib1T1f", "<u8 as lib::T>::f", true),
            ("_RNvYhNtC8rust_out1T1f", "<u8 as rust_out::T>::f", true),
            (
                "_RINvC3lib1fNtC8rust_out1SE",
                "lib::f::<rust_out::S>",
                false,
            ),
            (
                "_RNvYNtC8rust_out1SNtC3lib1T1f",
                "<rust_out::S as lib::T>::f",
                false,
            ),
        ] {
            assert_eq!(
                (demangle(symbol).as_str(), is_in_doctest(symbol)),
                (path, is_own)
            );
        }
    }
}

//! Phrases that messages share, and making users' text safe to print.

use std::borrow::Cow;
use std::fmt::Display;

/// `text` on one line, with a visible stand-in for whatever a terminal would obey.
pub fn escape_controls(text: &str) -> String {
    text.chars().map(visible).collect()
}

/// Like [`escape_controls`], for text whose lines and tabs matter.
pub fn escape_lines(text: &str) -> String {
    let keep_layout = |c| {
        if c == '\n' || c == '\t' {
            c
        } else {
            visible(c)
        }
    };
    text.chars().map(keep_layout).collect()
}

/// What a test printed, without its colours.
pub fn plain_output(text: &str) -> String {
    let uncoloured = anstream::adapter::strip_str(text).to_string();
    escape_lines(&uncoloured.replace("\r\n", "\n"))
}

fn visible(character: char) -> char {
    const CONTROL_PICTURES: u32 = 0x2400;
    match character {
        '\0'..='\x1f' => char::from_u32(CONTROL_PICTURES + character as u32).unwrap_or_default(),
        // The other controls, line separators, and the marks that reorder text.
        '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            char::REPLACEMENT_CHARACTER
        }
        _ => character,
    }
}

/// An apostrophe keeps a spreadsheet from reading the text as a formula.
pub fn escape_formula(text: &str) -> Cow<'_, str> {
    if needs_escape(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

pub fn unescape_formula(cell: &str) -> &str {
    (cell.strip_prefix('\'').filter(|text| needs_escape(text))).unwrap_or(cell)
}

/// Text that only looks escaped needs it too, or it would lose an apostrophe when it is read.
fn needs_escape(text: &str) -> bool {
    (text.trim_start_matches('\'').trim_start()).starts_with(['=', '+', '-', '@'])
}

/// At most `most` characters of `text`, and an ellipsis if there were more.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Joins lines of code as rustfmt would have written them, had they fitted.
pub fn on_one_line<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut joined = String::new();
    for line in lines.map(str::trim).filter(|line| !line.is_empty()) {
        let is_tight =
            joined.is_empty() || joined.ends_with(['(', '[']) || line.starts_with(['.', ')', ']']);
        if line.starts_with([')', ']']) && joined.ends_with(',') {
            joined.pop();
        }
        joined.extend([if is_tight { "" } else { " " }, line]);
    }
    joined
}

/// Splits at anything but letters, and where a capital starts a word.
pub fn words(text: &str) -> impl Iterator<Item = &[u8]> {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    (text.as_bytes().split(move |byte| !is_letter(byte)))
        .flat_map(|run| run.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())))
}

/// "1 test" or "2 tests".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "62%". No estimate is good enough to be shown as 0% or 100%.
pub fn percent(chance: f64) -> String {
    match (100.0 * chance).round() {
        ..1.0 => "<1%".to_owned(),
        percent => format!("{}%", percent.min(99.0)),
    }
}

/// "a, b and 7 more".
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(most).map(|i| i.to_string()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_become_visible() {
        assert_eq!(escape_controls("a\x1b[2J\n\u{9b}\u{202e}é"), "a␛[2J␊��é");
        assert_eq!(plain_output("\x1b[31mred\x1b[0m\r\n\tb\rc"), "red\n\tb␍c");
    }
}

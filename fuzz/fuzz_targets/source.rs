#![no_main]

use cargo_faultloc::internals::{Code, Lines, Outline, Span};

libfuzzer_sys::fuzz_target!(|text: &str| {
    Code::read(text, &[0..text.len()], 1);
    if let Some(item) = Outline::new(text).item_at(text.len() / 2) {
        let lines = Lines::new(text);
        let [start, end] = [item.range.start, item.range.end].map(|offset| lines.position(offset));
        assert!(!lines.code_lines(&[Span { start, end }]).is_empty());
    }
});

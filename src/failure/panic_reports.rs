//! Panic reports, as the standard library's default hook prints them.

use std::ops::Range;

use memchr::memmem;

use super::hook_reports::last_hook_report;
use crate::spectrum::{Frame, Location, Panic};

const PANICKED_AT: &str = " panicked at ";
const BACKTRACE_HEADING: &str = "stack backtrace:";
const NOTES: [&str; 2] = [
    "note: run with `RUST_BACKTRACE=1`",
    "note: Some details are omitted, run with `RUST_BACKTRACE=full`",
];

/// Without a backtrace, nothing marks the end of a message but what the harness prints next.
const HARNESS_LINES: [&str; 3] = ["FAILED", "failures:", "test result: "];
const MAX_UNDELIMITED_LINES: usize = 200;

/// The panics reported in a process's output, in order.
pub fn parse_panics(output: &str) -> Vec<Panic> {
    let reports = reports(output);
    if reports.is_empty() {
        return Vec::from_iter(last_hook_report(output));
    }
    let complete = |report: PanicReport| {
        let (message, frames) = message_and_frames(report.rest);
        Panic {
            message,
            frames,
            ..report.panic
        }
    };
    reports.into_iter().map(complete).collect()
}

/// `output`, which has no backtraces, less every report from the site of one of `panics`.
pub fn without_reports(output: &str, panics: &[&Panic]) -> String {
    let reports = reports(output);
    let mut kept = output[..reports
        .first()
        .map_or(output.len(), |first| first.heading.start)]
        .to_owned();
    for PanicReport {
        heading,
        panic,
        rest,
    } in reports
    {
        // A run spells a site's path in its own way.
        let place = |panic: &Panic| (panic.site.line, panic.site.column);
        match panics.iter().find(|known| place(known) == place(&panic)) {
            Some(known) => kept.extend(
                rest.split_inclusive('\n')
                    .skip(known.message.lines().count()),
            ),
            None => kept.extend([&output[heading], rest]),
        }
    }
    kept
}

struct PanicReport<'a> {
    heading: Range<usize>,
    /// As far as the heading tells it.
    panic: Panic,
    /// All that follows, up to the next heading.
    rest: &'a str,
}

fn reports(output: &str) -> Vec<PanicReport<'_>> {
    let offsets = memmem::find_iter(output.as_bytes(), PANICKED_AT);
    let headings = Vec::from_iter(offsets.filter_map(|offset| heading(output, offset)));
    let ends = headings.iter().skip(1).map(|(line, _)| line.start);
    let ends = Vec::from_iter(ends.chain([output.len()]));
    let report = |((heading, panic), end): ((Range<usize>, Panic), usize)| PanicReport {
        rest: output.get(heading.end..end).unwrap_or(""),
        heading,
        panic,
    };
    headings.into_iter().zip(ends).map(report).collect()
}

/// The output as it would be without `RUST_BACKTRACE`, less the notes that advertise it.
pub fn without_backtraces(output: &str) -> String {
    let mut kept = String::new();
    let mut in_backtrace = false;
    for line in output.split_inclusive('\n') {
        // `anyhow` appends its own to the errors that tests return, with a capital.
        if line.trim_end().eq_ignore_ascii_case(BACKTRACE_HEADING) {
            in_backtrace = true;
        } else if !(is_note(line) || in_backtrace && backtrace_line(line).is_some()) {
            in_backtrace = false;
            kept.push_str(line);
        }
    }
    kept
}

/// Reads `thread 'name' (id) panicked at file:line:column:` around `offset`. The id is new in Rust
/// 1.91, and before 1.85 the heading could follow other output on its line.
fn heading(output: &str, offset: usize) -> Option<(Range<usize>, Panic)> {
    let (before, after) = output.split_at(offset);
    // Bounded, so that a huge line full of look-alikes is not searched once for each.
    const MAX_HEADING: usize = 4096;
    let window = &before.as_bytes()[offset.saturating_sub(MAX_HEADING)..];
    // assert_cmd escapes the quotes in what a program printed.
    let find = |opening: &str| Some((memmem::rfind(window, opening.as_bytes())?, opening.len()));
    let (start, opening) = find("thread '").max(find("thread \\'"))?;
    let start = offset - window.len() + start;
    let (thread, _id) = before[start + opening..].rsplit_once('\'')?;
    let thread = thread.strip_suffix('\\').unwrap_or(thread);
    if before[start..].contains('\n') {
        return None;
    }
    let length = after.bytes().take(MAX_HEADING).position(|b| b == b'\n')?;
    let site = after[PANICKED_AT.len()..length].trim_end();
    let panic = Panic {
        thread: thread.to_owned(),
        message: String::new(),
        site: Location::parse(site.strip_suffix(':')?)?,
        frames: Vec::new(),
    };
    Some((start..offset + length + 1, panic))
}

fn message_and_frames(report: &str) -> (String, Vec<Frame>) {
    let lines: Vec<_> = report.lines().collect();
    let end = lines
        .iter()
        .position(|&line| line == BACKTRACE_HEADING || is_note(line));
    let length = end.unwrap_or_else(|| {
        let is_message = |line: &&&str| !HARNESS_LINES.iter().any(|word| line.starts_with(word));
        let candidates = lines.iter().take(MAX_UNDELIMITED_LINES);
        candidates.take_while(is_message).count()
    });
    let message = lines[..length].join("\n").trim_end().to_owned();
    match lines[length..].split_first() {
        Some((&BACKTRACE_HEADING, rest)) => (message, frames(rest)),
        _ => (message, Vec::new()),
    }
}

/// Skips what other threads print in between, and stops where a second backtrace begins.
fn frames(lines: &[&str]) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::new();
    let mut follows_frame = false;
    let is_end = |line: &str| line.eq_ignore_ascii_case(BACKTRACE_HEADING) || is_note(line);
    for line in lines.iter().take_while(|line| !is_end(line)) {
        let parsed = backtrace_line(line);
        let is_frame = parsed.is_some();
        match parsed {
            Some(BacktraceLine::Inlined(_)) if !follows_frame => continue,
            Some(BacktraceLine::Numbered(name) | BacktraceLine::Inlined(name)) => {
                frames.push(Frame {
                    function: without_hashes(name),
                    location: None,
                });
            }
            Some(BacktraceLine::At(at)) => {
                if let Some(frame) = frames.last_mut() {
                    frame.location.get_or_insert(at);
                }
            }
            Some(BacktraceLine::Omission) | None => {}
        }
        follows_frame = is_frame;
    }
    frames
}

enum BacktraceLine<'a> {
    Numbered(&'a str),
    /// A further symbol of the frame above, which some platforms print without a number.
    Inlined(&'a str),
    At(Location),
    Omission,
}

fn backtrace_line(line: &str) -> Option<BacktraceLine<'_>> {
    let text = line.trim();
    let is_indented = line.starts_with("      ");
    if let Some((number, rest)) = text.split_once(": ")
        && number.parse::<u32>().is_ok()
        && line.find(':') >= Some(4)
    {
        let rest = rest.trim_start();
        let addressed = rest.split_once(" - ").filter(|_| rest.starts_with("0x"));
        Some(BacktraceLine::Numbered(
            addressed.map_or(rest, |(_, name)| name),
        ))
    } else if !is_indented {
        None
    } else if let Some(at) = text.strip_prefix("at ") {
        Location::parse(at).map(BacktraceLine::At)
    } else if text.starts_with("[... omitted ") {
        Some(BacktraceLine::Omission)
    } else {
        text.contains("::").then_some(BacktraceLine::Inlined(text))
    }
}

fn is_note(line: &str) -> bool {
    NOTES.iter().any(|note| line.starts_with(note))
}

/// Drops what only full backtraces add to a name: `::h0123456789abcdef` after it under the legacy
/// mangling, and `[0123abcd]` after each crate under v0.
fn without_hashes(name: &str) -> String {
    let is_hash = |text: &str| text.len() >= 8 && text.bytes().all(|b| b.is_ascii_hexdigit());
    let name = match name.rsplit_once("::h") {
        Some((path, hash)) if is_hash(hash) => path,
        _ => name,
    };
    let mut pieces = name.split('[');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(']') {
            Some((hash, rest)) if is_hash(hash) => plain.push_str(rest),
            _ => plain.extend(["[", piece]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FULL: &str = "\
test a ... 
thread 'tests::it's' (412) panicked at src/lib.rs:9:23:
left
   1: right
stack backtrace:
   0:     0x55bcd2082069 - demo[4c2faf61c2d5dfd7]::pick::<[u8]>
                               at /demo/src/lib.rs:9:23
   1:     0x55bcd208262b - __rust_try
  12:     0x55b9019cda20 - std::panicking::try::h8412d1bfb4bcbcc1
                               at /rustc/eeb9/library/std/src/panicking.rs:521:19
FAILED
";

    const SHORT_ON_WINDOWS: &str = "\
test b ... thread 'b' panicked at src\\lib.rs:2:5:\r
no\r
stack backtrace:\r
   0: demo::inner\r
             at C:\\my demo\\src\\lib.rs:2\r
      demo::outer\r
             at .\\src\\lib.rs:7\r
      [... omitted 2 frames ...]\r
note: Some details are omitted, run with `RUST_BACKTRACE=full` for a verbose backtrace.\r
";

    /// Each panic as its thread, site and message, followed by its frames.
    #[track_caller]
    fn check(output: &str, expected: &[&str]) {
        let place = |at: &Location| format!(" {}|{}|{}", at.file, at.line, at.column);
        let mut found = Vec::new();
        for panic in parse_panics(output) {
            found.push(format!(
                "{}{} {}",
                panic.thread,
                place(&panic.site),
                panic.message
            ));
            let describe = |frame: &Frame| {
                frame.function.clone() + &frame.location.as_ref().map(place).unwrap_or_default()
            };
            found.extend(panic.frames.iter().map(describe));
        }
        assert_eq!(found, expected);
    }

    #[test]
    fn full_backtraces_lose_their_addresses_and_hashes() {
        check(
            FULL,
            &[
                "tests::it's src/lib.rs|9|23 left\n   1: right",
                "demo::pick::<[u8]> /demo/src/lib.rs|9|23",
                "__rust_try",
                "std::panicking::try /rustc/eeb9/library/std/src/panicking.rs|521|19",
            ],
        );
    }

    #[test]
    fn windows_has_drive_letters_and_no_columns() {
        check(
            SHORT_ON_WINDOWS,
            &[
                r"b src\lib.rs|2|5 no",
                r"demo::inner C:\my demo\src\lib.rs|2|0",
                r"demo::outer .\src\lib.rs|7|0",
            ],
        );
    }

    #[test]
    fn a_message_without_a_backtrace_ends_at_what_follows() {
        check(
            "thread 'a' panicked at a.rs:1:2:\none\nnote: run with `RUST_BACKTRACE=1` environment\n\
             thread '<unnamed>' panicked at b.rs:3:4:\ntwo\n\nthread 'c' panicked at c.rs:5:6:\n\
             it panicked at noon:\nFAILED\n",
            &[
                "a a.rs|1|2 one",
                "<unnamed> b.rs|3|4 two",
                "c c.rs|5|6 it panicked at noon:",
            ],
        );
    }

    #[test]
    fn only_backtraces_and_their_notes_are_dropped() {
        let (before, _) = FULL.split_once(BACKTRACE_HEADING).unwrap();
        assert_eq!(without_backtraces(FULL), format!("{before}FAILED\n"));
        let (before, _) = SHORT_ON_WINDOWS.split_once(BACKTRACE_HEADING).unwrap();
        assert_eq!(without_backtraces(SHORT_ON_WINDOWS), before);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_output_gives_no_more_panics_than_headings(
            output in "(thread '|' | panicked at |é|:1|:\n|\n|stack backtrace:\n|   0: |      at ){0,40}"
        ) {
            prop_assert!(parse_panics(&output).len() <= output.matches("panicked at ").count());
            prop_assert!(without_backtraces(&output).len() <= output.len());
        }
    }
}

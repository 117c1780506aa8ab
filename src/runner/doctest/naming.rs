//! Matches the programs that we ran to the names in rustdoc's report. No I/O.

use rustc_hash::FxHashMap;

use super::handover::Ticket;
use crate::failure::{failures_in, split_doctest_mode};
use crate::spectrum::DoctestName;

/// Rustdoc wraps a doctest that has no `main` in a function named for its file and line.
const WRAPPER_PREFIX: &str = "_doctest_main_";

#[derive(Debug, PartialEq)]
pub(super) struct Named<'report> {
    pub name: String,
    pub verdict: DoctestVerdict<'report>,
}

#[derive(Debug, PartialEq)]
pub(super) enum DoctestVerdict<'report> {
    /// The verdict is that of the program with this index.
    Ran {
        program: usize,
        should_panic: bool,
    },
    /// A `no_run` or `compile_fail` doctest that did as it should.
    Compiled,
    Ignored,
    /// Failed without running, with this message.
    Rejected(&'report str),
}

/// `programs` has each program's ticket and wrapper names.
pub(super) fn name_doctests<'report>(
    report: &'report str,
    programs: &[(&Ticket, &[String])],
) -> Vec<Named<'report>> {
    let mut unclaimed: FxHashMap<_, _> = programs
        .iter()
        .enumerate()
        .map(|(index, (ticket, _))| (*ticket, index))
        .collect();
    let mut named = Vec::new();
    for (name, output) in failures_in(report) {
        let verdict = match Ticket::printed_in(output).and_then(|ticket| unclaimed.remove(&ticket))
        {
            Some(program) => DoctestVerdict::Ran {
                program,
                should_panic: false,
            },
            None => DoctestVerdict::Rejected(output),
        };
        named.push(Named {
            name: name.to_owned(),
            verdict,
        });
    }

    // A doctest that ran and still passed took our refusal for its panic, so its ticket is not shown.
    let mut should_panic = Vec::new();
    for (name, result) in report
        .lines()
        .filter_map(|line| line.strip_prefix("test ")?.rsplit_once(" ... "))
    {
        let (name, mode) = split_doctest_mode(name);
        let verdict = match (result, mode) {
            ("ok", "" | "should panic") => {
                should_panic.push((name, mode));
                continue;
            }
            ("ok", _) => DoctestVerdict::Compiled,
            _ if result.starts_with("ignored") => DoctestVerdict::Ignored,
            _ => continue,
        };
        named.push(Named {
            name: name.to_owned(),
            verdict,
        });
    }

    // Merged doctests are numbered in the order of their names, and only they show this mode.
    should_panic.sort();
    let mut unclaimed: Vec<_> = unclaimed.into_values().collect();
    unclaimed.sort_by_key(|&index| (programs[index].0.merged_index, index));
    let mut claim = |fits: &dyn Fn(&Ticket, &[String]) -> bool| {
        let position = unclaimed
            .iter()
            .position(|&index| fits(programs[index].0, programs[index].1))?;
        Some(unclaimed.remove(position))
    };
    let by_wrapper: Vec<_> = (should_panic.iter())
        .map(|(name, _)| {
            let wrapper = wrapper_of(name)?;
            claim(&|_, wrappers| wrappers.iter().any(|name| name.starts_with(&wrapper)))
        })
        .collect();
    for ((name, mode), program) in should_panic.into_iter().zip(by_wrapper) {
        let program = program
            .or_else(|| claim(&|ticket, _| ticket.merged_index.is_some() != mode.is_empty()));
        let verdict = program.map_or(DoctestVerdict::Compiled, |program| DoctestVerdict::Ran {
            program,
            should_panic: true,
        });
        named.push(Named {
            name: name.to_owned(),
            verdict,
        });
    }
    named
}

/// The start of the wrapper's name for the doctest "FILE - ITEM (line N)".
fn wrapper_of(name: &str) -> Option<String> {
    let DoctestName { file, line, .. } = DoctestName::parse(name)?;
    let file = file.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    Some(format!("{WRAPPER_PREFIX}{file}_{line}_"))
}

/// The wrapper names among a program's symbols, each with whatever follows it in the symbol.
pub(super) fn wrapper_names(program: &[u8]) -> Vec<String> {
    let name_at = |start: usize| {
        let rest = program[start..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
        rest.map(|&byte| char::from(byte)).collect()
    };
    memchr::memmem::find_iter(program, WRAPPER_PREFIX)
        .map(name_at)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_doctest_gets_its_verdict() {
        let report = "\
test src/a.rs - f (line 1) ... FAILED
test src/a.rs - f (line 5) ... ok
test src/a.rs - f (line 50) ... ok
test src/a.rs - g (line 9) - should panic ... ok
test src/a.rs - h (line 11) - compile fail ... ok
test src/a.rs - h (line 12) ... ignored
test src/a.rs - h (line 13) ... FAILED

failures:

---- src/a.rs - f (line 1) stdout ----
faultloc-ticket:one

---- src/a.rs - h (line 13) stdout ----
error: no

failures:
    src/a.rs - f (line 1)
    src/a.rs - h (line 13)

test result: FAILED.
";
        let ticket = |program: &str, merged_index| Ticket {
            program: program.to_owned(),
            merged_index,
        };
        let tickets = [
            ticket("merged", Some(3)),
            ticket("fifty", None),
            ticket("five", None),
            ticket("one", None),
        ];
        let wrappers = [
            &b""[..],
            b"\0_doctest_main_src_a_rs_50_017h\0",
            b"_doctest_main_src_a_rs_5_0",
            b"",
        ]
        .map(wrapper_names);
        let programs: Vec<_> = tickets
            .iter()
            .zip(wrappers.iter().map(Vec::as_slice))
            .collect();

        let named = name_doctests(report, &programs);
        let named: Vec<_> = named
            .iter()
            .map(|test| (&test.name["src/a.rs - ".len()..], &test.verdict))
            .collect();
        let ran = |program, should_panic| DoctestVerdict::Ran {
            program,
            should_panic,
        };
        assert_eq!(
            named,
            [
                ("f (line 1)", &ran(3, false)),
                ("h (line 13)", &DoctestVerdict::Rejected("error: no")),
                ("h (line 11)", &DoctestVerdict::Compiled),
                ("h (line 12)", &DoctestVerdict::Ignored),
                ("f (line 5)", &ran(2, true)),
                ("f (line 50)", &ran(1, true)),
                ("g (line 9)", &ran(0, true)),
            ]
        );
    }
}

//! Finds what kept a test's functions from returning, so that their counts can be repaired.
//!
//! Where the recorder is linked in, it knows of every unwinding and exit in every process. Elsewhere
//! there is only what the test printed.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::coverage::{Decoder, EVENTS_EXTENSION, Events, Execution};
use crate::failure::parse_panics;
use crate::repair::{Interruptions, RecordedStack};
use crate::runner::Case;
use crate::spectrum::{Location, Panic};

const HIDDEN_PANIC_MESSAGE: &str =
    "a program that the test started panicked, and the test does not show its message";

/// The output and the files of a test's finished process.
pub(super) struct ProcessOutput<'a> {
    pub case: &'a Case,
    /// Without the harness's own lines.
    pub output: &'a str,
    pub has_failed: bool,
    /// Whether its process ended before the test did.
    pub was_terminated_early: bool,
    pub is_output_truncated: bool,
    /// Holds its profiles, and the recorder's files.
    pub profile_directory: &'a Path,
}

pub(super) struct UnwindStacks {
    pub executions: Vec<Execution>,
    /// In the order printed, with their stacks if those are known.
    pub panics: Vec<Panic>,
    pub lacks_backtrace: bool,
}

pub(super) fn find_stacks(decoder: &Decoder, process: &ProcessOutput<'_>) -> Result<UnwindStacks> {
    let mut profiles = Vec::new();
    for entry in fs_err::read_dir(process.profile_directory)? {
        profiles.push(entry?.path());
    }
    profiles.retain(|path| {
        path.extension()
            .is_none_or(|extension| extension != EVENTS_EXTENSION)
    });
    profiles.sort();
    let mut panics = parse_panics(process.output);
    resolve_paths(decoder, &process.case.directory, &mut panics);

    let programs: Option<Vec<_>> = profiles
        .iter()
        .map(|profile| RecordedProgram::read(decoder, profile))
        .collect();
    if let Some(mut programs) = programs
        && attach_stacks(&mut panics, &mut programs, decoder, process)
    {
        return Ok(UnwindStacks {
            executions: programs
                .into_iter()
                .map(|program| program.execution)
                .collect(),
            panics,
            lacks_backtrace: false,
        });
    }
    let interruptions = Interruptions {
        panics: panics.clone(),
        recorded: Vec::new(),
        // A failure with no report may have unwound behind a hook, or by `resume_unwind`.
        unknown: process.was_terminated_early
            || process.is_output_truncated
            || process.has_failed && panics.is_empty() && !process.output.contains("Error: "),
    };
    Ok(UnwindStacks {
        executions: (!profiles.is_empty())
            .then_some(Execution {
                profiles,
                interruptions,
            })
            .into_iter()
            .collect(),
        lacks_backtrace: panics.iter().any(|panic| panic.frames.is_empty()),
        panics,
    })
}

/// Gives the workspace's files in `panics` their paths in the program. `working_directory` is the test's.
pub(super) fn resolve_paths(decoder: &Decoder, working_directory: &Path, panics: &mut [Panic]) {
    for panic in panics {
        let frames = panic
            .frames
            .iter_mut()
            .filter_map(|frame| frame.location.as_mut());
        for location in frames.chain([&mut panic.site]) {
            // A backtrace shortens the paths that lie under the test's working directory.
            let in_directory = Path::new(&location.file)
                .strip_prefix(".")
                .ok()
                .map(|rest| working_directory.join(rest));
            let printed = in_directory
                .as_deref()
                .and_then(Path::to_str)
                .unwrap_or(&location.file);
            if let Some(path) = decoder.source_path(printed) {
                location.file = path;
            }
        }
    }
}

/// The processes of one program, as the recorder saw them.
struct RecordedProgram {
    path: PathBuf,
    execution: Execution,
}

impl RecordedProgram {
    /// None if nothing was recorded.
    fn read(decoder: &Decoder, profile: &Path) -> Option<Self> {
        let events =
            Events::read(&std::fs::read(profile.with_extension(EVENTS_EXTENSION)).ok()?).ok()?;
        let mut interruptions = Interruptions {
            unknown: !events.is_complete,
            ..Interruptions::default()
        };
        for (stacks, is_exit) in [(&events.unwindings, false), (&events.exits, true)] {
            for addresses in stacks {
                match decoder.frames(&events.program, addresses) {
                    Some(frames) => interruptions.recorded.push(RecordedStack {
                        frames,
                        site: None,
                        is_exit,
                    }),
                    // The test has deleted its own copy of the program.
                    None => interruptions.unknown = true,
                }
            }
        }
        Some(Self {
            path: events.program,
            execution: Execution {
                profiles: vec![profile.to_owned()],
                interruptions,
            },
        })
    }
}

/// Gives each printed panic the stack that was recorded for it. Returns false if the recorder has
/// missed the test's own, as it does when the standard library is linked dynamically.
fn attach_stacks(
    panics: &mut Vec<Panic>,
    programs: &mut [RecordedProgram],
    decoder: &Decoder,
    process: &ProcessOutput<'_>,
) -> bool {
    // The test's own program comes first.
    let is_test_binary =
        |program: &RecordedProgram| program.path.file_name() == process.case.program.file_name();
    programs.sort_by_key(|program| !is_test_binary(program));
    let test_stack_count =
        (programs.first().filter(|program| is_test_binary(program))).map_or(0, |program| {
            program
                .execution
                .interruptions
                .recorded
                .iter()
                .filter(|stack| !stack.is_exit)
                .count()
        });
    if test_stack_count == 0 && panics.iter().any(|panic| panic.thread == process.case.name) {
        return false;
    }
    let recorded = programs
        .iter_mut()
        .flat_map(|program| &mut program.execution.interruptions.recorded);
    let mut stacks: Vec<_> = recorded.filter(|stack| !stack.is_exit).collect();

    if panics.is_empty() && process.has_failed {
        // A custom panic hook has replaced the report, so the output is that hook's message.
        let last = stacks[..test_stack_count]
            .iter()
            .rfind(|stack| stack.ran_panic_hook());
        let is_hook_output = !process.output.contains("Error: ") && !process.was_terminated_early;
        panics.extend(last.filter(|_| is_hook_output).and_then(|stack| {
            create_unreported_panic(stack, decoder, &process.case.name, process.output.trim())
        }));
    }
    let mut unmatched = Vec::new();
    let mut next_index = 0;
    for panic in panics.iter_mut() {
        // Panics and stacks are in the same order, except across threads and programs.
        let mut candidates = (next_index..stacks.len()).chain(0..next_index);
        match candidates
            .find(|&index| stacks[index].site.is_none() && stacks[index].passes(&panic.site))
        {
            Some(index) => {
                attach_stack(panic, stacks[index]);
                next_index = index + 1;
            }
            None => unmatched.push(panic),
        }
    }
    // The optimiser merges calls that panic, so a stack may lack the site of its panic.
    let is_unmatched = |stack: &&mut RecordedStack| stack.site.is_none() && stack.ran_panic_hook();
    let has_unmatched_child_stack = stacks[test_stack_count..].iter().any(is_unmatched);
    stacks.retain(is_unmatched);
    if stacks.len() == unmatched.len() {
        unmatched
            .into_iter()
            .zip(stacks)
            .for_each(|(panic, stack)| attach_stack(panic, stack));
    } else if unmatched.is_empty() && process.has_failed && has_unmatched_child_stack {
        // The test captured the output of a program that it started, and reports only that it failed.
        let stack = stacks.pop().expect("a child's stack is unmatched");
        if let Some(mut panic) =
            create_unreported_panic(stack, decoder, "main", HIDDEN_PANIC_MESSAGE)
        {
            attach_stack(&mut panic, stack);
            panics.insert(0, panic);
        }
    }
    true
}

fn attach_stack(panic: &mut Panic, stack: &mut RecordedStack) {
    panic.frames = stack.frames.clone();
    // Some hooks print no column.
    let Location { file, line, column } = &mut panic.site;
    let mut locations = stack.frames.iter().flat_map(|frame| &frame.location);
    if let Some(location) =
        locations.find(|location| *column == 0 && (&location.file, location.line) == (file, *line))
    {
        *column = location.column;
    }
    stack.site = Some(panic.site.clone());
}

/// Returns a panic at the innermost frame of `stack` that is in the workspace.
fn create_unreported_panic(
    stack: &RecordedStack,
    decoder: &Decoder,
    thread: &str,
    message: &str,
) -> Option<Panic> {
    let mut locations = stack.frames.iter().flat_map(|frame| &frame.location);
    let site: &Location =
        locations.find(|location| decoder.source_path(&location.file).is_some())?;
    Some(Panic {
        thread: thread.to_owned(),
        message: message.to_owned(),
        site: site.clone(),
        frames: Vec::new(),
    })
}

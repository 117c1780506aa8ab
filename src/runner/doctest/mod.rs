//! Doctests, each in a process of its own.
//!
//! Only rustdoc can compile them, and it tells its run tool neither which doctest it has been given
//! nor whether that should panic. So our run tool runs nothing. It hands the program over through a
//! spool folder, prints a ticket, and fails. Rustdoc's failure report then shows each ticket under
//! its doctest's name. Meanwhile we run the programs like any other test.

mod handover;
mod naming;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Case, Conditions, HARNESS_OUTPUT_BYTES, Judge, Runner, in_parallel};
use crate::cargo::{Doctests, Shim, map_program};
use crate::process::{self, Ending, Finished, Job};
use handover::Ticket;
pub use handover::hand_over_doctest;
use naming::{DoctestVerdict, Named};

/// Compiling one doctest takes many times longer.
const SPOOL_CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// The first minor version of Rust in which rustdoc's run tool is stable.
const RUN_TOOL_STABLE: u32 = 88;

/// Windows takes a command line of 32,767 characters.
const MOST_ARGUMENT_BYTES: usize = 24_000;

/// One library's doctests.
pub struct Spool<'a> {
    runner: Runner<'a>,
    doctests: &'a Doctests,
    directory: &'a Path,
}

pub struct Doctest<T> {
    pub case: Case,
    pub fate: Fate<T>,
}

pub enum Fate<T> {
    /// With what the caller made of its program.
    Ran(T),
    /// A `no_run` or `compile_fail` doctest that did as it should.
    Compiled,
    Ignored,
    /// Failed without running, with this message.
    Rejected(String),
}

struct Arrived<T> {
    ticket: Ticket,
    /// The names of the functions that rustdoc wrapped the doctest in.
    wrappers: Vec<String>,
    case: Case,
    result: T,
}

impl<'a> Spool<'a> {
    /// The programs go in the empty folder `directory`.
    pub fn new(runner: Runner<'a>, doctests: &'a Doctests, directory: &'a Path) -> Result<Self> {
        fs_err::create_dir(Ticket::folder(directory))?;
        Ok(Self {
            runner,
            doctests,
            directory,
        })
    }

    /// Has rustdoc compile the doctests that the harness's `arguments` select, under `conditions`.
    /// None if the run was stopped.
    ///
    /// Each program goes to `work` as it appears, on as many workers as rustdoc would use. Its case
    /// does not yet have its name, nor know whether it should panic. `work` also says whether the
    /// program is to be kept: thousands of them, at several megabytes each, would fill a disk.
    pub fn run<T: Send>(
        &self,
        arguments: &[OsString],
        mut conditions: Conditions,
        work: impl Fn(usize, &Case) -> Result<(T, bool)> + Sync,
    ) -> Result<Option<Vec<Doctest<T>>>> {
        conditions.limits.output_bytes = HARNESS_OUTPUT_BYTES;
        let rustdoc = self.rustdoc(arguments, &conditions)?;
        let is_compiled = AtomicBool::new(false);
        let take = |worker, ticket: Result<Ticket>| {
            let ticket = ticket?;
            let case = Case {
                program: ticket.program(self.directory),
                variable: ticket.variable(),
                ..self.case(format!("a doctest of {}", self.doctests.suite.target))
            };
            let (result, is_kept) = work(worker, &case)?;
            let mut wrappers = Vec::new();
            if ticket.merged_index.is_none() {
                wrappers = naming::wrapper_names(&map_program(&case.program)?);
                if !is_kept {
                    let _ = std::fs::remove_dir_all(case.program.with_file_name(""));
                }
            }
            Ok(Arrived {
                ticket,
                wrappers,
                case,
                result,
            })
        };
        let (report, arrived) = std::thread::scope(|scope| {
            let compiler = scope.spawn(|| {
                let report = process::run(rustdoc, self.runner.stop);
                is_compiled.store(true, Ordering::Release);
                report
            });
            let arrived = in_parallel(self.runner.workers(), self.arrivals(&is_compiled), take);
            let report = compiler
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (report, arrived)
        });
        let report = report.context("could not run rustdoc")?;
        (report.ending != Ending::Stopped)
            .then(|| self.name(&report, arrived?))
            .transpose()
    }

    fn rustdoc<'c>(&self, selecting: &[OsString], conditions: &'c Conditions) -> Result<Job<'c>> {
        let (Doctests { rustdoc, .. }, build) = (self.doctests, self.runner.build);
        let mut arguments: Vec<OsString> = self
            .doctests
            .compiler_arguments()
            .into_iter()
            .map(Into::into)
            .collect();
        // Generic and inline functions are compiled into the doctest, so it needs our flags too.
        let quick_build_flags = self.doctests.quick_build_flags(&build.toolchain.target);
        let user_arguments = rustdoc.arguments.iter().filter_map(|word| word.to_str());
        let flags = build.instrumentation.list_flags(user_arguments);
        arguments.extend(flags.into_iter().map(Into::into));
        arguments.extend(quick_build_flags.map(Into::into));
        let threads = self
            .doctests
            .harness()
            .threads
            .map(|count| format!("--test-threads={count}").into());
        for argument in selecting.iter().chain(&threads) {
            arguments.push(
                ["--test-args=".as_ref(), argument.as_os_str()]
                    .into_iter()
                    .collect(),
            );
        }
        let mut job = conditions.job(rustdoc, &[], rustdoc.program.as_ref())?;
        if build.toolchain.minor_version >= RUN_TOOL_STABLE {
            arguments.push("--test-runtool".into());
        } else {
            // These releases are frozen, so the unstable spelling cannot change under us.
            job.command.env("RUSTC_BOOTSTRAP", "1");
            arguments.extend(["-Zunstable-options", "--runtool"].map(Into::into));
        }
        arguments.push(Shim::Doctest.install(self.directory)?.into());
        if arguments
            .iter()
            .map(|argument| argument.len() + 1)
            .sum::<usize>()
            > MOST_ARGUMENT_BYTES
        {
            let file = self.directory.join("arguments");
            fs_err::write(&file, arguments.join("\n".as_ref()).as_encoded_bytes())?;
            arguments = vec![["@".as_ref(), file.as_os_str()].into_iter().collect()];
        }
        handover::prepare(
            job.command.args(arguments),
            self.directory,
            &build.toolchain.runner,
        )?;
        Ok(job)
    }

    /// Each ticket as it appears, until rustdoc has ended.
    fn arrivals(&self, is_compiled: &AtomicBool) -> impl Iterator<Item = Result<Ticket>> + Send {
        let mut waiting = VecDeque::new();
        let mut next = move || -> Result<Option<Ticket>> {
            while waiting.is_empty() {
                let is_last_look = is_compiled.load(Ordering::Acquire);
                waiting.extend(Ticket::take_all(&Ticket::folder(self.directory))?);
                if is_last_look {
                    break;
                } else if waiting.is_empty() {
                    std::thread::sleep(SPOOL_CHECK_INTERVAL);
                }
            }
            Ok(waiting.pop_front())
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn name<T>(&self, report: &Finished, arrived: Vec<Arrived<T>>) -> Result<Vec<Doctest<T>>> {
        let programs: Vec<_> = arrived
            .iter()
            .map(|one| (&one.ticket, &one.wrappers[..]))
            .collect();
        let named = naming::name_doctests(&report.output.text, &programs);
        ensure!(
            report.ending == Ending::Exited(0) || !named.is_empty(),
            "rustdoc could not run the doctests of `{}`; fix the error, or leave them out with --tests:\n{}",
            self.doctests.suite.target,
            report.output.text.trim()
        );
        let mut arrived: Vec<_> = arrived.into_iter().map(Some).collect();
        let mut doctests = Vec::new();
        for Named { name, verdict } in named {
            let mut case = self.case(name);
            let fate = match verdict {
                DoctestVerdict::Ran {
                    program,
                    should_panic,
                } => {
                    let Some(one) = arrived[program].take() else {
                        continue;
                    };
                    let judge = if should_panic {
                        Judge::AnyFailure
                    } else {
                        Judge::Success
                    };
                    case = Case {
                        name: case.name,
                        judge,
                        ..one.case
                    };
                    Fate::Ran(one.result)
                }
                DoctestVerdict::Compiled => Fate::Compiled,
                DoctestVerdict::Ignored => Fate::Ignored,
                DoctestVerdict::Rejected(output) => Fate::Rejected(output.to_owned()),
            };
            doctests.push(Doctest { case, fate });
        }
        // No verdict may be lost because a rustdoc reported in a way that we don't know.
        let unnamed = arrived.into_iter().flatten();
        doctests.extend(unnamed.map(|one| Doctest {
            case: one.case,
            fate: Fate::Ran(one.result),
        }));
        Ok(doctests)
    }

    /// A case of this library's that has no program.
    pub fn case(&self, name: String) -> Case {
        Case {
            suite: self.doctests.suite.clone(),
            name,
            invocation: self.doctests.rustdoc.clone(),
            directory: self.doctests.run_directory.clone(),
            program: PathBuf::new(),
            arguments: Vec::new(),
            variable: None,
            judge: Judge::Success,
        }
    }
}

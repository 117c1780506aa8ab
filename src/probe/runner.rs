//! One build of changed code, and the running of single tests in it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};

use super::Budget;
use super::runtime::{CHOICE_VARIABLE, LOG_VARIABLE, RUNAWAY_EXIT_CODE};
use super::sandbox::ProbeSandbox;
use super::symptom::{MutantOutcome, Symptom};
use crate::cargo::Build;
use crate::failure::{Summary, without_harness_lines};
use crate::process::{Ending, Finished, Limits};
use crate::runner::{Case, Doctest, Fate, Runner, Scratch, Spool, in_parallel};
use crate::spectrum::{DoctestName, Outcome, Suite, SuiteKind, Test};

/// For each process of a test. Rustdoc, which compiles, gets more.
const MEMORY_BYTES: u64 = 2 << 30;
const RUSTDOC_MEMORY_BYTES: u64 = 8 << 30;
const OUTPUT_BYTES: usize = 1 << 20;
const LONGEST_CURED_HANG: Duration = Duration::from_secs(3);

pub(super) struct MutantRunner<'a> {
    build: Build,
    budget: &'a Budget<'a>,
    sandbox: Arc<ProbeSandbox>,
    /// Where doctests are compiled.
    spools: PathBuf,
    /// Each doctest that has been wanted, by its suite and name.
    doctests: Mutex<BTreeMap<(Suite, String), Compiled>>,
}

/// A doctest, with the folder that holds its program.
type Compiled = (Doctest<()>, Scratch);

/// What the runtime is told.
#[derive(Clone, Copy)]
pub(super) enum SwitchSetting<'a> {
    /// No change is in force, and the log says which could have applied.
    Census,
    Mutants {
        ids: &'a [usize],
        /// Applying more often than this is an endless loop.
        most: u32,
        /// The start and the end of the visits on which they apply, if not on all.
        only: Option<(u64, u64)>,
    },
    /// For each watch, the visit that is expected to be the last. The log has the values.
    Values(&'a [u64]),
}

impl SwitchSetting<'_> {
    pub const UNCHANGED: Self = Self::Mutants {
        ids: &[],
        most: 0,
        only: None,
    };
}

pub(super) struct Observation {
    pub verdict: MutantOutcome,
    pub elapsed: Duration,
    pub log: Vec<u8>,
}

impl<'a> MutantRunner<'a> {
    pub fn new(
        build: Build,
        budget: &'a Budget<'a>,
        sandbox: Arc<ProbeSandbox>,
        spools: PathBuf,
    ) -> Self {
        Self {
            build,
            budget,
            sandbox,
            spools,
            doctests: Mutex::default(),
        }
    }

    pub fn starter(&self) -> Runner<'_> {
        Runner {
            build: &self.build,
            stop: self.budget.stop,
        }
    }

    pub fn has(&self, suite: &Suite) -> bool {
        let binaries = self.build.binaries.iter().map(|binary| &binary.suite);
        let doctests = self.build.doctests.iter().map(|doctests| &doctests.suite);
        binaries.chain(doctests).any(|built| built == suite)
    }

    pub fn observe(
        &self,
        test: &Test,
        setting: SwitchSetting<'_>,
        limit: Duration,
    ) -> Result<Observation> {
        let case = match self.case(test)? {
            Ok(case) => case,
            Err(verdict) => {
                return Ok(Observation {
                    verdict,
                    elapsed: Duration::ZERO,
                    log: Vec::new(),
                });
            }
        };
        let (finished, log) = self.run(&case, Some(setting), limit)?;
        Ok(Observation {
            verdict: verdict(&case, &finished),
            elapsed: finished.elapsed,
            log,
        })
    }

    /// Whether all of `tests` pass with the runtime idle.
    pub fn passes_all(&self, tests: &[&Test], workers: usize) -> Result<bool> {
        const DOCTESTS_A_PROCESS: usize = 200;
        let (doctests, others): (Vec<&Test>, Vec<_>) = tests
            .iter()
            .partition(|test| test.suite.kind == SuiteKind::Doc);
        let has_failed = AtomicBool::new(false);
        let until_failure = others.into_iter().take_while(|_| !has_failed.load(Relaxed));
        in_parallel(workers, until_failure, |_, test| {
            has_failed.fetch_or(!self.passes(test)?, Relaxed);
            Ok(())
        })?;
        let libraries = doctests.chunk_by(|a, b| a.suite == b.suite);
        for batch in libraries.flat_map(|tests| tests.chunks(DOCTESTS_A_PROCESS)) {
            if has_failed.load(Relaxed) || !self.pass_as_doctests(batch)? {
                return Ok(false);
            }
        }
        Ok(!has_failed.into_inner())
    }

    pub fn those_that_pass<'t>(&self, tests: &[&'t Test], workers: usize) -> Result<Vec<&'t Test>> {
        let passed = in_parallel(workers, tests.iter(), |_, &test| {
            Ok(self.passes(test)?.then_some(test))
        })?;
        Ok(passed.into_iter().flatten().collect())
    }

    fn passes(&self, test: &Test) -> Result<bool> {
        // One that still hangs must not take the whole budget.
        let limit = if test.has_hung() {
            LONGEST_CURED_HANG
        } else {
            4 * time_limit(test)
        };
        let verdict = match self.case(test)? {
            Ok(case) => verdict(&case, &self.run(&case, None, limit)?.0),
            Err(verdict) => verdict,
        };
        Ok(verdict == MutantOutcome::Passed)
    }

    fn pass_as_doctests(&self, tests: &[&Test]) -> Result<bool> {
        let limit = 4 * tests
            .iter()
            .copied()
            .map(time_limit)
            .max()
            .unwrap_or_default();
        let run = |case: &Case| Ok((self.run(case, None, limit)?.0, false));
        let (doctests, _) = self.compile(tests, run)?;
        let passes = |doctest: &Doctest<Finished>| match &doctest.fate {
            Fate::Ran(finished) => verdict(&doctest.case, finished) == MutantOutcome::Passed,
            other => matches!(other, Fate::Compiled),
        };
        Ok(tests.iter().all(|test| {
            doctests
                .iter()
                .any(|doctest| doctest.case.name == test.name && passes(doctest))
        }))
    }

    /// Without a setting, the runtime is idle and keeps no log.
    fn run(
        &self,
        case: &Case,
        setting: Option<SwitchSetting<'_>>,
        limit: Duration,
    ) -> Result<(Finished, Vec<u8>)> {
        let (mut conditions, directories) = self.sandbox.prepare_test(Limits {
            time: limit.min(self.budget.left()?),
            output_bytes: OUTPUT_BYTES,
            memory_bytes: Some(MEMORY_BYTES),
        })?;
        // It is not in the test's `TMPDIR`, which the test may list or clear.
        let log_directory = Scratch::within(&directories.temp.path().with_file_name(""))?;
        if let Some(writable) = &mut conditions.confinement.writable {
            writable.push(log_directory.path().to_owned());
        }
        let log = log_directory.path().join("log");
        fs_err::write(&log, "")?;
        conditions
            .variables
            .extend(setting.map(|_| (LOG_VARIABLE, log.clone().into())));
        let numbers = match setting {
            None | Some(SwitchSetting::Census) => Vec::new(),
            Some(SwitchSetting::Mutants { ids, most, only }) => {
                let (start, end) = only.unwrap_or_default();
                let bounds = [most.into(), start, end].map(|bound: u64| bound.to_string());
                Vec::from_iter(bounds.into_iter().chain(ids.iter().map(usize::to_string)))
            }
            Some(SwitchSetting::Values(visits)) => visits.iter().map(u64::to_string).collect(),
        };
        if !numbers.is_empty() {
            conditions
                .variables
                .push((CHOICE_VARIABLE, numbers.join(" ").into()));
        }
        let finished = self.starter().run(case, &conditions)?;
        // A process that we cut short says nothing about the mutant.
        self.budget.left()?;
        Ok((finished, fs_err::read(log).unwrap_or_default()))
    }

    /// How to run `test`, or else the verdict that the compiler has given it.
    fn case(&self, test: &Test) -> Result<Result<Case, MutantOutcome>> {
        if let Some(binary) = self
            .build
            .binaries
            .iter()
            .find(|binary| binary.suite == test.suite)
        {
            return Ok(Ok(Case::single(binary, &test.name)));
        }
        let mut compiled = self.doctests.lock().unwrap();
        let key = (test.suite.clone(), test.name.clone());
        if !compiled.contains_key(&key) {
            let (doctests, folder) = self.compile(&[test], |_| Ok(((), true)))?;
            let own = doctests
                .into_iter()
                .find(|doctest| doctest.case.name == test.name);
            let own = own.with_context(|| format!("rustdoc did not find `{}`", test.name))?;
            compiled.insert(key.clone(), (own, folder));
        }
        let Doctest { case, fate } = &compiled[&key].0;
        Ok(match fate {
            Fate::Ran(()) => Ok(case.clone()),
            Fate::Compiled | Fate::Ignored => Err(MutantOutcome::Passed),
            Fate::Rejected(output) => Err(MutantOutcome::Failed(Arc::new(Symptom::new(
                output, &test.name,
            )))),
        })
    }

    /// Compiles doctests of one library, and perhaps a few more. See [`Spool::run`].
    fn compile<T: Send>(
        &self,
        tests: &[&Test],
        work: impl Fn(&Case) -> Result<(T, bool)> + Sync,
    ) -> Result<(Vec<Doctest<T>>, Scratch)> {
        let suite = &tests[0].suite;
        let doctests = self
            .build
            .doctests
            .iter()
            .find(|doctests| doctests.suite == *suite);
        let doctests = doctests.with_context(|| {
            format!(
                "cargo did not build `{}`; select the tests as in the run",
                suite.target
            )
        })?;
        fs_err::create_dir_all(&self.spools)?;
        let folder = Scratch::within(&self.spools)?;
        // Rustdoc runs the harness of merged doctests, which holds altered code.
        let (mut conditions, _private) = self.sandbox.prepare_test(Limits {
            time: self.budget.left()?,
            output_bytes: OUTPUT_BYTES,
            memory_bytes: Some(RUSTDOC_MEMORY_BYTES),
        })?;
        if let Some(writable) = &mut conditions.confinement.writable {
            writable.push(folder.path().to_owned());
        }
        // Rustdoc splits a filter at spaces, so the end of the name has to do.
        let names = tests
            .iter()
            .filter_map(|test| DoctestName::parse(&test.name));
        let filters: Vec<_> = names.map(|name| format!("{})", name.line).into()).collect();
        let spool = Spool::new(self.starter(), doctests, folder.path())?;
        let compiled = spool.run(&filters, conditions, |_, case| work(case));
        self.budget.left()?;
        Ok((compiled?.unwrap_or_default(), folder))
    }
}

/// Room for a busy machine, and for a test that gets further than it did.
pub(super) fn time_limit(test: &Test) -> Duration {
    Duration::from_millis(500 + 5 * u64::from(test.milliseconds))
}

fn verdict(case: &Case, finished: &Finished) -> MutantOutcome {
    let Finished { ending, output, .. } = finished;
    if matches!(
        ending,
        Ending::TimedOut(_) | Ending::Exited(RUNAWAY_EXIT_CODE)
    ) {
        return MutantOutcome::Runaway;
    }
    match case.judge.outcome(ending, Summary::find(&output.text)) {
        Outcome::Passed => MutantOutcome::Passed,
        _ if output.text.contains("memory allocation of ") => MutantOutcome::Runaway,
        _ => {
            let own = without_harness_lines(&output.text, &case.name);
            MutantOutcome::Failed(Arc::new(Symptom::new(&own, &case.name)))
        }
    }
}

//! Tests and how they ended.

use xxhash_rust::xxh3::xxh3_64;

use super::{BlockId, CoverageSource, Hits, Past, Trace};

/// One test, as it ran in a process of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub suite: Suite,
    /// As `cargo test` prints it. Only unique within its suite.
    pub name: String,
    pub outcome: Outcome,
    pub milliseconds: u32,
    pub hits: Hits,
    /// Those of `hits` that the counters could not tell, and that are only assumed to have run.
    pub assumed: Hits,
    /// Present for failed, flaky and order-dependent tests.
    pub failure: Option<Failure>,
    /// Present for a few of the failed tests, where the system lets them be traced.
    pub trace: Option<Trace>,
    pub past: Past,
}

impl Test {
    /// Ends the name of a stand-in for a binary that failed with no one test to blame.
    pub const WHOLE_SUITE: &str = " (all tests in one process)";

    /// Whether it stands for doctests or a binary that were not run, and so were not even counted.
    pub fn is_placeholder(&self) -> bool {
        self.outcome == Outcome::NotRun
            && (self.name.ends_with(Self::WHOLE_SUITE)
                || self.suite.kind == SuiteKind::Doc && DoctestName::parse(&self.name).is_none())
    }

    /// Whether it failed, and there was time to collect its coverage.
    pub fn is_ranked_failure(&self) -> bool {
        self.outcome == Outcome::Failed && self.past.coverage != CoverageSource::Missing
    }

    pub fn has_hung(&self) -> bool {
        (self.failure.as_ref()).is_some_and(|failure| failure.cause.is_hang())
    }

    /// Whether its hits are those of a pass, in this run or in an earlier one.
    pub fn has_passing_coverage(&self) -> bool {
        match self.past.coverage {
            // A test that the authoritative run did not reach keeps its hits only if it passed in the sandbox.
            CoverageSource::Measured => {
                self.outcome == Outcome::Passed
                    || self.outcome == Outcome::NotRun && !self.hits.is_empty()
            }
            CoverageSource::Remembered => true,
            CoverageSource::Missing => false,
        }
    }

    /// For a program in which block `b` has the id `new_ids[b]`.
    pub fn renumber(&mut self, new_ids: &[BlockId]) {
        self.map_blocks(|block| std::iter::once(new_ids[block as usize]));
    }

    /// Gives the hits of each block `b` to the blocks `new_ids(b)`.
    pub fn map_blocks<Ids: Iterator<Item = BlockId>>(&mut self, new_ids: impl Fn(BlockId) -> Ids) {
        let moments = self.trace.iter_mut().flat_map(|trace| &mut trace.moments);
        let of_moments = moments.map(|moment| &mut moment.hits);
        let earlier = self.past.last_pass.iter_mut().map(|pass| &mut pass.hits);
        for hits in (of_moments.chain(earlier)).chain([&mut self.hits, &mut self.assumed]) {
            *hits = hits.mapped(&new_ids);
        }
    }
}

/// The parts of a doctest's name, "FILE - ITEM (line N)".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DoctestName<'a> {
    pub file: &'a str,
    /// Empty for the crate's own documentation.
    pub item: &'a str,
    pub line: usize,
}

impl<'a> DoctestName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (file, rest) = name.split_once(" - ")?;
        let (item, line) = rest.rsplit_once("(line ")?;
        Some(Self {
            file,
            item: item.trim_end(),
            line: line.split_once(')')?.0.parse().ok()?,
        })
    }

    /// A filter that selects it, among others. Rustdoc splits a filter at spaces, so only one word can serve.
    pub fn filter(&self) -> &'a str {
        self.item.split_whitespace().next().unwrap_or(self.file)
    }
}

/// The cargo target that a test belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Suite {
    pub package: String,
    pub kind: SuiteKind,
    pub target: String,
    /// False for a plain `main`, which runs as one test and takes no name filter.
    pub has_harness: bool,
}

impl Suite {
    /// Identifies its test `name`. Every machine must agree on this, so the hash is a fixed one.
    pub fn key_of(&self, name: &str) -> u64 {
        let Self {
            package,
            kind,
            target,
            ..
        } = self;
        xxh3_64(format!("{package}\0{kind:?}\0{target}\0{name}").as_bytes())
    }

    /// The flags that select it in `cargo test`.
    pub fn flags(&self) -> Vec<&str> {
        [vec!["-p", &self.package], self.target_flags()].concat()
    }

    /// Those that select it within its package.
    pub fn target_flags(&self) -> Vec<&str> {
        let target = self.target.as_str();
        match self.kind {
            SuiteKind::Lib => vec!["--lib"],
            SuiteKind::Doc => vec!["--doc"],
            SuiteKind::Bin => vec!["--bin", target],
            SuiteKind::Test => vec!["--test", target],
            SuiteKind::Example => vec!["--example", target],
            SuiteKind::Bench => vec!["--bench", target],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SuiteKind {
    Lib,
    Bin,
    Test,
    Example,
    Bench,
    Doc,
}

impl SuiteKind {
    /// Takes the kind of a target as cargo names it, such as "bin" or "proc-macro".
    pub fn from_target_kind(kind: &str) -> Self {
        match kind {
            "bin" => Self::Bin,
            "test" => Self::Test,
            "example" => Self::Example,
            "bench" => Self::Bench,
            _ => Self::Lib,
        }
    }
}

/// A test's verdict. Only `Passed` and `Failed` steer the ranking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    Ignored,
    /// Failed when it counted, and both passes and fails.
    Flaky,
    /// Passes alone, and fails among the other tests of its suite, as under `cargo test`.
    FailsOnlyTogether,
    /// Fails alone, and passes among the other tests of its suite. Only earlier releases saved it.
    FailsOnlyAlone,
    /// The run ended before this test had a verdict, at a failure or because the user stopped it.
    NotRun,
    /// Passed when it counted, and both passes and fails.
    FlakyButPassed,
}

impl Outcome {
    /// The word for it in messages, JSON, CSV and the page.
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Ignored => "ignored",
            Self::Flaky | Self::FlakyButPassed => "flaky",
            Self::FailsOnlyTogether | Self::FailsOnlyAlone => "order-dependent",
            Self::NotRun => "not-run",
        }
    }

    /// Whether the run is red because of this test.
    pub fn is_red(self) -> bool {
        matches!(self, Self::Failed | Self::Flaky | Self::FailsOnlyTogether)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub cause: Cause,
    /// Standard output and error as they interleaved, without backtraces, and with the middle cut
    /// out if they were long.
    pub output: String,
    /// In the order printed, from any thread or child process, caught or not.
    pub panics: Vec<Panic>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The harness reported it: a panic, a returned `Err`, or a missing expected panic.
    Reported,
    /// The process exited with this code, and no harness gave a verdict.
    Exited(i32),
    /// The process was ended by what this names, such as "SIGABRT" or "a stack overflow".
    Crashed(String),
    TimedOut {
        limit_milliseconds: u64,
    },
    /// Still running when the user stopped the run.
    Stopped,
}

impl Cause {
    /// The text of [`Cause::Crashed`] after a stack overflow.
    pub const STACK_OVERFLOW: &str = "a stack overflow";

    pub fn is_hang(&self) -> bool {
        matches!(self, Self::TimedOut { .. } | Self::Stopped)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panic {
    pub thread: String,
    pub message: String,
    pub site: Location,
    /// Innermost first. Empty when no backtrace was printed.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: String,
    pub location: Option<Location>,
}

/// A place as the Rust runtime prints it. The column counts characters in a [`Panic::site`], and
/// bytes in a [`Frame`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Location {
    /// In a [`super::Run`], the [`super::SourceFile::path`] if the file is the workspace's.
    pub file: String,
    pub line: u32,
    /// Zero when unknown.
    pub column: u32,
}

impl Location {
    /// Reads `file:line:column` or `file:line`, from the right, since a path may hold colons.
    pub fn parse(text: &str) -> Option<Self> {
        fn split_number(text: &str) -> Option<(&str, u32)> {
            let (rest, number) = text.rsplit_once(':')?;
            Some((rest, number.parse().ok()?))
        }
        let (rest, last) = split_number(text)?;
        let (file, line, column) = match split_number(rest) {
            Some((file, line)) => (file, line, last),
            None => (rest, last, 0),
        };
        Some(Self {
            file: file.to_owned(),
            line,
            column,
        })
    }
}

//! Flags, configuration, progress and exit codes.

mod last_run;
mod learning;
mod outputs;
mod present;
mod probe;
mod progress;
mod run;
mod selection;
mod shell;
mod shims;
mod values;

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cargo::{Workspace, cargo_program};
use crate::spectrum::{Outcome, Run};
use shell::{Shell, ShellArgs};

const EXAMPLES: &str = "\
Examples:
  cargo faultloc                          Run the tests and show the most suspicious blocks
  cargo faultloc -p parser --lib          Select tests as `cargo test` does
  cargo faultloc --failing parses_dates   Rank one failure without running the whole suite
  cargo faultloc --no-fail-fast           Run every test, and rank with the coverage of all
  cargo faultloc report --top 30          Rank the last run again, running nothing
  cargo faultloc report --html bug.html   Explore the last run in a browser
  cargo faultloc explain src/lib.rs:42    See which tests ran a line

Exit codes: 0 all passed, 100 tests failed, 101 could not finish, 4 no tests, 2 usage.";

/// Runs your tests and shows the code that most likely holds the bug
#[derive(Parser)]
#[command(name = "cargo-faultloc", bin_name = "cargo faultloc", version, after_help = EXAMPLES)]
#[command(max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Subcommands>,
    #[command(flatten)]
    present: present::PresentArgs,
    #[command(flatten)]
    run: run::RunArgs,
    #[command(flatten)]
    location: LocationArgs,
    #[command(flatten)]
    shell: ShellArgs,
}

impl Cli {
    /// Only global flags may come before a subcommand. Clap would accept the others and we would
    /// ignore them; its own setting for this turns the subcommand into a test name.
    fn parse_strictly(arguments: Vec<OsString>) -> Self {
        let mut command = Self::command();
        let matches = command
            .try_get_matches_from_mut(arguments)
            .unwrap_or_else(|error| error.exit());
        let is_given = |flag: &&Arg| {
            !flag.is_global_set()
                && matches.ids().any(|id| id == flag.get_id())
                && matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        let misplaced = command.get_arguments().find(is_given).map(Arg::to_string);
        if let Some((name, flag)) = matches.subcommand_name().zip(misplaced) {
            let message = format!(
                "'{flag}' cannot come before the command '{name}'; to run the tests named so, write `-- {name}`"
            );
            command.error(ErrorKind::ArgumentConflict, message).exit();
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Subcommand)]
enum Subcommands {
    #[command(flatten)]
    Present(Box<present::SavedRunCommand>),
    #[command(flatten)]
    Learning(learning::LearningCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Workspace")]
struct LocationArgs {
    /// Path to Cargo.toml
    #[arg(short, long, value_name = "PATH", global = true)]
    manifest_path: Option<PathBuf>,
    /// Directory for all generated artifacts
    #[arg(long, value_name = "DIRECTORY", global = true)]
    target_dir: Option<PathBuf>,
}

impl LocationArgs {
    /// As they were given.
    fn flags(&self) -> impl Iterator<Item = String> {
        let given = [
            ("--manifest-path", &self.manifest_path),
            ("--target-dir", &self.target_dir),
        ];
        let words = |(flag, path): (&str, &Option<PathBuf>)| {
            Some([flag.to_owned(), path.as_ref()?.display().to_string()])
        };
        given.into_iter().filter_map(words).flatten()
    }
}

/// What every command starts from.
struct Context {
    shell: Shell,
    location: LocationArgs,
}

impl Context {
    /// Asks cargo, so call it once.
    fn workspace(&self) -> Result<Workspace> {
        self.locate_workspace(&[])
    }

    /// `config_values` are the values of cargo's `--config`.
    fn locate_workspace(&self, config_values: &[String]) -> Result<Workspace> {
        let LocationArgs {
            manifest_path,
            target_dir,
        } = &self.location;
        let cargo = cargo_program();
        Workspace::locate_with(
            cargo.as_ref(),
            manifest_path.as_deref(),
            target_dir.as_deref(),
            config_values,
        )
    }
}

/// The exit codes, which are nextest's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Success = 0,
    Usage = 2,
    NoTests = 4,
    TestsFailed = 100,
    Unfinished = 101,
}

impl Exit {
    fn of(run: &Run) -> Self {
        let any = |wanted: fn(Outcome) -> bool| run.tests.iter().any(|test| wanted(test.outcome));
        if any(Outcome::is_red) {
            Self::TestsFailed
        } else if any(|outcome| outcome == Outcome::NotRun) {
            Self::Unfinished
        } else if any(|outcome| outcome != Outcome::Ignored) || run.partition.is_some() {
            // A small suite can leave a part empty, which must not fail that CI job.
            Self::Success
        } else {
            Self::NoTests
        }
    }
}

/// A mistake in flags or configuration that only shows after parsing. It exits as clap's do.
#[derive(Debug)]
struct UsageError(String);

impl fmt::Display for UsageError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// The whole program.
pub fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if let Some(result) = shims::play(&arguments) {
        std::process::exit(result.unwrap_or_else(|error| {
            eprintln!("error: cargo-faultloc: {error:#}");
            Exit::Unfinished as i32
        }));
    }
    // Cargo passes a subcommand its own name first.
    if arguments.get(1).is_some_and(|first| first == "faultloc") {
        arguments.remove(1);
    }
    let cli = Cli::parse_strictly(arguments);
    // Parsers recurse once for each link of a chain such as `else if`, and generated code has long ones.
    const STACK_BYTES: usize = 64 << 20;
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES);
    pool.build_global().expect("threads can be started");
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let command = thread
        .spawn(|| execute(cli))
        .expect("threads can be started");
    ExitCode::from(command.join().unwrap_or(Exit::Unfinished) as u8)
}

fn execute(cli: Cli) -> Exit {
    let context = Context {
        shell: Shell::new(&cli.shell),
        location: cli.location,
    };
    let result = match cli.command {
        None => run::execute(cli.run, cli.present, &context),
        Some(Subcommands::Present(command)) => present::execute(*command, &context),
        Some(Subcommands::Learning(command)) => learning::execute(command, &context),
        Some(Subcommands::Completions { shell }) => print_completions(shell, &context),
    };
    result.unwrap_or_else(|error| {
        context.shell.error(&error);
        if error.is::<UsageError>() {
            Exit::Usage
        } else {
            Exit::Unfinished
        }
    })
}

fn print_completions(shell: clap_complete::Shell, context: &Context) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cargo-faultloc", &mut script);
    context.shell.print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Success)
}

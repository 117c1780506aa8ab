//! The terminal: results on stdout, and cargo-style status and progress on stderr.

use std::io::{ErrorKind, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use owo_colors::OwoColorize;

use crate::text::escape_lines;

#[derive(Args)]
#[command(next_help_heading = "Terminal")]
pub(super) struct ShellArgs {
    /// When to use colour
    #[arg(
        long,
        value_name = "WHEN",
        global = true,
        env = "CARGO_TERM_COLOR",
        default_value = "auto",
        hide_env_values = true
    )]
    color: clap::ColorChoice,
    /// Print no status or progress
    #[arg(
        short,
        long,
        global = true,
        env = "CARGO_TERM_QUIET",
        hide_env_values = true
    )]
    quiet: bool,
}

pub(super) struct Shell {
    pub quiet: bool,
}

impl Shell {
    pub fn new(args: &ShellArgs) -> Self {
        match args.color {
            // anstream then follows the terminal, NO_COLOR and CLICOLOR.
            clap::ColorChoice::Auto => ColorChoice::Auto,
            clap::ColorChoice::Always => ColorChoice::Always,
            clap::ColorChoice::Never => ColorChoice::Never,
        }
        .write_global();
        Self { quiet: args.quiet }
    }

    /// Writes a result. Colour codes in it are dropped where colour is off.
    pub fn print(&self, text: &str) -> Result<()> {
        let mut stdout = anstream::stdout().lock();
        match stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush())
        {
            // The reader, such as `head`, has seen all that it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result.context("could not write to standard output"),
        }
    }

    pub fn status(&self, verb: &str, message: &str) {
        if !self.quiet {
            say(format_args!("{:>12}", verb.green().bold()), message);
        }
    }

    pub fn report_failure(&self, test_name: &str) {
        if !self.quiet {
            say(format_args!("{:>12}", "Failed".red().bold()), test_name);
        }
    }

    pub fn warn(&self, message: &str) {
        say(format_args!("{}:", "warning".yellow().bold()), message);
    }

    pub fn error(&self, error: &anyhow::Error) {
        say(
            format_args!("{}:", "error".red().bold()),
            &format!("{error:#}"),
        );
    }

    pub fn stderr_has_colour(&self) -> bool {
        AutoStream::choice(&std::io::stderr()) != ColorChoice::Never
    }

    pub fn shows_progress(&self) -> bool {
        !self.quiet && std::io::stderr().is_terminal() && std::env::var_os("CI").is_none()
    }

    /// A bar in cargo's style, hidden outside a terminal. It clears itself when dropped.
    pub fn progress(&self, verb: &'static str, steps: u64) -> ProgressBar {
        if !self.shows_progress() {
            return ProgressBar::hidden();
        }
        let colour = if self.stderr_has_colour() {
            ".cyan.bold"
        } else {
            ""
        };
        let template = format!("{{prefix:>12{colour}}} [{{bar:26}}] {{pos}}/{{len}} {{wide_msg}}");
        let style = ProgressStyle::with_template(&template).expect("the template is valid");
        ProgressBar::new(steps)
            .with_style(style.progress_chars("=> "))
            .with_prefix(verb)
    }
}

/// Messages quote test names and paths, whose control characters must not reach the terminal.
fn say(label: std::fmt::Arguments<'_>, message: &str) {
    // With stderr gone there is nowhere left to report a failure.
    let _ = writeln!(anstream::stderr(), "{label} {}", escape_lines(message));
}

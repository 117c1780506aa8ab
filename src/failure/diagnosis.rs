//! Which of a failing test's panics started the failure.

use crate::spectrum::{Panic, Test};

/// Phrases of a panic that only reports the death of another thread or task.
const ECHOES: [&str; 11] = [
    "Any { .. }",
    "JoinError::Panic",
    "a scoped thread panicked",
    "PoisonError",
    "previously been poisoned",
    "RecvError",
    "SendError",
    "value: Disconnected",
    "value: Canceled",
    "panic in a function that cannot unwind",
    DOUBLE_PANIC,
];
/// The runtime's last words when a destructor has panicked while another panic was unwinding.
const DOUBLE_PANIC: &str = "panic in a destructor during cleanup";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Diagnosis<'a> {
    /// The panic that started the failure.
    pub cause: &'a Panic,
    /// The panic that ended the test. Most often it is the cause too.
    pub last: &'a Panic,
}

impl<'a> Diagnosis<'a> {
    /// None for a test that passed, or failed without a panic.
    pub fn of(test: &'a Test) -> Option<Self> {
        Self::among(&test.failure.as_ref()?.panics, &test.name)
    }

    /// `panics` are those of the test `name`, in the order printed.
    pub fn among(panics: &'a [Panic], name: &str) -> Option<Self> {
        // The harness names a test's thread after it. A started program's panic can come later
        // than the test's own, quoted in its message.
        let on_named_thread = panics.iter().rfind(|panic| panic.thread == name);
        let last = on_named_thread.or(panics.last())?;
        let (own, foreign): (Vec<_>, Vec<_>) =
            panics.iter().partition(|panic| panic.thread == last.thread);
        let from_elsewhere = foreign.into_iter().find(|panic| !is_echo(panic));
        // Earlier panics on the test's thread were caught, and matter only if the last reports them.
        let quoted = || {
            let in_destructor = usize::from(last.message.starts_with(DOUBLE_PANIC));
            let mut earlier = own.iter().copied().rev().skip(1 + in_destructor);
            earlier.find(|panic| !is_echo(panic) && (is_echo(last) || quotes(last, panic)))
        };
        let cause = from_elsewhere.or_else(quoted).unwrap_or(last);
        Some(Self { cause, last })
    }

    /// The last panic, if it adds to the cause, as a property test's minimal input does.
    pub fn sequel(&self) -> Option<&'a Panic> {
        Some(self.last).filter(|&last| !std::ptr::eq(last, self.cause) && !is_echo(last))
    }
}

fn is_echo(panic: &Panic) -> bool {
    let opening = panic.message.lines().next().unwrap_or_default();
    ECHOES.iter().any(|echo| opening.contains(echo))
}

/// Whether `later` holds `earlier`'s message within words of its own, as a framework's report does.
fn quotes(later: &Panic, earlier: &Panic) -> bool {
    let quotation = earlier.message.lines().next().unwrap_or_default();
    let is_quoted = |text: &str| {
        later
            .message
            .find(text)
            .is_some_and(|start| start > 0 && !text.is_empty())
    };
    later.site != earlier.site
        && (is_quoted(quotation) || is_quoted(&quotation.escape_debug().to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::Location;

    /// Each panic is "thread: message", and the test's thread is `t`.
    #[track_caller]
    fn check(panics: &[&str], cause: usize, sequel: Option<usize>) {
        let panic = |(line, text): (u32, &&str)| {
            let (thread, message) = text.split_once(": ").unwrap();
            Panic {
                thread: thread.into(),
                message: message.into(),
                site: Location {
                    file: "a.rs".into(),
                    line,
                    column: 1,
                },
                frames: Vec::new(),
            }
        };
        let panics: Vec<_> = (0..).zip(panics).map(panic).collect();
        let diagnosis = Diagnosis::among(&panics, "t").unwrap();
        let index = |panic: &Panic| panic.site.line as usize;
        assert_eq!(
            (index(diagnosis.cause), diagnosis.sequel().map(index)),
            (cause, sequel)
        );
    }

    #[test]
    fn a_caught_panic_is_not_the_cause() {
        check(&["t: expected", "t: wrong"], 1, None);
        check(
            &["t: assertion failed\n 1", "t: assertion failed\n 2"],
            1,
            None,
        );
    }

    #[test]
    fn the_death_of_a_thread_task_or_program_is_the_cause() {
        check(&["worker: index", "t: value: RecvError(())"], 0, None);
        check(&["t: index", "t: value: RecvError(())"], 0, None);
        check(&["a: index", "b: PoisonError", "t: no reply"], 0, Some(2));
        check(&["t: bad exit code", "main: index"], 1, Some(0));
    }

    #[test]
    fn a_destructor_s_panic_is_not_the_cause_of_the_unwinding_that_ran_it() {
        let abort = format!("t: {DOUBLE_PANIC}");
        check(&["t: caught", "t: wrong", "t: in drop", &abort], 1, None);
    }

    #[test]
    fn a_framework_s_report_leads_to_the_panic_that_it_quotes() {
        check(
            &["t: len 4", "t: len 2", "t: Test failed: len 2."],
            1,
            Some(2),
        );
        check(&["t: no \"a\"", r#"t: Error: "no \"a\"""#], 0, Some(1));
    }
}

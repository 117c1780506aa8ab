//! Panic reports from hooks other than the standard library's.

use crate::spectrum::{Location, Panic};

/// The last panic that `output` reports in a way that we know. Its thread is not known.
pub(super) fn last_hook_report(output: &str) -> Option<Panic> {
    let plain = anstream::adapter::strip_str(output).to_string();
    let (site, message) = labelled(&plain).or_else(|| displayed(&plain))?;
    Some(Panic {
        thread: String::new(),
        message: message.trim().to_owned(),
        site: Location::parse(site.trim())?,
        frames: Vec::new(),
    })
}

/// As color-eyre and color-backtrace print it: "Message: ..." and then "Location: file:line".
fn labelled(output: &str) -> Option<(&str, &str)> {
    let (_, report) = output.rsplit_once("The application panicked")?;
    let (message, rest) = report.split_once("Message:")?.1.split_once("\nLocation:")?;
    Some((rest.lines().next()?, message))
}

/// As `PanicHookInfo` displays itself, which is what most hooks log.
fn displayed(output: &str) -> Option<(&str, &str)> {
    let (site, rest) = output.rsplit_once("panicked at ")?.1.split_once(":\n")?;
    let message = rest.split("\n\n").next()?;
    (!site.contains('\n')).then_some((site, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_s_report_gives_the_site_and_the_message() {
        let read = |output| {
            last_hook_report(output)
                .map(|panic| format!("{}|{}|{}", panic.site.file, panic.site.line, panic.message))
        };
        let coloured = "\x1b[31mThe application panicked (crashed).\x1b[0m\nMessage:  \x1b[36mno\nway\x1b[0m\n\
                        Location: \x1b[35msrc/a.rs\x1b[0m:\x1b[35m7\x1b[0m\n\nBacktrace omitted.";
        assert_eq!(read(coloured).unwrap(), "src/a.rs|7|no\nway");
        assert_eq!(
            read("ERROR app: panicked at src/b.rs:3:9:\nno\n\nmore").unwrap(),
            "src/b.rs|3|no"
        );
        assert_eq!(read("it panicked at noon:\nMessage: a\nLocation: b"), None);
    }
}

//! The command line of libtest, which libtest-mimic shares.

use std::ffi::OsString;
use std::num::NonZeroUsize;

use super::Invocation;

/// Narrows the user's selection of tests by substrings of their names, as libtest's filters do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NameFilter {
    /// A name must contain one of these. If there are any, they replace the user's filters, so each
    /// must satisfy [`HarnessArguments::admits_filter`].
    pub included: Vec<String>,
    /// A name must contain none of these.
    pub skipped: Vec<String>,
}

impl NameFilter {
    pub fn matches(&self, name: &str) -> bool {
        let is_substring = |pattern: &String| name.contains(pattern);
        (self.included.is_empty() || self.included.iter().any(is_substring))
            && !self.skipped.iter().any(is_substring)
    }
}

/// What the user passed to the harness, sorted by what we must do with it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HarnessArguments {
    /// The positional arguments.
    filters: Vec<OsString>,
    /// `--skip` and `--exact`.
    filter_options: Vec<OsString>,
    /// Options that every process needs, such as `--ignored`.
    general: Vec<OsString>,
    /// Options that only affect the output or the thread count.
    output_options: Vec<OsString>,
    /// Whether the harness prints the output of tests as they run.
    pub is_capture_disabled: bool,
    /// Whether it prints the output of passing tests at the end.
    pub shows_output: bool,
    /// Whether the user chose its output format.
    pub has_format: bool,
    /// Those that choose tests without naming one to run, each as one word.
    pub restricting: Vec<String>,
    pub threads: Option<NonZeroUsize>,
    /// Whether the harness would only print its tests or its help.
    pub runs_nothing: bool,
}

impl HarnessArguments {
    pub fn parse(arguments: &[OsString]) -> Self {
        const WITH_VALUE: [&str; 7] = [
            "--format",
            "--color",
            "--logfile",
            "--skip",
            "--test-threads",
            "-Z",
            "--shuffle-seed",
        ];
        let mut parsed = Self::default();
        let mut words = arguments.iter().cloned();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let (name, attached) =
                (text.split_once('=')).map_or((&*text, None), |(name, value)| (name, Some(value)));
            let mut given = vec![word];
            if attached.is_none() && WITH_VALUE.contains(&name) {
                given.extend(words.next());
            }
            if ["--skip", "--ignored", "--include-ignored"].contains(&name) {
                parsed
                    .restricting
                    .push(given.join("=".as_ref()).to_string_lossy().into_owned());
            }
            parsed.is_capture_disabled |= matches!(name, "--nocapture" | "--no-capture");
            parsed.shows_output |= name == "--show-output";
            parsed.has_format |= matches!(name, "--format" | "--quiet" | "-q");
            let group = match name {
                "--list" | "--help" | "-h" => {
                    parsed.runs_nothing = true;
                    &mut parsed.output_options
                }
                "--test-threads" => {
                    let value = attached.or_else(|| given.get(1)?.to_str());
                    parsed.threads = value.and_then(|text| text.parse().ok());
                    &mut parsed.output_options
                }
                "--format" | "--quiet" | "-q" | "--color" | "--logfile" | "--nocapture"
                | "--no-capture" | "--show-output" => &mut parsed.output_options,
                "--skip" | "--exact" => &mut parsed.filter_options,
                // Everything after it is a filter.
                "--" => {
                    parsed.filters.extend(words.by_ref());
                    continue;
                }
                _ if name.starts_with('-') => &mut parsed.general,
                _ => &mut parsed.filters,
            };
            group.extend(given);
        }
        parsed
    }

    /// Takes the thread count from `invocation`'s environment, if `arguments` have none.
    pub fn of(arguments: &[OsString], invocation: &Invocation) -> Self {
        let mut parsed = Self::parse(arguments);
        let from_environment = || {
            invocation
                .variable("RUST_TEST_THREADS")?
                .to_str()?
                .parse()
                .ok()
        };
        parsed.threads = parsed.threads.or_else(from_environment);
        parsed
    }

    /// Returns the arguments that decide which tests run, narrowed by `filter`.
    pub fn selecting(&self, filter: &NameFilter) -> Vec<OsString> {
        let mut arguments = [&self.general[..], &self.filter_options].concat();
        for pattern in &filter.skipped {
            arguments.extend(["--skip".into(), pattern.into()]);
        }
        let filters = if filter.included.is_empty() {
            self.filters.clone()
        } else {
            filter.included.iter().map(OsString::from).collect()
        };
        if filters
            .iter()
            .any(|name| name.as_encoded_bytes().starts_with(b"-"))
        {
            arguments.push("--".into());
        }
        arguments.extend(filters);
        arguments
    }

    /// Returns all of the user's arguments, narrowed by `filter`.
    pub fn for_batch(&self, filter: &NameFilter) -> Vec<OsString> {
        [self.output_options.clone(), self.selecting(filter)].concat()
    }

    pub fn for_listing(&self) -> Vec<OsString> {
        let options = ["--list", "--format", "terse"].map(OsString::from);
        [options.to_vec(), self.selecting(&NameFilter::default())].concat()
    }

    /// Returns whether every test whose name contains `pattern` also matches the user's filters.
    pub fn admits_filter(&self, pattern: &str) -> bool {
        let is_substring = |filter: &OsString| pattern.contains(&*filter.to_string_lossy());
        !self.filter_options.iter().any(|option| option == "--exact")
            && (self.filters.is_empty() || self.filters.iter().any(is_substring))
    }

    /// Returns the number of tests that the harness runs at once.
    pub fn get_thread_count(&self) -> usize {
        let from_environment = || std::env::var("RUST_TEST_THREADS").ok()?.parse().ok();
        let count = self
            .threads
            .or_else(from_environment)
            .or_else(|| std::thread::available_parallelism().ok());
        count.map_or(1, NonZeroUsize::get)
    }

    /// Output is not captured, because the harness would lose it in a crash.
    pub fn for_one(&self, name: &str) -> Vec<OsString> {
        // Counting the cores would take the harness a twentieth of a short test's time. Any
        // number above one runs the test as usual, on a thread of its own.
        let threads = format!(
            "--test-threads={}",
            self.threads.map_or(2, NonZeroUsize::get)
        );
        let mut arguments = self.general.clone();
        arguments.extend([&threads, "--nocapture", "--exact", "--", name].map(OsString::from));
        arguments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn one_test_gets_the_general_options_and_no_filter() {
        let arguments = HarnessArguments::parse(&words(
            "a=b --skip slow --format=pretty --color never --ignored --test-threads=3 -q --exact",
        ));
        assert_eq!(arguments.threads, NonZeroUsize::new(3));
        assert_eq!(
            arguments.for_one("t"),
            words("--ignored --test-threads=3 --nocapture --exact -- t")
        );
    }

    #[test]
    fn batch_replaces_the_filters_and_keeps_the_options() {
        let arguments = HarnessArguments::parse(&words("parse --skip slow --nocapture"));
        let filter = NameFilter {
            included: vec!["parse_date".into()],
            skipped: vec!["parse_time".into()],
        };
        assert_eq!(
            arguments.for_batch(&filter),
            words("--nocapture --skip slow --skip parse_time parse_date")
        );
    }

    #[test]
    fn filter_is_admitted_only_within_the_user_selection() {
        for (line, expected) in [
            ("--ignored", true),
            ("parse", true),
            ("print", false),
            ("--exact parse_date", false),
        ] {
            let arguments = HarnessArguments::parse(&words(line));
            assert_eq!(arguments.admits_filter("parse_date"), expected, "{line}");
        }
    }
}

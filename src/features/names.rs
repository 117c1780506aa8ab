//! What a name, a path or a message says, read by whole words: `shortest` holds no `test`.

use crate::text::words;

/// As in `debug_assert_eq`.
pub(super) fn is_assertion(name: &str) -> bool {
    words(name).any(|word| word == b"assert")
}

/// Whether the function `name` of the file at `path` is there for tests to call.
pub(super) fn supports_tests(name: &str, path: &str) -> bool {
    let is_about_tests = |file_or_folder: &str| {
        let stem = file_or_folder.trim_end_matches(".rs");
        let last = words(stem).count().saturating_sub(1);
        // At the end of a longer name it says what the code does, as in `hit_test`.
        (words(stem).take(last.max(1))).any(|word| matches!(word, b"test" | b"tests"))
    };
    matches!(words(name).next(), Some(b"assert")) || path.split('/').any(is_about_tests)
}

/// Whether the function `name` of the type `holder` is there to make an error.
pub(super) fn builds_error(name: &str, holder: &str) -> bool {
    // An acronym stays joined to the word after it, as in `IOError`.
    let is_error_type = |word: &[u8]| word.ends_with(b"Error") || word.ends_with(b"Errors");
    matches!(
        words(name).next(),
        Some(b"err" | b"errno" | b"error" | b"errors")
    ) || words(holder).any(is_error_type)
}

/// Whether `phrase` stands in `message` other than as a part of longer words.
pub(super) fn says(message: &str, phrase: &str) -> bool {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let joins =
        |left: &str, right: &str| left.ends_with(is_in_word) && right.starts_with(is_in_word);
    message.match_indices(phrase).any(|(start, _)| {
        !joins(&message[..start], phrase) && !joins(phrase, &message[start + phrase.len()..])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes examples that are joined by bars.
    #[track_caller]
    fn check(holds: impl Fn(&str) -> bool, accepted: &str, refused: &str) {
        for (examples, expected) in [(accepted, true), (refused, false)] {
            for example in examples.split('|') {
                assert_eq!(holds(example), expected, "{example}");
            }
        }
    }

    #[test]
    fn test_support_is_told_by_whole_words() {
        check(
            |path| supports_tests("run", path),
            "src/test_utils.rs|shop-test-kit/src/lib.rs|src/test/mod.rs|src/tests_common.rs",
            "src/shortest_path.rs|latest_news/src/lib.rs|src/testament.rs|src/hit_test.rs",
        );
        check(
            |name| supports_tests(name, "src/lib.rs"),
            "assert|assert_sorted",
            "assertive|asserted_by|reassert",
        );
    }

    #[test]
    fn errors_and_assertions_are_told_by_whole_words() {
        check(
            |name| builds_error(name, "Parser"),
            "err|error_at|err_unexpected",
            "errand|erratic_walk|errata",
        );
        check(
            |holder| builds_error("new", holder),
            "Error|ErrorKind|ParseError|IOError|Utf8Error|Errors",
            "Errorless|Mirror",
        );
        check(
            is_assertion,
            "assert|debug_assert_eq|prop_assert",
            "reassert|assertion_count",
        );
    }

    #[test]
    fn a_phrase_is_not_found_inside_words() {
        check(
            |message| says(message, "range start"),
            "range start index 4|orange start, range start",
            "orange start|range started",
        );
        check(
            |message| says(message, "is_err()"),
            "failed: x.is_err()",
            "failed: this_err()",
        );
    }
}

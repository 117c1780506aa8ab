//! SARIF 2.1.0, for code-scanning services and editors' viewers.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::json::to_text;
use super::lead::{LeadDiff, Replacement};
use super::{ListedSuspect, Report};

const RULE: &str = "suspicious-code";
const LEAD_RULE: &str = "lead";
const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'_')
    .remove(b'-');

impl Report<'_> {
    pub fn sarif(&self) -> String {
        let mut results = Vec::from_iter(self.ranking().iter().map(|one| self.result(one)));
        results.extend(self.leads.iter().map(|lead| self.lead_result(lead)));
        let notifications: Vec<_> = (self.remarks().iter())
            .map(|remark| json!({"level": "warning", "message": message(remark)}))
            .collect();
        to_text(&json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {
                    "name": env!("CARGO_PKG_NAME"),
                    "semanticVersion": env!("CARGO_PKG_VERSION"),
                    "rules": [{
                        "id": RULE,
                        "shortDescription": {"text": "Code that may hold the bug behind a failing test"},
                        "fullDescription": {"text": "Failing tests ran this code, and it ranks among the likeliest causes."},
                        "help": {"text": "Run `cargo faultloc explain FILE:LINE` to see which tests ran it."},
                    }, {
                        "id": LEAD_RULE,
                        "shortDescription": {"text": "A change that makes failing tests pass"},
                        "fullDescription": {"text": "With this change failing tests passed, and no other failed. It need not be the right fix."},
                        "help": {"text": "Run `cargo faultloc report` to see it as a diff."},
                    }],
                }},
                "invocations": [{
                    "executionSuccessful": true,
                    "toolExecutionNotifications": notifications,
                }],
                "columnKind": "unicodeCodePoints",
                "results": results,
            }],
        }))
    }

    fn artifact(&self, file: &str) -> Value {
        json!({"uri": format_uri(&self.input.viewpoint.path(file), cfg!(windows))})
    }

    fn lead_result(&self, lead: &LeadDiff) -> Value {
        let region = |one: &Replacement| region((one.start.line, one.start.column), one.end);
        let change = |in_file: &[Replacement]| {
            let replacement = |one: &Replacement| json!({"deletedRegion": region(one), "insertedContent": {"text": one.text}});
            json!({
                "artifactLocation": self.artifact(&in_file[0].start.file),
                "replacements": Vec::from_iter(in_file.iter().map(replacement)),
            })
        };
        let first = &lead.replacements[0];
        let by_file = (lead.replacements).chunk_by(|a, b| a.start.file == b.start.file);
        json!({
            "ruleId": LEAD_RULE,
            "ruleIndex": 1,
            "level": "note",
            "message": message(&lead.sentence()),
            "locations": [{
                "physicalLocation": {"artifactLocation": self.artifact(&first.start.file), "region": region(first)},
            }],
            "fixes": [{"description": message(&lead.claim(str::to_owned)), "artifactChanges": Vec::from_iter(by_file.map(change))}],
        })
    }

    fn result(&self, listed: &ListedSuspect) -> Value {
        let suspect = listed.suspect;
        json!({
            "ruleId": RULE,
            "ruleIndex": 0,
            "level": "warning",
            // SARIF's rank is a priority, from 0 up to 100.
            "rank": 100.0 / f64::from(listed.rank),
            "message": message(&self.sentence(listed)),
            "locations": [{
                "physicalLocation": {
                    "artifactLocation": self.artifact(&suspect.file.path),
                    "region": region(suspect.start, suspect.end),
                },
                "logicalLocations": [{"fullyQualifiedName": suspect.function.name, "kind": "function"}],
            }],
            "properties": {"rank": listed.rank, "score": suspect.score, "chance": suspect.chance, "group": listed.group_number},
        })
    }
}

/// Returns a `file:` URI (RFC 8089) for an absolute `path`, and a relative reference for any other.
/// If `is_windows`, `path` may have backslashes and a drive, UNC or verbatim prefix.
fn format_uri(path: &str, is_windows: bool) -> String {
    let encode = |path| utf8_percent_encode(path, NOT_IN_A_PATH);
    let normalized_path;
    let mut path = path;
    if is_windows {
        normalized_path = path.replace('\\', "/").replace("//?/UNC/", "//");
        path = normalized_path.trim_start_matches("//?/");
        if let [drive, b':', b'/', ..] = path.as_bytes()
            && drive.is_ascii_alphabetic()
        {
            return format!("file:///{}{}", &path[..2], encode(&path[2..]));
        }
        // The server of a UNC path is the authority of the URI.
        if path.starts_with("//") {
            return format!("file:{}", encode(path));
        }
    }
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", encode(path))
}

fn region(start: (u32, u32), end: (u32, u32)) -> Value {
    json!({"startLine": start.0, "startColumn": start.1, "endLine": end.0, "endColumn": end.1})
}

/// In SARIF's plain text, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    let text = (text.replace('\\', "\\\\"))
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}");
    json!({"text": text})
}

#[cfg(test)]
mod tests {
    use super::format_uri;

    #[test]
    fn windows_paths_become_valid_uris() {
        for (path, expected) in [
            (r"D:\my app\src/lib.rs", "file:///D:/my%20app/src/lib.rs"),
            (r"\\?\D:\app\lib.rs", "file:///D:/app/lib.rs"),
            (r"\\server\share\lib.rs", "file://server/share/lib.rs"),
            (r"\\?\UNC\server\share\lib.rs", "file://server/share/lib.rs"),
            (
                r"/rustc/1a\library\lib.rs",
                "file:///rustc/1a/library/lib.rs",
            ),
            (r"..\src\lib.rs", "../src/lib.rs"),
        ] {
            assert_eq!(format_uri(path, true), expected);
        }
    }

    #[test]
    fn unix_paths_encode_backslashes_and_colons() {
        assert_eq!(format_uri(r"/app/a\b.rs", false), "file:///app/a%5Cb.rs");
        assert_eq!(format_uri("c:/lib.rs", false), "c%3A/lib.rs");
    }
}

//! Changes to what is not ranked as code: manifests, lock files, flags and data. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use crate::spectrum::{ChangedInput, InputKind, SourceFile};
use crate::text::listed;

const MOST_NAMED: usize = 3;

/// A changed input, with what it takes to undo the change.
#[derive(Clone, Debug, PartialEq)]
pub struct InputChange {
    pub input: ChangedInput,
    pub former: Version,
}

/// What an input held at one time.
#[derive(Clone, Debug, PartialEq)]
pub enum Version {
    Absent,
    Bytes(Vec<u8>),
    Flags(Vec<String>),
    Unknown,
}

impl InputChange {
    /// Takes a file that differs. None if that can't matter, as with a comment in a manifest.
    pub fn of_file(path: &str, former: Version, current: &Version) -> Option<Self> {
        let kind = InputKind::of(path);
        let (mut line, mut detail) = (1, String::new());
        match (&former, current) {
            (Version::Absent, _) => detail += "added",
            (_, Version::Absent) => detail += "removed",
            (Version::Bytes(before), Version::Bytes(after)) => {
                let [before, after] = [before, after].map(|bytes| text_of(bytes));
                let same = before
                    .lines()
                    .zip(after.lines())
                    .take_while(|(a, b)| a == b);
                line = (same.count() + 1).min(after.lines().count().max(1)) as u32;
                let differences = match kind {
                    InputKind::Manifest => changed_keys(&before, &after),
                    InputKind::LockFile => changed_versions(&before, &after),
                    _ if path.ends_with(".rs") && super::hunks(&before, &after).is_empty() => {
                        return None;
                    }
                    _ => None,
                };
                if let Some(differences) = differences {
                    if differences.is_empty() {
                        return None;
                    }
                    detail = listed(differences, MOST_NAMED);
                }
            }
            _ => {}
        }
        let path = path.to_owned();
        let input = ChangedInput {
            kind,
            path,
            line,
            detail,
        };
        Some(Self { input, former })
    }

    pub fn of_flags(former: &[String], current: &[String]) -> Option<Self> {
        let spelled = |flags: &[String]| match flags {
            [] => "none".to_owned(),
            _ => format!("`{}`", flags.join(" ")),
        };
        (former != current).then(|| Self {
            input: ChangedInput {
                kind: InputKind::Flags,
                path: String::new(),
                line: 1,
                detail: format!("{} in place of {}", spelled(current), spelled(former)),
            },
            former: Version::Flags(former.to_vec()),
        })
    }
}

/// As the compiler would see it.
pub fn text_of(bytes: &[u8]) -> String {
    SourceFile::new(String::new(), &String::from_utf8_lossy(bytes)).text
}

/// Such as `features.default`. Values are left out, since one may be a secret.
fn changed_keys(before: &str, after: &str) -> Option<Vec<String>> {
    let settings = |text: &str| {
        let mut settings = BTreeMap::new();
        for (name, value) in text.parse::<toml::Table>().ok()? {
            match value {
                toml::Value::Table(table) => settings.extend(
                    (table.into_iter()).map(|(key, value)| (format!("{name}.{key}"), value)),
                ),
                value => _ = settings.insert(name, value),
            }
        }
        Some(settings)
    };
    let (before, after) = (settings(before)?, settings(after)?);
    let keys = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let changed = (keys.into_iter()).filter(|&key| before.get(key) != after.get(key));
    Some(changed.map(|key| format!("`{key}`")).collect())
}

/// Such as "serde 1.0.1 to 1.0.2".
fn changed_versions(before: &str, after: &str) -> Option<Vec<String>> {
    let versions = |text| {
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        for package in crate::cargo::locked_packages(text)? {
            // A git dependency keeps its version when it moves to another commit.
            let commit = (package.source.as_ref()).and_then(|source| source.rsplit_once('#'));
            let version = match commit {
                Some((_, commit)) => commit.chars().take(7).collect(),
                None => package.version,
            };
            versions.entry(package.name).or_default().push(version);
        }
        Some(versions)
    };
    let (before, after) = (versions(before)?, versions(after)?);
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let in_words = |name: &String| match (before.get(name), after.get(name)) {
        (None, _) => Some(format!("{name} added")),
        (_, None) => Some(format!("{name} removed")),
        (Some(old), Some(new)) => {
            (old != new).then(|| format!("{name} {} to {}", old.join("/"), new.join("/")))
        }
    };
    Some(names.into_iter().filter_map(in_words).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(path: &str, before: &str, after: &str) -> Option<(u32, String)> {
        let [before, after] = [before, after].map(|text| Version::Bytes(text.into()));
        let input = InputChange::of_file(path, before, &after)?.input;
        Some((input.line, input.detail))
    }

    #[test]
    fn a_manifest_is_compared_by_its_settings() {
        let before = "[package]\nname = 'a'\n[features]\ndefault = ['fast']\n";
        let after = |text: &str| change("a/Cargo.toml", before, text);
        let expected = Some((4, "`features.default`".to_owned()));
        assert_eq!(after(&before.replace("'fast'", "")), expected);
        let saved_otherwise = format!("\u{feff}# Ours.\n{before}").replace('\n', "\r\n");
        assert_eq!(after(&saved_otherwise), None);
    }

    #[test]
    fn a_lock_file_names_the_packages_that_moved() {
        let package = |name, version, source| {
            format!("[[package]]\nname = '{name}'\nversion = '{version}'\nsource = '{source}'\n")
        };
        let before = package("a", "1.0.0", "r") + &package("b", "0.1.0", "git+u#1234567890");
        let after = package("a", "1.0.1", "r") + &package("b", "0.1.0", "git+u#abcdef0123");
        let (_, detail) = change("Cargo.lock", &before, &after).unwrap();
        assert_eq!(detail, "a 1.0.0 to 1.0.1, b 1234567 to abcdef0");
    }
}

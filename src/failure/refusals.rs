//! Signs that a test failed only because it was confined.

const REFUSALS: [&str; 5] = [
    "Permission denied",
    "Operation not permitted",
    "Read-only file system",
    "Network is unreachable",
    "Connection refused",
];

/// The system's refusals that `output` mentions.
pub fn refusals_in(output: &str) -> impl Iterator<Item = &'static str> {
    REFUSALS
        .into_iter()
        .filter(|refusal| output.contains(refusal))
}

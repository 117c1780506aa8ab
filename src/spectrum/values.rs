//! The values that tests saw at a place in the code.
//!
//! They are users' text, and may be secrets. A saved run has them only if that was asked for.

use super::FileId;

/// What was seen on some lines of one function.
#[derive(Clone, Debug, PartialEq)]
pub struct PlaceValues {
    pub file: FileId,
    /// In ascending order.
    pub lines: Vec<u32>,
    /// The failing test, as an index into [`super::Run::tests`].
    pub test: u32,
    /// How many passing tests were watched there.
    pub passing_tests: u32,
    /// The arguments, and then the rest in the order of the source.
    pub rows: Vec<ValueRow>,
}

/// One variable or expression.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct ValueRow {
    pub role: ValueRole,
    pub line: u32,
    /// On one line.
    pub code: String,
    /// How often the failing test had come there by the end of its failing step.
    pub visits: u64,
    /// False for a hang, and wherever else the test went on past the last value that is known.
    pub is_last_known: bool,
    /// Whether the test has since passed the code before it without coming here.
    pub is_earlier: bool,
    /// The last few values in the failing test, oldest first, as `Debug` prints them. Never empty.
    pub last: Vec<String>,
    /// Some of the different values that passing tests saw, the commonest first.
    pub passing: Vec<String>,
    /// How many different ones were recorded.
    pub passing_kinds: u32,
    /// The least and the greatest, if all were numbers.
    pub passing_range: Vec<String>,
    /// Whether passing tests came there, and none was seen to have the last value.
    pub is_unusual: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueRole {
    /// As the function was entered.
    Argument,
    /// Just before the statement that reads it.
    Variable,
    /// Just after the statement that declares it or assigns to it.
    Assigned,
    Condition,
    /// Of a call or a calculation.
    Result,
}

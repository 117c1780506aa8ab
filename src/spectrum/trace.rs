//! A failing test's execution, in order.

use super::{Hits, Location};

/// What a test and the programs that it started did, as far as there was time to follow them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// The places in test code that [`Event::Reached`] refers to. One line can have several. One
    /// without a file is the entry of a function, in a test that has no lines of its own.
    pub sites: Vec<Location>,
    pub moments: Vec<Moment>,
}

impl Trace {
    /// The process of the test itself. Those that it starts count on from there.
    pub const TEST_PROCESS: u32 = 0;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Moment {
    pub process: u32,
    /// What that process ran between its previous moment and this event, outside test code.
    ///
    /// The counters tell when a function that is under way runs a block only to within that call.
    pub hits: Hits,
    pub event: Event,
}

/// Its texts hold only words that the run has elsewhere, in its sources or in the test's output.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Test code is about to run this one of [`Trace::sites`].
    Reached(u32),
    /// A function outside test code is called, for the first time in a while.
    Entered,
    /// Or a property test failed one of its cases without a panic.
    Panicked,
    Started {
        arguments: Vec<String>,
    },
    /// With its exit code, or minus the number of the signal that ended it.
    Ended(i32),
    Opened(String),
    /// From standard input.
    Read(String),
    /// To standard output.
    Printed(String),
    /// To standard error.
    Complained(String),
}

impl Event {
    /// What was written to either stream.
    pub fn written(&self) -> Option<&str> {
        match self {
            Self::Printed(text) | Self::Complained(text) => Some(text),
            _ => None,
        }
    }

    pub fn texts_mut(&mut self) -> &mut [String] {
        match self {
            Self::Started { arguments } => arguments,
            Self::Opened(text)
            | Self::Read(text)
            | Self::Printed(text)
            | Self::Complained(text) => std::slice::from_mut(text),
            Self::Reached(_) | Self::Entered | Self::Panicked | Self::Ended(_) => &mut [],
        }
    }
}

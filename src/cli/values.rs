//! How flags spell the types of other modules, which know nothing of clap.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::coverage::Backend;
use crate::learn::Scheme;
use crate::report::Granularity;
use crate::spectrum::{ChangeKind, Partition, TestRunner};

/// Takes each variant's name on the command line, and perhaps its help.
macro_rules! spell {
    ($($type:ty { $($variant:ident: $name:literal $($help:literal)?),* })*) => {$(
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),*]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self { $(Self::$variant => PossibleValue::new($name)$(.help($help))?),* })
            }
        }
    )*};
}

spell! {
    Backend {
        Native: "native" "Directly from the profiles, which is fast and needs no tools",
        LlvmCov: "llvm-cov" "Through `llvm-cov export`"
    }
    ChangeKind {
        Undo: "undo", Boundary: "boundary", Operator: "operator", Call: "call",
        Constant: "constant", Negate: "negate", Value: "value", Skip: "skip", Force: "force", Leave: "leave"
    }
    Granularity { Block: "block", Line: "line", Function: "function", File: "file" }
    Scheme {
        Basic: "basic" "One vote for each block in a ranker's first k places",
        Tie: "tie" "One vote shared among tied blocks",
        Rank: "rank" "1/j of a vote for the block in place j",
        Middle: "middle" "As rank, with tied blocks all in the middle place of their tie"
    }
    TestRunner {
        Cargo: "cargo" "As `cargo test`",
        Nextest: "nextest" "The installed `cargo nextest`, with the project's settings"
    }
}

pub(super) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a number of seconds above zero, such as 30 or 0.5")
}

pub(super) fn parse_partition(text: &str) -> Result<Partition, &'static str> {
    let numbers = text
        .strip_prefix("hash:")
        .and_then(|rest| rest.split_once('/'));
    let partition = numbers.and_then(|(index, count)| {
        Some(Partition {
            index: index.parse().ok()?,
            count: count.parse().ok()?,
        })
    });
    partition
        .filter(|part| (1..=part.count).contains(&part.index))
        .ok_or("expected hash:K/N with K from 1 to N, such as hash:1/4")
}

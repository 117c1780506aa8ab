//! From a test's panics to the places where its frames were abandoned.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use crate::spectrum::{Frame, Location, Panic};

/// The messages with which the runtime gives up on unwinding.
const ABORTS: [&str; 2] = [
    "panic in a destructor during cleanup",
    "panic in a function that cannot unwind",
];

/// What kept a test's functions from returning.
#[derive(Clone, Debug, Default)]
pub struct Interruptions {
    /// Locations in the workspace are named by their [`crate::spectrum::SourceFile::path`].
    /// These come from printed reports, which may not be all that there were.
    pub panics: Vec<Panic>,
    /// These are all that there were.
    pub recorded: Vec<RecordedStack>,
    /// The process died by an abort, a signal, an exit or a timeout, or some output was lost, so
    /// any function that ran may have been cut short anywhere.
    pub unknown: bool,
}

/// A stack as it stood when an unwinding began, or when the process exited.
#[derive(Clone, Debug)]
pub struct RecordedStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// From the panic's report, if one was seen.
    pub site: Option<Location>,
    pub is_exit: bool,
}

impl RecordedStack {
    /// If frames beyond a `catch_unwind` are unwound later, that has a stack of its own.
    fn abandoned(&self) -> impl Iterator<Item = &Frame> + Clone {
        self.frames
            .iter()
            .take_while(|frame| self.is_exit || !catches(frame))
    }

    /// Whether the optimiser has left a frame without its line. One with no place at all has no
    /// debug information, and so is not the workspace's.
    fn has_lost_frames(&self) -> bool {
        let mut placed = self.abandoned().filter(|frame| frame.location.is_some());
        placed.any(is_lost)
    }

    /// Whether a panic began it, and not a `resume_unwind`, which has no report.
    pub fn ran_panic_hook(&self) -> bool {
        self.frames
            .iter()
            .any(|frame| frame.function.ends_with("panic_with_hook"))
    }

    pub fn passes(&self, site: &Location) -> bool {
        shows_site(self.frames.iter(), site)
    }
}

/// The place where one frame stood when a panic began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    pub line: u32,
    /// In bytes, as in debug information. Zero when unknown.
    pub column: u32,
    /// False where the frame may have carried on, as beyond a `catch_unwind`.
    pub is_certain: bool,
    pub callee: Callee,
    /// The line in the panic's message, if no frame agrees with it. In a function that a macro
    /// defines, that is where the macro is called. Anywhere else, the optimiser has merged two calls.
    pub rival_line: Option<u32>,
}

/// What a frame was waiting for. It tells apart the operations that start in one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Callee {
    /// A `panic!` or a failed `assert!`. rustc knows that these don't return, and counts them right.
    Panic,
    /// A check that the compiler added, for overflow or bounds.
    Check,
    /// A function, by the hash of its unqualified name.
    Named(u64),
    Unknown,
}

impl Callee {
    pub(super) fn named(name: &str) -> Self {
        Self::Named(xxh3_64(name.as_bytes()))
    }

    fn of(frame: &Frame) -> Self {
        let name = unqualified(&frame.function);
        let checks = [
            "panic_const_",
            "panic_bounds_check",
            "panic_misaligned",
            "panic_null",
        ];
        let panics = [
            "panic",
            "assert_failed",
            "unreachable_display",
            "begin_panic",
        ];
        if !is_panic_runtime(frame) {
            Self::named(&name)
        } else if checks.iter().any(|check| name.starts_with(check)) {
            Self::Check
        } else if panics.iter().any(|panic| name.starts_with(panic)) {
            Self::Panic
        } else {
            Self::Unknown
        }
    }
}

impl Interruptions {
    /// Whether functions that no cut names may have been cut short too.
    pub fn may_be_anywhere(&self) -> bool {
        self.unknown
            || self.panics.iter().any(has_lost_frames)
            || self.recorded.iter().any(RecordedStack::has_lost_frames)
    }

    /// One cut for each frame of each panic, so that a place repeats under recursion.
    pub fn cuts_by_file(&self) -> BTreeMap<&str, Vec<Cut>> {
        // A panic during unwinding lists the frames of the one before it again.
        let has_repeats = (self.panics.iter()).any(|panic| ABORTS.contains(&&*panic.message));
        let mut cuts = BTreeMap::<_, Vec<_>>::new();
        for (index, panic) in self.panics.iter().enumerate() {
            let is_certain = index == 0 || !has_repeats;
            for (file, cut) in cuts_of(panic.frames.iter(), Some(&panic.site), is_certain) {
                cuts.entry(file).or_default().push(cut);
            }
        }
        for stack in &self.recorded {
            // Nothing catches an exit.
            let frames = stack.abandoned().filter(|frame| !catches(frame));
            for (file, cut) in cuts_of(frames, stack.site.as_ref(), true) {
                cuts.entry(file).or_default().push(cut);
            }
        }
        cuts
    }
}

fn cuts_of<'a>(
    frames: impl Iterator<Item = &'a Frame> + Clone,
    site: Option<&'a Location>,
    mut is_certain: bool,
) -> Vec<(&'a str, Cut)> {
    fn cut(at: &Location, is_certain: bool, callee: Callee) -> (&str, Cut) {
        let cut = Cut {
            line: at.line,
            column: at.column,
            is_certain,
            callee,
            rival_line: None,
        };
        (&at.file, cut)
    }
    let mut cuts = Vec::new();
    let mut callee = Callee::Unknown;
    let mut misplaced = site.filter(|site| !shows_site(frames.clone(), site));
    if let Some(site) = misplaced {
        // The message's own place is always right, but only a failed check shows what stood there.
        let is_check = frames
            .clone()
            .any(|frame| Callee::of(frame) == Callee::Check);
        let callee = if is_check { Callee::Check } else { callee };
        cuts.push(cut(site, is_certain && is_check, callee));
    }
    for frame in frames {
        is_certain &= !catches(frame);
        if let Some(at) = &frame.location {
            let (file, mut cut) = cut(at, is_certain, callee);
            cut.rival_line = misplaced
                .take_if(|site| site.file == file)
                .map(|site| site.line);
            cuts.push((file, cut));
        }
        callee = Callee::of(frame);
    }
    cuts
}

/// The optimiser merges calls that panic. Their frame then has no line, or that of another call.
fn shows_site<'a>(frames: impl Iterator<Item = &'a Frame>, site: &Location) -> bool {
    let mut locations = frames.flat_map(|frame| &frame.location);
    locations.any(|at| at.file == site.file && at.line == site.line)
}

fn has_lost_frames(panic: &Panic) -> bool {
    let mut unwound = panic.frames.iter().take_while(|frame| !catches(frame));
    panic.frames.is_empty() || unwound.any(is_lost)
}

/// Whether a frame that may be the workspace's can't be located.
fn is_lost(frame: &Frame) -> bool {
    let name = frame.function.trim_start_matches('<');
    let runtime = ["core::", "std::", "alloc::", "rust_", "_"];
    frame.location.as_ref().is_none_or(|at| at.line == 0)
        && !runtime.iter().any(|prefix| name.starts_with(prefix))
}

fn catches(frame: &Frame) -> bool {
    let is_catch = |name: &str| ["try", "do_call", "catch_unwind"].contains(&name);
    frame.function == "__rust_try"
        || is_panic_runtime(frame) && is_catch(&unqualified(&frame.function))
}

/// Inlined frames have no module in their name, but their file tells.
fn is_panic_runtime(frame: &Frame) -> bool {
    let modules = ["core::panicking::", "std::panicking::"];
    let is_its_file = |at: &Location| {
        let file = at.file.replace('\\', "/");
        file.ends_with("/core/src/panicking.rs") || file.ends_with("/std/src/panicking.rs")
    };
    (modules.iter()).any(|module| frame.function.starts_with(module))
        || frame.location.as_ref().is_some_and(is_its_file)
}

/// `next` from `<a::Iter<T> as Iterator>::next::<fn() -> u8>`.
fn unqualified(function: &str) -> String {
    let mut depth = 0;
    let mut outside_brackets = function.replace("->", "");
    outside_brackets.retain(|character| {
        depth += i32::from(character == '<') - i32::from(character == '>');
        depth == 0 && character != '>'
    });
    let mut segments = outside_brackets.rsplit(':');
    let last = segments.find(|segment| !segment.is_empty());
    last.unwrap_or_default().to_owned()
}

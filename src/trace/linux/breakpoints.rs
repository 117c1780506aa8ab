//! The breakpoints of one process, and when each is worth keeping.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::image::Image;
use super::ptrace::{BREAKPOINT, Thread};

/// A line that has run this often is in a loop. It is kept only if it leads to other code than the test's.
const OFTEN: u32 = 12;

pub struct Breakpoints {
    pub image: Rc<Image>,
    /// How far the image was moved when it was loaded.
    shift: u64,
    /// By address in memory. Those that are lifted stay, since a thread may have hit one just before.
    known: FxHashMap<u64, Breakpoint>,
    /// The entries that have been hit, and so lifted.
    entered: Vec<u64>,
    /// The line that was reached last.
    current_line: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Breakpoint {
    /// Of a function outside test code.
    Entry,
    /// Of the function with this index. Its lines get their breakpoints when it is first called.
    TestEntry(usize),
    Line {
        site: u32,
        visits: u32,
        leads_to_code: bool,
    },
    Failure,
    /// The program's `main`, by when it has made its profiles.
    Start,
}

impl Breakpoints {
    /// Sets all but the entries of other code than tests in `thread`, which has just become the program `image`.
    pub fn set(thread: Thread, image: Rc<Image>, shift: u64) -> Self {
        let mut breakpoints = Self {
            image: image.clone(),
            shift,
            known: FxHashMap::default(),
            entered: Vec::new(),
            current_line: None,
        };
        for (index, function) in image.functions.iter().enumerate() {
            if function.test_lines.is_some() {
                breakpoints.add(thread, function.address, Breakpoint::TestEntry(index));
            }
        }
        for &address in &image.failures {
            breakpoints.add(thread, address, Breakpoint::Failure);
        }
        if let Some(address) = image.main {
            breakpoints.add(thread, address, Breakpoint::Start);
        }
        breakpoints
    }

    pub fn set_entries(&mut self, thread: Thread) {
        for function in &self.image.clone().functions {
            if function.test_lines.is_none() {
                self.add(thread, function.address, Breakpoint::Entry);
            }
        }
    }

    /// Sets again the entries that have been hit.
    pub fn renew_entries(&mut self, thread: Thread) {
        for address in self.entered.drain(..) {
            thread.patch(address, BREAKPOINT);
        }
    }

    /// `address` is as the image has it.
    pub fn add(&mut self, thread: Thread, address: u64, breakpoint: Breakpoint) {
        // An optimiser gives functions with the same code one address.
        self.known.entry(address + self.shift).or_insert_with(|| {
            thread.patch(address + self.shift, BREAKPOINT);
            breakpoint
        });
    }

    /// Makes the entry at `address` in memory a line from now on.
    pub fn treat_as_line(&mut self, address: u64, site: u32) -> Breakpoint {
        let line = Breakpoint::Line {
            site,
            visits: 0,
            leads_to_code: true,
        };
        self.known.insert(address, line);
        line
    }

    /// Undoes the breakpoint that `thread` has just hit at `address`. None if that is not one of ours.
    pub fn lift(&self, thread: Thread, address: u64) -> Option<Breakpoint> {
        let breakpoint = *self.known.get(&address)?;
        thread.patch(address, self.image.byte_at(address - self.shift));
        thread.jump(address);
        Some(breakpoint)
    }

    /// Takes note of a hit, and returns whether the breakpoint is to be set again at once.
    pub fn count_hit(&mut self, address: u64, can_afford_loops: bool) -> bool {
        match self.known.get_mut(&address) {
            Some(Breakpoint::Line {
                visits,
                leads_to_code,
                ..
            }) => {
                *visits += 1;
                self.current_line = Some(address);
                *visits < OFTEN || *leads_to_code && can_afford_loops
            }
            Some(Breakpoint::Failure) => can_afford_loops,
            Some(Breakpoint::Entry) => {
                self.entered.push(address);
                false
            }
            Some(Breakpoint::TestEntry(_) | Breakpoint::Start) | None => false,
        }
    }

    /// Notes that code outside the tests has run since the last line, or that a program was started.
    pub fn credit_current_line(&mut self) {
        let current = self.current_line.and_then(|line| self.known.get_mut(&line));
        if let Some(Breakpoint::Line { leads_to_code, .. }) = current {
            *leads_to_code = true;
        }
    }
}

//! The tracer's loop: waits for a thread to stop, records why, and lets it go on.

mod breakpoints;
mod counters;
mod image;
mod ptrace;
mod system_calls;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use super::{Cores, RecordedEvent, RecordedStop, Recording, TracePlan};
use crate::coverage::{CounterChanges, FunctionSymbol};
use crate::spectrum::Trace;
use breakpoints::{Breakpoint, Breakpoints};
use counters::Counters;
use image::Image;
use ptrace::{BREAKPOINT, Halt, Resume, Thread};

/// Of one path, argument, read or write.
const MOST_TEXT_BYTES: usize = 2048;

/// Each of these takes about as long as a stop, and is charged as one.
const COMPARED_BYTES_A_STOP: usize = 400_000;
const CHANGED_FUNCTIONS_A_STOP: usize = 100;
const BREAKPOINTS_A_STOP: usize = 20;

const MOST_ARGUMENTS: usize = 100;
const MOST_STAND_INS: usize = 3;

/// Runs `command` to its end. None if the system does not let it be traced, and then it has not run.
pub fn follow(
    command: Command,
    plan: &TracePlan,
    profiles: &Path,
) -> Option<(ExitStatus, Recording)> {
    if plan.cores == Cores::One {
        let mut cores = CpuSet::new();
        cores.set(sched_getcpu());
        _ = sched_setaffinity(None, &cores);
    }
    let root = ptrace::spawn(command).ok()?;
    let mut since = Instant::now();
    let mut tracer = Tracer::new(plan, profiles);
    let (mut thread, mut halt) = (root, Halt::Exec);
    loop {
        let ending = tracer.handle(thread, halt);
        tracer.recording.delay += since.elapsed();
        if let Some(status) = ending.filter(|_| thread == root) {
            return Some((status, tracer.recording));
        }
        (thread, halt) = ptrace::wait()?;
        since = Instant::now();
    }
}

struct Tracer<'a> {
    profiles: &'a Path,
    known: FxHashMap<&'a str, &'a FunctionSymbol>,
    /// The hashes of the names of test code.
    test_code: FxHashSet<u64>,
    images: FxHashMap<PathBuf, Option<Rc<Image>>>,
    threads: FxHashMap<Thread, ThreadState>,
    /// Those that run a program of the workspace, by their first thread.
    processes: FxHashMap<Thread, TracedProcess>,
    processes_started: u32,
    retired: Vec<Counters>,
    stops_left: Allowances,
    recording: Recording,
}

/// Kept apart, so that a flood of one kind of stop leaves room for the others.
struct Allowances {
    lines: i64,
    entries: i64,
    system_calls: i64,
}

#[derive(Clone, Copy)]
struct ThreadState {
    /// The process whose breakpoints are in its memory.
    process: Thread,
    /// In a copy that `fork` made. Its breakpoints are only lifted, and nothing is recorded.
    is_in_copy: bool,
    /// The breakpoint to set again, once it has run the instruction there.
    steps_over: Option<u64>,
}

struct TracedProcess {
    number: u32,
    breakpoints: Breakpoints,
    /// Looked for at the first breakpoint, by which time the process has made its profiles.
    counters: Option<Vec<Counters>>,
    has_ended: bool,
}

impl<'a> Tracer<'a> {
    fn new(plan: &'a TracePlan, profiles: &'a Path) -> Self {
        let functions = || plan.functions.iter();
        let test_code = functions().filter(|function| function.test_lines.is_some());
        let stops = i64::from(plan.stops);
        Self {
            profiles,
            known: FxHashMap::from_iter(functions().map(|function| (&*function.name, function))),
            test_code: test_code.map(|function| function.name_hash).collect(),
            images: FxHashMap::default(),
            threads: FxHashMap::default(),
            processes: FxHashMap::default(),
            processes_started: 0,
            retired: Vec::new(),
            stops_left: Allowances {
                lines: stops * 2 / 5,
                entries: stops / 5,
                system_calls: stops * 2 / 5,
            },
            recording: Recording::default(),
        }
    }

    /// Lets the thread go on, unless it has ended.
    fn handle(&mut self, thread: Thread, halt: Halt) -> Option<ExitStatus> {
        let is_new = !self.threads.contains_key(&thread);
        let mut state = (self.threads.get(&thread).copied()).unwrap_or_else(|| self.adopt(thread));
        if let Some(address) = state.steps_over.take() {
            thread.patch(address, BREAKPOINT);
        }
        let mut signal = 0;
        match halt {
            Halt::Ended(status) => {
                self.threads.remove(&thread);
                let code = status.code().or(status.signal().map(|signal| -signal));
                self.end_process(thread, code.unwrap_or_default());
                return Some(status);
            }
            Halt::Exec => {
                (state.process, state.is_in_copy) = (thread, false);
                self.end_process(thread, 0);
                self.start_process(thread);
            }
            Halt::Stepped => {}
            Halt::Breakpoint => {
                if self.at_breakpoint(thread, &mut state).is_none() {
                    signal = libc::SIGTRAP;
                }
            }
            Halt::SystemCall => {
                self.stops_left.system_calls -= 1;
                if let Some(event) = system_calls::event(thread) {
                    self.stops_left.system_calls -= self.record(state.process, event);
                }
            }
            Halt::Spawn => {
                if let Some(process) = self.processes.get_mut(&state.process) {
                    process.breakpoints.credit_current_line();
                }
            }
            // That is how a new thread announces itself.
            Halt::Signal(libc::SIGSTOP) if is_new => {}
            Halt::Signal(other) => signal = other,
        }
        self.threads.insert(thread, state);
        thread.resume(self.how_to_resume(state), signal);
        None
    }

    fn how_to_resume(&self, state: ThreadState) -> Resume {
        let process = self.processes.get(&state.process);
        let is_running = process.is_some_and(|process| process.counters.is_some());
        match state.steps_over {
            Some(_) => Resume::OneInstruction,
            None if is_running && !state.is_in_copy && self.stops_left.system_calls > 0 => {
                Resume::UntilSystemCall
            }
            None => Resume::Freely,
        }
    }

    /// A new thread can stop before the one that made it does, so `/proc` has to say whose it is.
    fn adopt(&self, thread: Thread) -> ThreadState {
        let status = std::fs::read_to_string(format!("/proc/{}/status", thread.0));
        let field = |name| {
            let mut lines = status.as_deref().ok()?.lines();
            let value = lines.find_map(|line| line.strip_prefix(name))?;
            value.trim().parse().ok().map(Thread)
        };
        let leader = field("Tgid:").unwrap_or(thread);
        let is_process = leader == thread;
        let maker = if is_process {
            field("PPid:")
        } else {
            Some(leader)
        };
        let maker = maker.and_then(|maker| self.threads.get(&maker));
        ThreadState {
            process: maker.map_or(thread, |maker| maker.process),
            is_in_copy: is_process || maker.is_some_and(|maker| maker.is_in_copy),
            steps_over: None,
        }
    }

    fn start_process(&mut self, thread: Thread) -> Option<()> {
        self.processes.remove(&thread);
        let about = |name: &str| PathBuf::from(format!("/proc/{}/{name}", thread.0));
        let path = std::fs::read_link(about("exe")).ok()?;
        let known = &self.known;
        let image = (self.images.entry(path))
            .or_insert_with_key(|path| Image::open(path, known).map(Rc::new))
            .clone()?;
        let auxiliary = std::fs::read(about("auxv")).ok()?;
        let mut pairs = auxiliary.as_chunks::<8>().0.as_chunks::<2>().0.iter();
        let entry = pairs.find(|pair| u64::from_le_bytes(pair[0]) == libc::AT_ENTRY)?[1];
        let shift = u64::from_le_bytes(entry).checked_sub(image.entry)?;

        let setting = (image.functions.len() / BREAKPOINTS_A_STOP) as i64;
        let mut breakpoints = Breakpoints::set(thread, image, shift);
        if self.stops_left.entries > setting {
            self.stops_left.entries -= setting;
            breakpoints.set_entries(thread);
        }
        let process = TracedProcess {
            number: self.processes_started,
            breakpoints,
            counters: None,
            has_ended: false,
        };
        self.processes.insert(thread, process);
        self.processes_started += 1;

        let line = std::fs::read(about("cmdline")).unwrap_or_default();
        let words = line
            .strip_suffix(&[0])
            .unwrap_or(&line)
            .split(|&byte| byte == 0);
        let text =
            |word: &[u8]| String::from_utf8_lossy(&word[..word.len().min(MOST_TEXT_BYTES)]).into();
        let arguments = words.skip(1).take(MOST_ARGUMENTS).map(text).collect();
        self.record(thread, RecordedEvent::Started(arguments));
        Some(())
    }

    /// The process stays known, since copies of it may still meet its breakpoints.
    fn end_process(&mut self, thread: Thread, code: i32) -> Option<()> {
        let process = (self.processes.get_mut(&thread)).filter(|process| !process.has_ended)?;
        (process.counters)
            .get_or_insert_with(|| Counters::of_process(self.profiles, thread.0, &self.test_code));
        self.record(thread, RecordedEvent::Ended(code));
        let process = self.processes.get_mut(&thread)?;
        process.has_ended = true;
        for counters in process.counters.take()? {
            counters.retire(&mut self.retired);
        }
        if self.threads.values().all(|other| other.process != thread) {
            self.processes.remove(&thread);
        }
        Some(())
    }

    /// None if the trap is not at a breakpoint of ours.
    fn at_breakpoint(&mut self, thread: Thread, state: &mut ThreadState) -> Option<()> {
        let process = self.processes.get_mut(&state.process)?;
        let address = thread.registers().rip.wrapping_sub(1);
        let mut breakpoint = process.breakpoints.lift(thread, address)?;
        if state.is_in_copy || process.has_ended {
            return Some(());
        }
        (process.counters).get_or_insert_with(|| {
            Counters::of_process(self.profiles, state.process.0, &self.test_code)
        });
        // A test that a macro wrote has no lines. The first functions that it calls stand in for them.
        let sites = &mut self.recording.sites;
        if matches!(breakpoint, Breakpoint::Entry)
            && process.number == Trace::TEST_PROCESS
            && sites.len() < MOST_STAND_INS
            && sites.iter().all(|(file, _)| file.is_empty())
        {
            breakpoint = (process.breakpoints).treat_as_line(address, sites.len() as u32);
            sites.push(Default::default());
        }
        match breakpoint {
            Breakpoint::Entry if self.stops_left.entries <= 0 => {}
            Breakpoint::Entry => {
                self.stops_left.entries -= self.record(state.process, RecordedEvent::Entered) + 1;
            }
            Breakpoint::Start => {}
            Breakpoint::TestEntry(index) => self.set_lines(thread, state.process, index)?,
            Breakpoint::Line { site, .. } => {
                // Setting the breakpoint again takes a second stop.
                self.stops_left.lines -=
                    self.record(state.process, RecordedEvent::Reached(site)) + 2;
            }
            Breakpoint::Failure => {
                self.stops_left.lines -= self.record(state.process, RecordedEvent::Panicked) + 2;
            }
        }
        let breakpoints = &mut self.processes.get_mut(&state.process)?.breakpoints;
        if matches!(breakpoint, Breakpoint::Line { .. }) && self.stops_left.entries > 0 {
            breakpoints.renew_entries(thread);
        }
        let is_kept = breakpoints.count_hit(address, self.stops_left.lines > 0);
        state.steps_over = is_kept.then_some(address);
        Some(())
    }

    fn set_lines(&mut self, thread: Thread, process: Thread, function: usize) -> Option<()> {
        let breakpoints = &mut self.processes.get_mut(&process)?.breakpoints;
        let image = breakpoints.image.clone();
        for start in image.line_starts(&image.functions[function]) {
            let line = Breakpoint::Line {
                site: self.recording.sites.len() as u32,
                visits: 0,
                leads_to_code: false,
            };
            breakpoints.add(thread, start.address, line);
            (self.recording.sites).push((start.file.to_owned(), start.line));
        }
        Some(())
    }

    /// Returns what that cost, in stops.
    fn record(&mut self, process: Thread, event: RecordedEvent) -> i64 {
        let Some(process) = self.processes.get_mut(&process) else {
            return 0;
        };
        let (mut changes, mut compared) = (CounterChanges::default(), 0);
        for counters in process.counters.iter_mut().flatten() {
            counters.take_changes(&mut changes);
            compared += counters.bytes();
        }
        if changes.functions() > 0 {
            process.breakpoints.credit_current_line();
        }
        let cost =
            compared / COMPARED_BYTES_A_STOP + changes.functions() / CHANGED_FUNCTIONS_A_STOP;
        let stop = RecordedStop {
            process: process.number,
            changes,
            event,
        };
        add_stop(&mut self.recording.stops, stop);
        cost as i64
    }
}

/// Standard error is written a few bytes at a time. Pieces with nothing between them become one text.
fn add_stop(stops: &mut Vec<RecordedStop>, stop: RecordedStop) {
    use RecordedEvent::{Complained, Printed};
    let last = (stops.last_mut())
        .filter(|last| last.process == stop.process && stop.changes.functions() == 0);
    match (last.map(|last| &mut last.event), &stop.event) {
        (Some(Printed(text)), Printed(more)) | (Some(Complained(text)), Complained(more)) => {
            if text.len() < MOST_TEXT_BYTES {
                text.push_str(more);
            }
        }
        _ => stops.push(stop),
    }
}

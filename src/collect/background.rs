//! Work that overlaps the authoritative run: the source snapshot, and the instrumented build.

use std::collections::BTreeSet;
use std::sync::{Mutex, Once, OnceLock};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Options;
use crate::cargo::{self, Build, BuildMessages, Workspace};
use crate::memory::Memory;
use crate::process::Stop;
use crate::source::Snapshot;

/// The state that the background threads share with the main one.
pub(super) struct SharedState<'a> {
    workspace: &'a Workspace,
    options: &'a Options,
    stop: &'a Stop,
    cache: Mutex<&'a mut Memory>,
    snapshot: Once,
    /// Set once the user's build has succeeded.
    pub user_build: OnceLock<BuildMessages>,
}

pub(super) struct BackgroundTasks<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    state: &'env SharedState<'env>,
    build_thread: Mutex<Option<ScopedJoinHandle<'scope, TimedBuild>>>,
}

pub(super) struct TimedBuild {
    pub result: Result<Build>,
    pub duration: Duration,
}

impl<'a> SharedState<'a> {
    pub fn new(
        workspace: &'a Workspace,
        options: &'a Options,
        cache: &'a mut Memory,
        stop: &'a Stop,
    ) -> Self {
        Self {
            workspace,
            options,
            stop,
            cache: Mutex::new(cache),
            snapshot: Once::new(),
            user_build: OnceLock::new(),
        }
    }

    /// Calls `action` with the cache, after it has received this run's snapshot.
    pub fn with_cache<T>(&self, action: impl FnOnce(&mut Memory) -> T) -> T {
        let mut cache = self.cache.lock().unwrap();
        self.snapshot.call_once(|| {
            // Other selections compile other sources, whose text is kept for them.
            let mut sources: BTreeSet<_> = cache.list_source_paths().cloned().collect();
            if let Some(messages) = self.user_build.get() {
                sources.extend(cargo::list_compiled_sources(self.workspace, messages));
            }
            let snapshot = Snapshot::capture(self.workspace, &sources);
            cache.begin(snapshot, &self.options.selection.code_flags);
        });
        action(&mut cache)
    }

    pub fn build_instrumented(&self, is_background: bool) -> TimedBuild {
        let start_time = Instant::now();
        let user_build = self.user_build.get_or_init(BuildMessages::default);
        let selection = &self.options.selection;
        TimedBuild {
            result: cargo::build_instrumented(
                self.workspace,
                selection,
                user_build,
                is_background,
                self.stop,
            ),
            duration: start_time.elapsed(),
        }
    }
}

impl<'scope, 'env> BackgroundTasks<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, state: &'env SharedState<'env>) -> Self {
        Self {
            scope,
            state,
            build_thread: Mutex::new(None),
        }
    }

    /// Takes the messages of the user's build, which has just succeeded.
    pub fn start_snapshot(&self, user_build: &BuildMessages) {
        let state = self.state;
        state.user_build.get_or_init(|| user_build.clone());
        self.scope.spawn(|| state.with_cache(|_| {}));
    }

    pub fn with_cache<T>(&self, action: impl FnOnce(&mut Memory) -> T) -> T {
        self.state.with_cache(action)
    }

    /// Does nothing after the first call.
    pub fn start_instrumented_build(&self) {
        let state = self.state;
        let mut thread = self.build_thread.lock().unwrap();
        thread.get_or_insert_with(|| self.scope.spawn(|| state.build_instrumented(true)));
    }

    /// Waits for the instrumented build. Returns `None` if it was not started.
    pub fn join_instrumented_build(&self) -> Option<TimedBuild> {
        let thread = self.build_thread.lock().unwrap().take()?;
        Some(
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    }
}

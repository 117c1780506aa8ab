//! Running tests side by side.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

/// Hands out `jobs` in order, and returns the results in that order. `work` also gets its
/// worker's number. After an error no more jobs start.
pub fn in_parallel<Job: Send, Done: Send>(
    workers: usize,
    jobs: impl Iterator<Item = Job> + Send,
    work: impl Fn(usize, Job) -> Result<Done> + Sync,
) -> Result<Vec<Done>> {
    let jobs = Mutex::new(jobs.enumerate());
    let has_failed = AtomicBool::new(false);
    let next = || {
        jobs.lock()
            .unwrap()
            .next()
            .filter(|_| !has_failed.load(Ordering::Relaxed))
    };
    let work_through = |worker| -> Result<Vec<_>> {
        let results = std::iter::from_fn(next).map(|(index, job)| Ok((index, work(worker, job)?)));
        results
            .collect::<Result<_>>()
            .inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
    };
    // Not rayon's threads: these mostly wait, and their number is the user's to choose.
    let mut results = std::thread::scope(|scope| -> Result<Vec<_>> {
        let threads: Vec<_> = (0..workers)
            .map(|worker| scope.spawn(move || work_through(worker)))
            .collect();
        let shares = threads.into_iter().map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        Ok(shares
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    })?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, done)| done).collect())
}

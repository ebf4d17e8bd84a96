//! The one driver: chunks, threads, cancellation and progress.
//!
//! Threads are scoped to a call, so no pool outlives it and `fork` is safe.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::shard::{Shard, stage};
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(40);
/// A thread must have this much work, in nanoseconds, to repay its start.
const THREAD_WORK: f64 = 400_000.0;
const CHUNK_WORK: f64 = 200_000.0;
const LONGEST_CHUNK: usize = 1024;

/// Hears the share of the work done, on the calling thread, and returns false to cancel.
pub type Monitor<'a> = &'a dyn Fn(f64) -> bool;

/// A monitor, and when it last heard.
type Watch<'a> = (Monitor<'a>, &'a Cell<Instant>);

/// How a run uses the machine. Nothing here changes a bit of the result.
#[derive(Clone, Copy, Default)]
pub struct Control<'a> {
    /// The most threads to use; by default, all available cores.
    pub workers: Option<usize>,
    /// The most resamples that a thread holds at once.
    pub batch: Option<usize>,
    /// Called about every 40 ms.
    pub monitor: Option<Monitor<'a>>,
    /// This process's place, if the run is spread over several.
    pub shard: Option<&'a Shard>,
}

impl Control<'_> {
    pub(crate) fn start<R>(&self, job: impl FnOnce(&Runner) -> R) -> R {
        let shared = Shared::default();
        let clock = Cell::new(Instant::now());
        job(&Runner {
            workers: self.workers,
            batch: self.batch,
            monitor: self.monitor.map(|monitor| (monitor, &clock)),
            shared: &shared,
            shard: self.shard,
            outermost: true,
        })
    }
}

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    done: AtomicU64,
    expected: AtomicU64,
}

/// What a job knows of its own cost. It shapes the schedule, never the result.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    /// Rough nanoseconds per item.
    pub nanos: f64,
    /// Items per chunk that repay a chunk's set-up.
    pub least: usize,
}

impl Cost {
    pub fn each(nanos: f64) -> Self {
        Self { nanos, least: 1 }
    }
}

/// One thread's handle on a run. Work that it hands out gets a single-threaded one.
#[derive(Clone, Copy)]
pub(crate) struct Runner<'a> {
    workers: Option<usize>,
    batch: Option<usize>,
    monitor: Option<Watch<'a>>,
    shared: &'a Shared,
    shard: Option<&'a Shard>,
    outermost: bool,
}

impl Runner<'_> {
    /// Announces items to come, for the monitor's sake.
    pub fn expect(&self, items: u64) {
        if self.outermost {
            self.shared.expected.fetch_add(items, Relaxed);
        }
    }

    /// The same runner, for work that the progress does not count.
    pub fn quietly(&self) -> Self {
        Self { outermost: false, ..*self }
    }

    /// The same runner, with chunks of at most `items`.
    pub fn at_most(&self, items: usize) -> Self {
        Self { batch: Some(self.batch.map_or(items, |batch| batch.min(items))), ..*self }
    }

    /// Fails once the run is cancelled. Long loops call this every few milliseconds.
    pub fn check(&self) -> Result<()> {
        if let Some((monitor, last)) = self.monitor
            && last.get().elapsed() >= POLL
            && !self.shared.cancelled.load(Relaxed)
        {
            let (done, expected) = (&self.shared.done, &self.shared.expected);
            let share = done.load(Relaxed) as f64 / expected.load(Relaxed).max(1) as f64;
            self.shared.cancelled.store(!monitor(share.min(1.0)), Relaxed);
            last.set(Instant::now());
        }
        if self.shared.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn threads_for(&self, items: usize, cost: Cost) -> usize {
        let repaid = ((items as f64 * cost.nanos / THREAD_WORK) as usize).min(items);
        if repaid < 2 { 1 } else { self.most_threads().min(repaid) }
    }

    /// The threads that work can have, unless it is to be spread over processes.
    pub fn threads_here(&self) -> usize {
        if self.shard.is_some() { 1 } else { self.most_threads() }
    }

    fn most_threads(&self) -> usize {
        if self.workers == Some(1) {
            return 1;
        }
        let cores = thread::available_parallelism().map_or(1, usize::from);
        // Far more threads than cores would only multiply the scratch memory.
        self.workers.unwrap_or(cores).clamp(1, 4 * cores)
    }

    /// Cuts `outputs`, each of which has equally many slots for every one of `items`, into chunks,
    /// and calls `work(scratch, items, slots, runner)` on each. Of several failures, the earliest
    /// item's is returned.
    pub fn fill_each<T: Send, S>(
        &self,
        outputs: Vec<&mut [T]>,
        items: usize,
        cost: Cost,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, Range<usize>, &mut [&mut [T]], &Runner) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = self.threads_for(items, cost);
        let wanted = ((CHUNK_WORK / cost.nanos) as usize).min(LONGEST_CHUNK).max(cost.least);
        // A whole number of equal chunks per thread lets the threads finish together.
        let chunks = items.div_ceil(wanted).max(1).next_multiple_of(threads);
        let chunk = items.div_ceil(chunks).min(self.batch.unwrap_or(usize::MAX)).max(1);

        let queue = Mutex::new((0..items, outputs));
        let failure = Mutex::new(None);
        let Self { batch, shared, outermost, .. } = *self;
        let drain = |monitor: Option<Watch>| {
            let runner =
                Runner { workers: Some(1), batch, monitor, shared, shard: None, outermost: false };
            let (mut scratch, mut slots) = (scratch(), Vec::new());
            while failure.lock().unwrap().is_none() {
                let part = take(&mut queue.lock().unwrap(), chunk, &mut slots);
                if part.is_empty() {
                    break;
                }
                let outcome = runner
                    .check()
                    .and_then(|()| work(&mut scratch, part.clone(), &mut slots, &runner));
                if let Err(error) = outcome {
                    let mut failure = failure.lock().unwrap();
                    if failure.as_ref().is_none_or(|(earliest, _)| part.start < *earliest) {
                        *failure = Some((part.start, error));
                    }
                } else if outermost {
                    shared.done.fetch_add(part.len() as u64, Relaxed);
                }
            }
        };
        if threads == 1 {
            drain(self.monitor);
        } else {
            self.share(threads, &drain);
        }
        failure.into_inner().unwrap().map_or_else(|| self.check(), |(_, error)| Err(error))
    }

    /// A costly stage, which may be spread over processes: see [`stage`].
    pub fn stage(
        &self,
        items: usize,
        outputs: Vec<&mut [f64]>,
        work: impl FnOnce(Range<usize>, Vec<&mut [f64]>) -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        stage(self.shard, items, outputs, work)
    }

    /// As [`Self::fill_each`], as a stage.
    pub fn fill_stage<S>(
        &self,
        outputs: Vec<&mut [f64]>,
        items: usize,
        cost: Cost,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, Range<usize>, &mut [&mut [f64]], &Runner) -> Result<()> + Sync,
    ) -> Result<()> {
        let run = |own: Range<usize>, outputs: Vec<&mut [f64]>| {
            self.fill_each(outputs, own.len(), cost, scratch, |scratch, part, slots, runner| {
                work(scratch, own.start + part.start..own.start + part.end, slots, runner)
            })?;
            Ok(Vec::new())
        };
        self.stage(items, outputs, run).map(drop)
    }

    /// Whether this process computes one part, so that nothing is to be read from the stages.
    pub fn is_part(&self) -> bool {
        matches!(self.shard, Some(Shard::Part { .. }))
    }

    /// Fills `out` by calling `work(scratch, first item, slots, runner)` on chunks.
    pub fn fill<T: Send, S>(
        &self,
        out: &mut [T],
        cost: Cost,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, usize, &mut [T], &Runner) -> Result<()> + Sync,
    ) -> Result<()> {
        let items = out.len();
        self.fill_each(vec![out], items, cost, scratch, |scratch, part, slots, runner| {
            work(scratch, part.start, slots[0], runner)
        })
    }

    /// Runs `drain` here and on `threads - 1` others, and keeps the monitor fed until all end.
    fn share(&self, threads: usize, drain: &(dyn Fn(Option<Watch>) + Sync)) {
        let caller = thread::current();
        let finished = AtomicUsize::new(0);
        thread::scope(|scope| {
            let help = || {
                drain(None);
                finished.fetch_add(1, Relaxed);
                caller.unpark();
            };
            // If the system refuses a thread, the others do its share.
            let helpers: Vec<_> = (1..threads)
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, help).ok())
                .collect();
            drain(self.monitor);
            while finished.load(Relaxed) < helpers.len()
                && !helpers.iter().all(|helper| helper.is_finished())
            {
                thread::park_timeout(POLL);
                let _ = self.check();
            }
        });
    }

    /// Computes `items` values, one at a time.
    pub fn map<T: Send + Default, S>(
        &self,
        items: usize,
        nanos: f64,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, usize, &Runner) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut out: Vec<T> = std::iter::repeat_with(T::default).take(items).collect();
        self.fill(&mut out, Cost::each(nanos), scratch, |scratch, first, slots, runner| {
            for (item, slot) in (first..).zip(slots) {
                *slot = work(scratch, item, runner)?;
            }
            Ok(())
        })?;
        Ok(out)
    }
}

/// Moves the slots of the next `chunk` items from the queue to `slots`.
fn take<'a, T>(
    (left, outputs): &mut (Range<usize>, Vec<&'a mut [T]>),
    chunk: usize,
    slots: &mut Vec<&'a mut [T]>,
) -> Range<usize> {
    let part = left.start..left.end.min(left.start + chunk);
    slots.clear();
    for output in outputs.iter_mut().filter(|_| !part.is_empty()) {
        let length = output.len() / left.len() * part.len();
        slots.push(output.split_off_mut(..length).expect("a part of its length"));
    }
    left.start = part.end;
    part
}

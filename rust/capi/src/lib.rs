//! The C interface. Buffers belong to the caller, failures are codes, and no panic leaves it.
//!
//! Each function first turns its pointers into slices, on the word of its caller. The rest is safe.

mod arguments;
mod types;

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arguments::{Input, invalid, optional, output};
use reshuffle::binding::in_keywords;
use reshuffle::{
    Bootstrapped, Design, Error, Exchange, Interval, Resampler, Result, Scheme, Tested, Verdict,
};
pub use types::*;

type Room<'a, T> = Option<&'a mut [MaybeUninit<T>]>;

/// # Safety
/// `error` is NULL, or valid for a write.
unsafe fn guarded(error: *mut RsError, job: impl FnOnce() -> Result<()>) -> RsStatus {
    let (status, text) = match catch_unwind(AssertUnwindSafe(job)) {
        Ok(Ok(())) => (RsStatus::Ok, String::new()),
        Ok(Err(error)) => {
            let status = match error {
                Error::Undefined(_) => RsStatus::Undefined,
                Error::Memory(_) => RsStatus::Memory,
                _ => RsStatus::Invalid,
            };
            (status, in_keywords(&error.to_string()))
        }
        Err(_) => (RsStatus::Internal, "a fault in reshuffle; see standard error".into()),
    };
    if !error.is_null() {
        let mut message = [0; 512];
        let ends = text.char_indices().map(|(start, letter)| start + letter.len_utf8());
        let length = ends.take_while(|&end| end < message.len()).last().unwrap_or(0);
        message
            .iter_mut()
            .zip(&text.as_bytes()[..length])
            .for_each(|(slot, &byte)| *slot = byte as c_char);
        unsafe { error.write(RsError { message }) };
    }
    status
}

fn write_all<T>(room: &mut [MaybeUninit<T>], items: impl Iterator<Item = T>) {
    for (slot, item) in room.iter_mut().zip(items) {
        slot.write(item);
    }
}

/// Writes `length` values for each outcome, NaN where it has none.
fn write_series<'a>(
    room: Room<f64>,
    length: usize,
    series: impl Iterator<Item = Option<&'a Vec<f64>>>,
) {
    let padded = |values: Option<&'a Vec<f64>>| {
        values.into_iter().flatten().copied().chain(std::iter::repeat(f64::NAN)).take(length)
    };
    write_all(room.unwrap_or_default(), series.flat_map(padded));
}

fn needed<T>(room: Room<'_, T>) -> Result<&mut [MaybeUninit<T>]> {
    room.map_or_else(|| invalid("the buffer for the results is NULL"), Ok)
}

fn interval_of(result: &Option<Bootstrapped>) -> RsInterval {
    let get = |field: fn(&Interval) -> f64| {
        result.as_ref().map_or(f64::NAN, |result| field(&result.interval))
    };
    RsInterval {
        estimate: get(|it| it.estimate),
        bias: get(|it| it.bias),
        standard_error: get(|it| it.standard_error),
        low: get(|it| it.limits[0]),
        high: get(|it| it.limits[1]),
        n_failed: get(|it| it.failed as f64),
    }
}

fn verdict_of(result: &Option<Tested>) -> RsVerdict {
    let get = |field: fn(&Verdict) -> f64| {
        result.as_ref().map_or(f64::NAN, |result| field(&result.verdict))
    };
    RsVerdict {
        statistic: result.as_ref().map_or(f64::NAN, |result| result.statistic),
        pvalue: get(|it| it.pvalue),
        pvalue_greater: get(|it| it.greater),
        pvalue_less: get(|it| it.less),
        adjusted_pvalue: get(|it| it.adjusted),
        n_resamples: get(|it| it.resamples),
        n_failed: get(|it| it.failed),
        exact: result.as_ref().is_some_and(|result| result.exact).into(),
    }
}

/// Bootstraps a statistic.
///
/// # Safety
/// `intervals` has room for each outcome. `replicates` is NULL, or has room for `n_resamples` of
/// each outcome. `options` and `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rs_bootstrap(
    data: *const RsData,
    statistic: *const RsStatistic,
    options: *const RsOptions,
    intervals: *mut RsInterval,
    replicates: *mut f64,
    error: *mut RsError,
) -> RsStatus {
    let job = || {
        // SAFETY: the caller vouches for each pointer and its length.
        let (input, options) = unsafe { (Input::read(data, statistic)?, RsOptions::read(options)) };
        let (bootstrap, control) =
            (unsafe { options.bootstrap(!replicates.is_null()) }?, options.control());
        let intervals = needed(unsafe { output(intervals, input.outcomes(), 1) }?)?;
        let replicates = unsafe { output(replicates, input.outcomes(), bootstrap.resamples) }?;

        let results = input.run(
            |dataset, subject| Ok(bootstrap.analyse(dataset, subject, &control)?.outcomes),
            |rows, callback| bootstrap.run_custom(rows, callback, &control),
        )?;
        write_all(intervals, results.iter().map(interval_of));
        write_series(
            replicates,
            bootstrap.resamples,
            results.iter().map(|result| Some(&result.as_ref()?.replicates)),
        );
        Ok(())
    };
    unsafe { guarded(error, job) }
}

/// Runs a permutation test.
///
/// # Safety
/// `verdicts` has room for each outcome. `null_distribution` is NULL, or has room for
/// `n_resamples` of each outcome; it needs a negative `exact`. `options` and `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rs_permutation_test(
    data: *const RsData,
    statistic: *const RsStatistic,
    options: *const RsOptions,
    verdicts: *mut RsVerdict,
    null_distribution: *mut f64,
    error: *mut RsError,
) -> RsStatus {
    let job = || {
        // SAFETY: the caller vouches for each pointer and its length.
        let (input, options) = unsafe { (Input::read(data, statistic)?, RsOptions::read(options)) };
        let (test, control) =
            (unsafe { options.test(!null_distribution.is_null()) }?, options.control());
        let verdicts = needed(unsafe { output(verdicts, input.outcomes(), 1) }?)?;
        let nulls =
            unsafe { output(null_distribution, input.outcomes(), test.resamples as usize) }?;

        let results = input.run(
            |dataset, subject| Ok(test.analyse(dataset, subject, &control)?.outcomes),
            |rows, callback| test.run_custom(rows, callback, &control),
        )?;
        write_all(verdicts, results.iter().map(verdict_of));
        write_series(
            nulls,
            test.resamples as usize,
            results.iter().map(|result| Some(&result.as_ref()?.null.as_ref()?.values)),
        );
        Ok(())
    };
    unsafe { guarded(error, job) }
}

/// # Safety
/// As for `rs_bootstrap_indices`.
unsafe fn indices(
    n: usize,
    (start, count): (u64, usize),
    strata: *const u32,
    out: *mut u32,
    make: impl Fn(&Design) -> Result<Resampler>,
) -> Result<()> {
    let sizes = [n];
    Design::samples(&sizes).check()?;
    let (strata, out) = unsafe { (optional(strata, n), output(out, n, count)?) };
    let Some(out) = out.filter(|_| start.checked_add(count as u64).is_some()) else {
        return invalid("indices is NULL, or start is too high");
    };
    let (resampler, step) = (make(&Design { strata, ..Design::samples(&sizes) })?, 1 + 65_536 / n);
    for (place, room) in out.chunks_mut(step * n).enumerate() {
        let batch =
            resampler
                .batch(start + (place * step) as u64, room.len() / n, None, |row| row as u32)?;
        write_all(room, batch.items.into_iter());
    }
    Ok(())
}

/// Writes draws of 0 to n - 1 with replacement, one resample after another from number `start` on.
///
/// # Safety
/// `out` has room for `n * n_resamples`. `strata` is NULL or holds n labels. `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rs_bootstrap_indices(
    n: usize,
    n_resamples: usize,
    seed: u64,
    start: u64,
    strata: *const u32,
    out: *mut u32,
    error: *mut RsError,
) -> RsStatus {
    let make = |design: &Design| Resampler::bootstrap(design, Scheme::Iid, seed);
    unsafe { guarded(error, || indices(n, (start, n_resamples), strata, out, make)) }
}

/// Writes orders of 0 to n - 1, one resample after another from number `start` on.
///
/// # Safety
/// As for `rs_bootstrap_indices`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rs_permutation_indices(
    n: usize,
    n_resamples: usize,
    seed: u64,
    start: u64,
    strata: *const u32,
    out: *mut u32,
    error: *mut RsError,
) -> RsStatus {
    let make = |design: &Design| Resampler::permutation(design, Exchange::Pairings, seed, None);
    unsafe { guarded(error, || indices(n, (start, n_resamples), strata, out, make)) }
}

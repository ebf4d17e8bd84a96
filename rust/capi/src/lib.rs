//! The C interface. Buffers belong to the caller, failures are codes, and no panic leaves it.

mod arguments;
mod types;

use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arguments::{Input, entries, invalid, optional, required};
use reshuffle::{Data, Design, Error, Exchange, Resampler, Result, Samples, Scheme};
pub use types::*;

unsafe fn guarded(error: *mut RsError, job: impl FnOnce() -> Result<()>) -> RsStatus {
    let (status, text) = match catch_unwind(AssertUnwindSafe(job)) {
        Ok(Ok(())) => (RsStatus::Ok, String::new()),
        Ok(Err(Error::Undefined(message))) => (RsStatus::Undefined, message),
        Ok(Err(other)) => (RsStatus::Invalid, other.to_string()),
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

unsafe fn write_all<T>(out: *mut T, items: impl Iterator<Item = T>) {
    items.enumerate().for_each(|(place, item)| unsafe { out.add(place).write(item) });
}

/// Writes `length` values for each outcome, NaN where it has none.
unsafe fn write_series<'a>(
    out: *mut f64,
    length: usize,
    series: impl Iterator<Item = Option<&'a Vec<f64>>>,
) {
    let padded = |values: Option<&'a Vec<f64>>| {
        values.into_iter().flatten().copied().chain(std::iter::repeat(f64::NAN)).take(length)
    };
    if !out.is_null() {
        unsafe { write_all(out, series.flat_map(padded)) };
    }
}

unsafe fn arguments<'a, T>(
    data: *const RsData,
    statistic: *const RsStatistic,
    options: *const RsOptions,
    out: *mut T,
) -> Result<(Input<'a>, &'a RsStatistic, RsOptions)> {
    if out.is_null() {
        return invalid("the buffer for the results is NULL");
    }
    // SAFETY of the zeros: they are each option's default.
    unsafe {
        Ok((
            required("data", data, 1)?[0].read()?,
            &required("statistic", statistic, 1)?[0],
            options.as_ref().copied().unwrap_or(std::mem::zeroed()),
        ))
    }
}

const ONE_OUTCOME: &str = "a callback takes a single outcome";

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
    let job = || unsafe {
        let (input, statistic, options) = arguments(data, statistic, options, intervals)?;
        let (bootstrap, control) = (options.bootstrap()?, options.control());
        let results = match (input, statistic.built_in()?) {
            (Input::One(rows), Some(built_in)) => {
                vec![Some(bootstrap.run(Data::Rows(rows), built_in, &control)?)]
            }
            (Input::One(rows), None) => vec![Some(bootstrap.run_custom(
                &rows,
                |samples: Samples| statistic.call(samples),
                &control,
            )?)],
            (Input::Many(outcomes), Some(built_in)) => {
                bootstrap.run_many(&outcomes, built_in, !replicates.is_null(), &control)?
            }
            (Input::Many(_), None) => return invalid(ONE_OUTCOME),
        };
        let each = results.iter().map(|result| {
            let found = result.as_ref().map(|result| result.interval);
            let [estimate, bias, standard_error, low, high, n_failed] =
                found.map_or([f64::NAN; 6], |it| {
                    [
                        it.estimate,
                        it.bias,
                        it.standard_error,
                        it.limits[0],
                        it.limits[1],
                        it.failed as f64,
                    ]
                });
            RsInterval { estimate, bias, standard_error, low, high, n_failed }
        });
        write_all(intervals, each);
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
    let job = || unsafe {
        let (input, statistic, options) = arguments(data, statistic, options, verdicts)?;
        let (test, control) = (options.test(!null_distribution.is_null())?, options.control());
        let results = match (input, statistic.built_in()?) {
            (Input::One(rows), Some(built_in)) => {
                vec![Some(test.run(Data::Rows(rows), built_in, &control)?)]
            }
            (Input::One(rows), None) => vec![Some(test.run_custom(
                &rows,
                |samples: Samples| statistic.call(samples),
                &control,
            )?)],
            (Input::Many(outcomes), Some(built_in)) => {
                test.run_many(&outcomes, built_in, &control)?
            }
            (Input::Many(_), None) => return invalid(ONE_OUTCOME),
        };
        let each = results.iter().map(|result| {
            let (exact, found) = (
                result.as_ref().is_some_and(|it| it.exact).into(),
                result.as_ref().map(|it| (it.statistic, it.verdict)),
            );
            let [
                statistic,
                pvalue,
                pvalue_greater,
                pvalue_less,
                adjusted_pvalue,
                n_resamples,
                n_failed,
            ] = found.map_or([f64::NAN; 7], |(statistic, it)| {
                [statistic, it.pvalue, it.greater, it.less, it.adjusted, it.resamples, it.failed]
            });
            RsVerdict {
                statistic,
                pvalue,
                pvalue_greater,
                pvalue_less,
                adjusted_pvalue,
                n_resamples,
                n_failed,
                exact,
            }
        });
        write_all(verdicts, each);
        write_series(
            null_distribution,
            test.resamples as usize,
            results.iter().map(|result| Some(&result.as_ref()?.null.as_ref()?.values)),
        );
        Ok(())
    };
    unsafe { guarded(error, job) }
}

unsafe fn indices(
    n: usize,
    numbers: (u64, usize),
    strata: *const u32,
    out: *mut u32,
    make: impl Fn(&Design) -> Result<Resampler>,
) -> Result<()> {
    let (sizes, (start, count)) = ([n], numbers);
    Design::samples(&sizes).check()?;
    entries(n, count)?;
    if out.is_null() || start.checked_add(count as u64).is_none() {
        return invalid("indices is NULL, or start is too high");
    }
    let (resampler, step) = (
        make(&Design { strata: unsafe { optional(strata, n) }, ..Design::samples(&sizes) })?,
        1 + 65_536 / n,
    );
    for done in (0..count).step_by(step) {
        let batch =
            resampler.batch(start + done as u64, step.min(count - done), None, |row| row as u32)?;
        unsafe { write_all(out.add(done * n), batch.items.into_iter()) };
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

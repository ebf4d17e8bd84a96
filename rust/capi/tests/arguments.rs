//! Any arguments whose pointers are NULL or valid give a result or a message, never a panic.

use std::ffi::{CStr, c_char, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use proptest::{collection::vec, option::weighted, sample::select};
use reshuffle_c::*;

const ROOM: usize = 3 * 7 * 3;
const RESAMPLES: usize = 20;

fn one_of(texts: &'static [&'static CStr]) -> impl Strategy<Value = usize> {
    prop_oneof![8 => Just(0), 2 => select(texts).prop_map(|text| text.as_ptr() as usize)]
}

fn pointer<T>(items: &Option<Vec<T>>) -> *const T {
    items.as_ref().map_or(null(), |items| items.as_ptr())
}

unsafe extern "C" fn first_value(
    values: *mut f64,
    sizes: *const usize,
    _: usize,
    _: *mut c_void,
) -> f64 {
    unsafe { if *sizes > 0 { *values } else { f64::NAN } }
}

const NAMES: &[&CStr] = &[
    c"mean",
    c"t",
    c"var",
    c"kurtosis",
    c"median",
    c"quantile",
    c"trimmed_mean",
    c"signed_rank",
    c"mean_diff",
    c"std_ratio",
    c"iqr_diff",
    c"welch_t",
    c"rank_sum",
    c"ks",
    c"brunner_munzel",
    c"odds_ratio",
    c"chi2",
    c"f",
    c"welch_f",
    c"kruskal",
    c"brown_forsythe",
    c"pearson",
    c"spearman",
    c"kendall",
    c"slope",
    c"ratio_of_sums",
    c"ratio_of_sums_diff",
    c"",
    c"\xff",
];

fn numbers() -> impl Strategy<Value = Vec<f64>> {
    let odd = prop_oneof![any::<f64>(), Just(f64::INFINITY), Just(f64::NAN)];
    vec(prop_oneof![20 => (0..2).prop_map(f64::from), 20 => -9.0..9.0, 1 => odd], 2 * ROOM)
}

#[test]
fn any_arguments_give_a_result_or_a_message() {
    let sizes = vec(prop_oneof![30 => 1..8usize, 1 => Just(0), 1 => Just(usize::MAX)], 0..4);
    let strata = vec(prop_oneof![0..3u32, Just(u32::MAX)], ROOM);
    let clusters =
        (1..4u32).prop_map(|size| (0..ROOM as u32).map(|row| row / size).collect::<Vec<_>>());
    let design = (sizes, any::<bool>(), weighted(0.3, strata), weighted(0.3, clusters));
    let shape =
        (prop_oneof![Just(0), 0..4usize], prop::bool::weighted(0.3), prop::bool::weighted(0.3));
    let statistic = (weighted(0.9, select(NAMES)), weighted(0.1, -0.1..1.1));
    let texts = [
        one_of(&[c"less", c"greater", c"?"]),
        one_of(&[c"bca", c"studentized", c"normal", c"basic"]),
        one_of(&[c"samples", c"pairings", c"independent"]),
        one_of(&[c"absolute", c"reciprocal"]),
        one_of(&[c"mean", c"strata", c"none"]),
        one_of(&[c"maxT", c"maxT_stepdown", c"fdr"]),
    ];
    let number = prop_oneof![9 => Just(0.0), 1 => 0.0..1.0, 1 => any::<f64>()];
    let arguments = (numbers(), design, shape, statistic, (texts, number, any::<[bool; 2]>()));
    let config = ProptestConfig {
        cases: 6000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome =
        TestRunner::new(config).run(&arguments, |(numbers, design, shape, statistic, options)| {
            let ((sizes, is_even, strata, clusters), (n_outcomes, paired, has_second)) =
                (design, shape);
            let ((name, parameter), (texts, number, [tests, samples])) = (statistic, options);
            let sizes = if is_even {
                vec![sizes.first().copied().unwrap_or(2); sizes.len()]
            } else {
                sizes
            };
            let second = if has_second { numbers[ROOM..].as_ptr() } else { null() };
            let data = RsData {
                values: numbers.as_ptr(),
                second,
                sizes: sizes.as_ptr(),
                n_samples: sizes.len(),
                n_outcomes,
                paired: paired.into(),
                strata: pointer(&strata),
                clusters: pointer(&clusters),
            };
            let statistic = RsStatistic {
                name: name.map_or(null(), CStr::as_ptr),
                parameter: parameter.as_ref().map_or(null(), |value: &f64| value),
                callback: name.is_none().then_some(first_value as _),
                user: null_mut(),
            };
            let [alternative, method, permutation_type, two_sided, center, adjust] =
                texts.map(|text| text as *const c_char);
            let (mut series, mut error) = ([0.0; 3 * RESAMPLES], RsError { message: [1; 512] });
            let (status, answer) = unsafe {
                let common = RsOptions { n_resamples: RESAMPLES, alternative, ..zeroed() };
                if tests {
                    let (options, mut out) = (
                        RsOptions {
                            permutation_type,
                            two_sided,
                            center,
                            adjust,
                            null_value: number,
                            exact: -i32::from(samples),
                            ..common
                        },
                        [zeroed::<RsVerdict>(); 3],
                    );
                    (
                        rs_permutation_test(
                            &data,
                            &statistic,
                            &options,
                            out.as_mut_ptr(),
                            if samples { series.as_mut_ptr() } else { null_mut() },
                            &mut error,
                        ),
                        out[0].pvalue,
                    )
                } else {
                    let (options, mut out) = (
                        RsOptions { method, confidence_level: number, ..common },
                        [zeroed::<RsInterval>(); 3],
                    );
                    (
                        rs_bootstrap(
                            &data,
                            &statistic,
                            &options,
                            out.as_mut_ptr(),
                            series.as_mut_ptr(),
                            &mut error,
                        ),
                        out[0].estimate,
                    )
                }
            };
            prop_assert_ne!(status, RsStatus::Internal);
            prop_assert_eq!(
                status == RsStatus::Ok,
                unsafe { CStr::from_ptr(error.message.as_ptr()) }.is_empty()
            );
            if status == RsStatus::Ok && n_outcomes == 0 {
                prop_assert!(
                    if tests { answer > 0.0 && answer <= 1.0 } else { !answer.is_nan() },
                    "{}",
                    answer
                );
            }
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn null_pointers_and_impossible_sizes_are_refused() {
    let mut out = [0; 4];
    unsafe {
        assert_eq!(
            rs_bootstrap(null(), null(), null(), &mut zeroed(), null_mut(), null_mut()),
            RsStatus::Invalid
        );
        assert_eq!(
            rs_permutation_test(&zeroed(), &zeroed(), null(), null_mut(), null_mut(), null_mut()),
            RsStatus::Invalid
        );
        for (n, count, start) in
            [(0, 1, 0), (usize::MAX, 1, 0), (4, usize::MAX, 0), (4, 1, u64::MAX)]
        {
            assert_eq!(
                rs_bootstrap_indices(n, count, 1, start, null(), out.as_mut_ptr(), null_mut()),
                RsStatus::Invalid
            );
            assert_eq!(
                rs_permutation_indices(n, count, 1, start, null(), out.as_mut_ptr(), null_mut()),
                RsStatus::Invalid
            );
        }
    }
}

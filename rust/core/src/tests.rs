//! Checks that need the crate's insides. The rest are in the Python suite.

use crate::Error;
use crate::data::columns::{Matrix, Numbers};
use crate::data::dataset::{Data, Outcomes};
use crate::data::design::{Design, Rows};
use crate::inference::adjust::Adjust;
use crate::inference::interval::{Method, Request};
use crate::inference::tail_counts::{Alternative, Question};
use crate::inference::tally::Tested;
use crate::numeric::vector::under_every_level;
use crate::plan::bootstrap::Bootstrap;
use crate::plan::permutation::Permutation;
use crate::plan::thresholds::MAX_PERMUTATION_RESAMPLES;
use crate::random::bounded::{Sink, Uniform};
use crate::random::discrete::{Hypergeometric, Law, binomial};
use crate::random::geometric::Geometric;
use crate::random::ladder::Binomials;
use crate::random::{Key, Rng, Stream, exponential, open_unit};
use crate::run::kernel::Algorithm;
use crate::run::threads::Control;
use crate::scheme::arrangements::Exchange;
use crate::scheme::resampler::Resampler;
use crate::scheme::resampling::Scheme;
use crate::statistic::handle::Statistic;

fn values(count: usize) -> Vec<f64> {
    let mut stream = Key::new(1).stream(0);
    (0..count).map(|_| -libm::log(open_unit(&mut stream))).collect()
}

fn assert_same_bits_at_every_level(job: impl Fn(&Control) -> Vec<f64>) {
    // The level is forced on this thread alone.
    let control = Control { workers: Some(1), ..Control::default() };
    let results =
        under_every_level(|| job(&control).into_iter().map(f64::to_bits).collect::<Vec<_>>());
    assert!(results.len() > 1 && !results[0].is_empty());
    assert!(results.iter().all(|result| *result == results[0]));
}

#[test]
fn vector_and_fallback_paths_agree_on_one_outcome() {
    let (x, y) = (values(20_011), values(40_022));
    let cases: [(&str, &[usize]); 12] = [
        ("iqr_diff", &[40, 77]),
        ("brown_forsythe", &[30, 41, 52]),
        ("kendall", &[301]),
        ("t", &[333]),
        ("kurtosis", &[5003]),
        ("mean_diff", &[21, 30]),
        ("welch_t", &[6001, 14_010]),
        ("var_ratio", &[30, 970]),
        ("rank_sum", &[70, 95]),
        ("welch_f", &[40, 51, 62]),
        ("pearson", &[392]),
        ("spearman", &[77]),
    ];
    for (name, sizes) in cases {
        let (statistic, count): (Statistic, usize) = (name.parse().unwrap(), sizes.iter().sum());
        let second = (statistic.columns() == 2).then_some(&y[count..2 * count]);
        let data = Data::Rows(Rows { second, ..Rows::new(&x[..count], Design::samples(sizes)) });
        assert_same_bits_at_every_level(|control| {
            let tested = Permutation { resamples: 99, ..Default::default() }
                .run(data, statistic, control)
                .unwrap();
            let result = Bootstrap { resamples: 99, ..Default::default() }
                .run(data, statistic, control)
                .unwrap();
            let smooth =
                Bootstrap { resamples: 99, scheme: Scheme::Bayesian, ..Default::default() };
            [
                smooth.run(data, statistic, control).unwrap().replicates,
                tested.null.unwrap().values,
                result.replicates,
                result.interval.limits.into(),
                vec![tested.verdict.pvalue],
            ]
            .concat()
        });
    }
}

#[test]
fn vector_and_fallback_paths_agree_on_many_outcomes() {
    let numbers = values(131 * 19);
    let shared = outcomes(&numbers[..131], &[131]).values;
    let cases: [(&str, &[usize]); 4] =
        [("t", &[131]), ("welch_t", &[50, 81]), ("f", &[40, 41, 50]), ("slope", &[131])];
    for (name, sizes) in cases {
        let statistic: Statistic = name.parse().unwrap();
        let second = (statistic.columns() == 2).then_some(shared);
        let outcomes = Outcomes { second, ..outcomes(&numbers, sizes) };
        let test =
            Permutation { resamples: 99, adjust: Some(Adjust::StepDown), ..Default::default() };
        assert_same_bits_at_every_level(|control| {
            let results =
                test.run_many(&outcomes, statistic, control).unwrap().into_iter().flatten();
            let screened =
                Permutation { keep: Some(false), ..test }.run_many(&outcomes, statistic, control);
            results
                .chain(screened.unwrap().into_iter().flatten())
                .flat_map(|Tested { null, verdict, .. }| {
                    null.into_iter()
                        .flat_map(|null| null.values)
                        .chain([verdict.pvalue, verdict.adjusted])
                })
                .collect()
        });
    }
}

#[test]
fn vector_and_fallback_paths_agree_on_a_wide_bootstrap() {
    let numbers = values(131 * 67);
    let outcomes = outcomes(&numbers, &[131]);
    assert_same_bits_at_every_level(|control| {
        let bootstrap = Bootstrap { resamples: 99, ..Default::default() };
        let results = bootstrap.run_many(&outcomes, "mean".parse().unwrap(), true, control);
        results.unwrap().into_iter().flatten().flat_map(|result| result.replicates).collect()
    });
}

#[test]
fn vector_and_fallback_paths_agree_on_written_resamples() {
    for sizes in [&[77][..], &[77, 77], &[300, 300]] {
        let design = Design { paired: sizes.len() > 1, ..Design::samples(sizes) };
        let test = |exchange| Resampler::permutation(&design, exchange, 1, None);
        let bootstrap = Resampler::bootstrap(&design, Scheme::Iid, 1);
        for resampler in [bootstrap, test(Exchange::Samples), test(Exchange::Pairings)] {
            let resampler = resampler.unwrap();
            assert_same_bits_at_every_level(|_| {
                let mut out = vec![0.0; 70 * design.rows()];
                resampler.gather(5, None, &mut out, &values(resampler.pool())).unwrap();
                out
            });
        }
    }
}

fn forcing(kernel: Algorithm) -> Control<'static> {
    Control { kernel: Some(kernel), workers: Some(1), ..Control::default() }
}

fn outcomes<'a>(numbers: &'a [f64], sizes: &'a [usize]) -> Outcomes<'a> {
    let columns = numbers.len() / sizes.iter().sum::<usize>();
    let values = Matrix { numbers: Numbers::F64(numbers), columns, column_major: false };
    Outcomes { values, second: None, design: Design::samples(sizes), epsilon: f64::EPSILON }
}

/// The sizes cover each width of row, and short strata, long ones and those of several tiles.
#[test]
fn unchecked_bootstrap_sums_match_the_reference() {
    let drawn = [(9, 1), (200, 2), (4100, 3), (181, 8), (200, 16), (30, 256)];
    let cases = drawn.map(|shape| (shape, Algorithm::DrawSums));
    for ((rows, columns), kernel) in cases.into_iter().chain([((41, 9), Algorithm::TabulatedSums)])
    {
        // A variance has two scores for each outcome.
        let name = if columns == 8 { "var" } else { "mean" };
        let (numbers, sizes) = (values(rows * columns), [rows]);
        let (outcomes, statistic) =
            (outcomes(&numbers, &sizes), name.parse::<Statistic>().unwrap());
        let request = Request { method: Method::Percentile, ..Default::default() };
        let bootstrap =
            Bootstrap { resamples: 50, keep: Some(true), request, ..Default::default() };
        let [quick, plain] = [kernel, Algorithm::Reference].map(|kernel| {
            let analysis =
                bootstrap.analyse(&(&outcomes).into(), statistic.into(), &forcing(kernel)).unwrap();
            assert_eq!(analysis.plan.kernels, [kernel]);
            Vec::from_iter(analysis.outcomes.into_iter().flatten().flat_map(|one| one.replicates))
        });
        assert_eq!(quick.len(), 50 * columns);
        assert!(quick.iter().zip(plain).all(|(quick, plain)| (quick - plain).abs() < 1e-12));
    }
}

#[test]
fn the_screen_counts_as_the_reference_does() {
    let cases: [(&str, &[usize]); 6] = [
        ("mean_diff", &[50, 81]),
        ("welch_t", &[128, 3]),
        ("f", &[40, 41, 50]),
        ("kruskal", &[40, 41, 50]),
        ("welch_f", &[3, 47, 81]),
        ("pearson", &[131]),
    ];
    // Two outcomes leave most lanes of a tile unused, and often have a negative maximum.
    for ((name, sizes), columns) in cases.into_iter().flat_map(|case| [(case, 2), (case, 19)]) {
        let (numbers, statistic) =
            (values(131 * (columns + 1)), name.parse::<Statistic>().unwrap());
        let (shared, numbers) = numbers.split_at(131);
        let second = (statistic.columns() == 2).then_some(outcomes(shared, sizes).values);
        let outcomes = Outcomes { second, ..outcomes(numbers, sizes) };
        let sides = [Alternative::Greater, Alternative::Less, Alternative::TwoSided];
        for &alternative in &sides[..if sizes.len() == 3 { 1 } else { 3 }] {
            let test = Permutation {
                resamples: 199,
                keep: Some(false),
                // The reference has no formula for the spread of a sum.
                studentize: Some(false),
                adjust: Some(Adjust::MaxT),
                question: Question { alternative, ..Default::default() },
                ..Default::default()
            };
            let [screened, plain] = [Algorithm::F32Screen, Algorithm::Reference].map(|kernel| {
                let analysis =
                    test.analyse(&(&outcomes).into(), statistic.into(), &forcing(kernel)).unwrap();
                assert_eq!(analysis.plan.kernels, [kernel]);
                let verdicts = analysis.outcomes.into_iter().map(|tested| tested.unwrap().verdict);
                Vec::from_iter(verdicts.map(|verdict| (verdict.pvalue, verdict.adjusted)))
            });
            assert_eq!(screened, plain, "{name} of {columns}, {alternative:?}");
        }
    }
}

#[test]
fn a_pool_beyond_the_cache_gives_the_rows_that_are_drawn() {
    let pool = values(70_000);
    let resampler = Resampler::bootstrap(&Design::samples(&[pool.len()]), Scheme::Iid, 1).unwrap();
    let (mut prefetched, mut plain) = (vec![0.0; pool.len()], vec![0.0; pool.len()]);
    resampler.gather(3, None, &mut prefetched, &pool).unwrap();
    resampler.fill(3, None, &mut plain, |row| pool[row]).unwrap();
    assert!(prefetched == plain);
}

#[test]
#[should_panic(expected = "sink.accepts")]
fn a_sink_gets_no_index_that_it_has_not_accepted() {
    struct Full;
    impl Sink for Full {
        fn accepts(&self, _: usize, _: usize) -> bool {
            false
        }
        unsafe fn take(&mut self, _: usize, _: usize) {}
    }
    Uniform::new(5).draw(&mut Key::new(1).stream(0), 1, &mut Full);
}

fn assert_law(exact: &Law, mut draw: impl FnMut(&mut Stream) -> u64) {
    const DRAWS: usize = 200_000;
    let (mut seen, mut stream) = (vec![0.0; exact.chances.len()], Key::new(exact.first).stream(0));
    (0..DRAWS).for_each(|_| seen[(draw(&mut stream) - exact.first) as usize] += 1.0);
    let mut gap = 0.0;
    for (seen, chance) in seen.iter().zip(&exact.chances) {
        gap += seen / DRAWS as f64 - chance;
        // Kolmogorov's bound at a level of 0.001.
        assert!(f64::abs(gap) < 1.95 / (DRAWS as f64).sqrt());
    }
}

#[test]
fn hypergeometric_draws_follow_their_law() {
    for (total, marked, drawn) in [
        (9, 4, 3),
        (2000, 100, 100),
        (1309, 809, 843),
        (50, 49, 25),
        (5000, 100, 100),
        (10_000_000_000, 3000, 4_000_000_000),
    ] {
        let law = Hypergeometric { total, marked, drawn };
        assert_law(&law.law(f64::MIN_POSITIVE), |stream| law.sample(stream));
    }
}

#[test]
fn binomial_draws_follow_their_law() {
    for (events, n) in [(1, 2), (3, 7), (1, 900), (899, 900), (1500, 4000), (1500, 5000)] {
        assert_law(&Law::binomial(n, events, n), |stream| binomial(stream, n, events, n));
    }
}

#[test]
fn tabulated_binomials_follow_their_law_for_any_trials() {
    // The usual trials lie within about 1,750 of a half.
    let law = Binomials::new(1_000_000, 1500, 500_000);
    for trials in [400_000, 498_249, 498_250, 498_250 + 0xf3a, 500_000, 502_345, 502_346] {
        assert_law(&Law::binomial(trials, 1500, 500_000), |stream| law.sample(stream, trials));
    }
    // Where nearly every trial succeeds, one trial too few or too many shows.
    let law = Binomials::new(1_000_000, 499_999, 500_000);
    for trials in [498_250, 498_251, 498_250 + 0x111, 498_250 + 0xfff, 498_250 + 0x1000] {
        assert_law(&Law::binomial(trials, 499_999, 500_000), |stream| law.sample(stream, trials));
    }
}

#[test]
fn geometric_lengths_are_those_of_plain_inversion() {
    for mean in [1.0, 1.001, 2.0, 20.0, 333.3, 4000.0, 1e6] {
        let (law, mut stream) = (Geometric::new(mean), Key::new(1).stream(0));
        for word in (0..200_000).map(|_| stream.next_u64()).chain([0, 1 << 63, u64::MAX]) {
            assert_eq!(law.of(word), law.invert(word));
        }
    }
}

#[test]
fn exponential_variates_are_minus_the_logarithm() {
    for word in (0..64)
        .flat_map(|shift| [u64::MAX >> shift, 0x9e37_79b9_7f4a_7c15 >> shift, !(u64::MAX >> shift)])
    {
        let expected = -libm::log(((word >> 12) as f64 + 0.5) / (1u64 << 52) as f64);
        assert!((exponential(word) / expected - 1.0).abs() < 1e-14, "{word}");
    }
}

#[test]
fn a_monitor_can_cancel_a_threaded_run() {
    let x = values(1000);
    let data = Data::Rows(Rows::new(&x, Design::samples(&[400, 600])));
    let control = Control { workers: Some(2), monitor: Some(&|_| false), ..Control::default() };
    let endless = Permutation { resamples: MAX_PERMUTATION_RESAMPLES, ..Default::default() };
    assert_eq!(
        endless.run(data, "welch_t".parse().unwrap(), &control).unwrap_err(),
        Error::Cancelled
    );
}

//! The main workloads through the Rust interface, on one thread.

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use reshuffle::{Bootstrap, Control, Data, Design, Permutation, Rows, Samples};

fn workloads(criterion: &mut Criterion) {
    let control = Control { workers: Some(1), ..Control::default() };
    let values: Vec<f64> =
        (1..=100_000).map(|i| -(f64::from(i) * 0.618_033_988_749_895).fract().ln()).collect();
    let (bootstrap, test) = (
        Bootstrap { resamples: 999, ..Bootstrap::default() },
        Permutation { resamples: 999, exact: Some(false), ..Permutation::default() },
    );
    for n in [20, 1000, 100_000] {
        let sizes = [n / 3, n - n / 3];
        let rows = Rows::new(&values[..n], Design::samples(&sizes));
        let mut group = criterion.benchmark_group(format!("n = {n}"));
        group.sample_size(10);
        for name in ["mean_diff", "var_ratio", "median_diff"] {
            let statistic = name.parse().unwrap();
            group.bench_function(BenchmarkId::new("bootstrap", name), |bench| {
                bench.iter(|| bootstrap.run(Data::Rows(rows), statistic, &control).unwrap())
            });
            group.bench_function(BenchmarkId::new("test", name), |bench| {
                bench.iter(|| test.run(Data::Rows(rows), statistic, &control).unwrap())
            });
        }
        let first_sum = |samples: Samples| samples.get(0).iter().sum::<f64>();
        group.bench_function(BenchmarkId::new("test", "closure"), |bench| {
            bench.iter(|| test.run_custom(&rows, first_sum, &control).unwrap())
        });
    }
}

criterion_group!(benches, workloads);
criterion_main!(benches);

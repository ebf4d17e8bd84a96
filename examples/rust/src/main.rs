//! Prints, for one seed, the same numbers as examples/c and the Python package.

use reshuffle::*;

fn print(name: &str, values: &[f64]) {
    println!("{name} {}", values.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
}

fn main() -> Result<()> {
    let values: Vec<f64> = (0..900).map(|i| f64::from(i * i % 101) / 7.0).collect();
    let (design, control) = (Design::samples(&[100, 200]), Control::default());
    let rows = Rows::new(&values[..300], design);
    let first_gap = |samples: Samples| samples.get(0)[0] - samples.get(1)[0];

    let bootstrap = Bootstrap { seed: 612, resamples: 200, ..Bootstrap::default() };
    let result = bootstrap.run(Data::Rows(rows), "var_ratio".parse()?, &control)?;
    print("replicates", &result.replicates);
    print("limits", &result.interval.limits);
    print("custom_limits", &bootstrap.run_custom(&rows, first_gap, &control)?.interval.limits);

    let (test, welch) =
        (Permutation { seed: 612, resamples: 200, ..Permutation::default() }, "welch_t".parse()?);
    print(
        "null",
        &test.run(Data::Rows(rows), welch, &control)?.null.expect("a short run is kept").values,
    );
    print("custom_pvalue", &[test.run_custom(&rows, first_gap, &control)?.verdict.pvalue]);

    let matrix = Matrix { numbers: Numbers::F64(&values), columns: 3, column_major: true };
    let outcomes = Outcomes { values: matrix, second: None, design, epsilon: f64::EPSILON };
    let all =
        Permutation { adjust: Some(Adjust::MaxT), ..test }.run_many(&outcomes, welch, &control)?;
    print(
        "adjusted",
        &all.iter().flatten().map(|tested| tested.verdict.adjusted).collect::<Vec<_>>(),
    );

    // With no statistic named, the design and the data decide.
    let strata: Vec<u32> = (0..300).map(|row| row % 7).collect();
    let coarse: Vec<f64> = values[..12].iter().map(|value| (value / 5.0).floor()).collect();
    let (x, one, thirds) = (&values[..300], Design::samples(&[300]), Design::samples(&[100; 3]));
    let mut defaults = Vec::new();
    for rows in [
        Rows::new(x, one),
        rows,
        Rows::new(x, Design { paired: true, ..Design::samples(&[150; 2]) }),
        Rows::new(x, thirds),
        Rows::new(x, Design { strata: Some(&strata), ..thirds }),
        Rows::new(&coarse, Design::samples(&[4; 3])),
    ] {
        let analysis = test.analyse(&Data::Rows(rows).into(), Subject::Default, &control)?;
        defaults.extend(
            analysis.outcomes.iter().flatten().flat_map(|it| [it.statistic, it.verdict.pvalue]),
        );
    }
    print("defaults", &defaults);
    let analysis =
        bootstrap.analyse(&Data::Rows(Rows::new(x, one)).into(), Subject::Default, &control)?;
    print("default_limits", &analysis.outcomes[0].as_ref().expect("it has one").interval.limits);
    print(
        "spread_pvalue",
        &[test.run(Data::Rows(rows), "var_ratio".parse()?, &control)?.verdict.pvalue],
    );
    let ratios = Data::Rows(Rows { second: Some(&values[300..600]), ..Rows::new(x, one) });
    print("ratio_pvalue", &[test.run(ratios, "ratio_of_sums".parse()?, &control)?.verdict.pvalue]);

    let five = Design::samples(&[5]);
    let resamplers = [
        Resampler::bootstrap(&five, Scheme::Iid, 612)?,
        Resampler::permutation(&five, Exchange::Pairings, 612, None)?,
    ];
    let indices =
        resamplers.iter().map(|resampler| Ok(resampler.batch(3, 1, None, |row| row as f64)?.items));
    print("indices", &indices.collect::<Result<Vec<_>>>()?.concat());
    Ok(())
}

//! The interval and the block length that a bootstrap gets when none is named.
//!
//! The first choices are those that covered best in simulation; `docs/choosing.md` lists them.

use crate::Result;
use crate::data::dataset::Dataset;
use crate::data::design::Design;
use crate::data::table::Table;
use crate::error::ensure;
use crate::inference::interval::{Advice, Expansion, Method};
use crate::kernel::leave_one_out::is_linear;
use crate::memory::check_room;
use crate::plan::jackknife::check_jackknife_work;
use crate::plan::thresholds::{CHEAP_JACKKNIFE, SMALL_SAMPLE};
use crate::scheme::block_length::block_length;
use crate::scheme::layout::Layout;
use crate::scheme::resampling::{Resampling, Sampler, Scheme, check_pools};
use crate::statistic::builtin::{CohenD, Cv, Ks, Mean, RatioOfSums, Slope, Std, Var};
use crate::statistic::definition::{Centre, Measures};
use crate::statistic::handle::{Contrast, Statistic};
use crate::statistic::outcome::Outcome;

/// For a statistic of which nothing is known, but whether its jackknife is linear in the units.
pub fn advice_for_design(resampling: &Resampling, linear_jackknife: bool) -> Advice {
    let mut expansion = expansion(&resampling.pools());
    if let Sampler::Blocks(blocks) = &resampling.sampler {
        let count = ((expansion.df + 1.0) / blocks.length).max(2.0);
        expansion = Expansion { variance_factor: count / (count - 1.0), df: count - 1.0 };
    }
    let (units, rows) = (resampling.layout.units, resampling.layout.rows());
    let is_cheap = units <= CHEAP_JACKKNIFE && check_jackknife_work(units, rows).is_ok();
    let accelerates = resampling.is_iid() && (linear_jackknife || is_cheap);
    Advice::new(
        if accelerates { Method::ExpandedBca } else { Method::ExpandedPercentile },
        expansion,
    )
}

pub fn advice_for_rows(outcome: &Outcome, resampling: &Resampling) -> Advice {
    let (statistic, layout) = (outcome.statistic, &resampling.layout);
    let (mut advice, contrast) =
        (advice_for_design(resampling, is_linear(outcome, layout)), statistic.contrast);
    let studentizes = || {
        resampling.is_iid()
            && (layout.is_clustered() || statistic.is::<Slope>() || !outcome.has_two_values())
    };
    let is_balanced =
        matches!(resampling.pools()[..], [(a, _), (b, _)] if a.max(b) <= 5.0 * a.min(b));
    let has_noisy_skew =
        statistic.is::<Var>() || statistic.is::<Std>() || statistic.is::<RatioOfSums>();
    let is_mean = statistic.is::<Mean>() && contrast != Contrast::Ratio;
    if statistic.reads_quantiles()
        || statistic.is::<CohenD>()
        || (has_noisy_skew && contrast != Contrast::None)
    {
        advice.first_choice = Method::ExpandedPercentile;
    } else if is_mean && studentizes() {
        // In two groups of like size skew largely cancels, and estimating it only adds noise.
        advice.first_choice =
            if is_balanced { Method::ExpandedPercentile } else { Method::Studentized };
    } else if (has_noisy_skew
        || statistic.is::<Slope>()
        || (statistic.is::<Cv>() && contrast == Contrast::None))
        && layout.units <= SMALL_SAMPLE
        && studentizes()
    {
        // For these it costs several times as much, and gains nothing in large samples.
        advice.first_choice = Method::Studentized;
    }
    advice.is_a_spread =
        contrast == Contrast::None && outcome.properties.measures == Measures::Spread;
    Advice { is_a_gap: statistic.is::<Ks>(), ..with_direction(advice, statistic) }
}

pub fn advice_for_table(table: &Table, statistic: Statistic) -> Result<Advice> {
    let pools: Vec<_> = table.row_totals().iter().map(|&size| (size as f64, 1.0)).collect();
    check_pools(&pools)?;
    Ok(with_direction(Advice::new(Method::ExpandedBca, expansion(&pools)), statistic))
}

/// For resamples from a model, of whose skewness the design's jackknife says little.
pub fn advice_for_simulation(resampling: &Resampling, statistic: Option<Statistic>) -> Advice {
    let advice = match resampling.check_size() {
        Ok(()) => Advice::new(Method::ExpandedPercentile, expansion(&resampling.pools())),
        // One observation says nothing of how much too narrow the replicates are.
        Err(_) => Advice::new(Method::Percentile, expansion(&[(2.0, 1.0)])),
    };
    statistic.map_or(advice, |statistic| with_direction(advice, statistic))
}

/// A statistic with no direction, such as F, is biased upward, and near the null nearly every
/// replicate exceeds it. Its quantiles then give no lower limit.
fn with_direction(advice: Advice, statistic: Statistic) -> Advice {
    match statistic.properties().centre {
        Centre::Floor => {
            Advice { first_choice: Method::Distance, has_no_direction: true, ..advice }
        }
        _ => advice,
    }
}

/// By the pool, given as its units and its strata, with the fewest degrees of freedom.
fn expansion(pools: &[(f64, f64)]) -> Expansion {
    let of_pool = |(units, strata): &(f64, f64)| Expansion {
        variance_factor: units / (units - strata),
        df: units - strata,
    };
    pools.iter().map(of_pool).min_by(|a, b| a.df.total_cmp(&b.df)).expect("there is a sample")
}

/// `scheme` with a block length, if it lacks one: the longest that any series of `dataset` calls for.
pub fn with_block_length(scheme: Scheme, dataset: &Dataset) -> Result<Scheme> {
    let Scheme::Blocks { kind, length: None } = scheme else { return Ok(scheme) };
    let design = dataset.design();
    design.check()?;
    check_room(6, design.rows())?;
    // Each sample is a series of its own within each stratum, paired or not.
    let strata = design.strata.map(|labels| labels.repeat(design.rows() / labels.len()));
    let layout = Layout::within_samples(&Design {
        strata: strata.as_deref(),
        ..Design::samples(design.sizes)
    })?;
    let mut longest = None;
    for column in dataset.some_columns(256) {
        let column = column?;
        for stratum in &layout.strata {
            let values = stratum.units.clone().map(|unit| column[layout.first_row(unit)]);
            let series: Vec<f64> = values.filter(|value| value.is_finite()).collect();
            longest = Some(block_length(&series, kind).max(longest.unwrap_or(1.0)));
        }
    }
    ensure!(
        longest.is_some(),
        "the block length can be chosen only for numbers; give Blocks a length"
    );
    let shortest = layout.strata.iter().map(|stratum| stratum.units.len()).min().unwrap_or(1);
    Ok(Scheme::Blocks { kind, length: longest.map(|longest| longest.min(shortest as f64)) })
}

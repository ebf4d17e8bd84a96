//! Means over their standard errors, or over the spread of the data.

use crate::numeric::real::Real;
use crate::statistic::definition::{Centre, Definition, Effect, Form, Properties, Varies};
use crate::statistic::handle::Statistic;
use crate::statistic::sums::{Scores, Sums, within};

/// That of one sample. On two samples the name stands for the pooled t.
pub struct StudentT;

impl Definition for StudentT {
    const NAME: &str = "t";
    const PROPERTIES: Properties = Properties {
        centre: Centre::Zero,
        varies: Varies::Standardised,
        effect: Effect::Means,
        ..Properties::of(Form::Sums(Scores::Powers(2)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let sample = &groups[0];
        sample.total() / (sample.scatter() / (sample.n() - T::of(1.0))).sqrt()
    }
}

pub struct PooledT;

impl Definition for PooledT {
    const NAME: &str = "pooled_t";
    const PROPERTIES: Properties = Properties {
        varies: Varies::Standardised,
        effect: Effect::Means,
        ..Properties::of_two(Form::Sums(Scores::Powers(2)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let (a, b, (n, within)) = (&groups[0], &groups[1], within(groups));
        a.scaled_gap(b) / (within * n * a.n() * b.n() / (n - T::of(2.0))).sqrt()
    }
}

pub struct WelchT;

impl Definition for WelchT {
    const NAME: &str = "welch_t";
    const PROPERTIES: Properties = Properties {
        effect: Effect::Means,
        in_equal_groups: Some(Statistic::defined_by::<PooledT>()),
        ..Properties::of_two(Form::Sums(Scores::Powers(2)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let (a, b) = (&groups[0], &groups[1]);
        let (n, m, one) = (a.n(), b.n(), T::of(1.0));
        let spread = a.scatter() * (m * m * (m - one)) + b.scatter() * (n * n * (n - one));
        a.scaled_gap(b) / (spread * (one / ((n - one) * (m - one)))).sqrt()
    }
}

pub struct CohenD;

impl Definition for CohenD {
    const NAME: &str = "cohen_d";
    const PROPERTIES: Properties = PooledT::PROPERTIES;

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let (n, within) = within(groups);
        groups[0].gap(&groups[1]) / (within / (n - T::of(2.0))).sqrt()
    }
}

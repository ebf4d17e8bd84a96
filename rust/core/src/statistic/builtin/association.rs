//! Statistics of two columns that are functions of sums.

use crate::numeric::real::Real;
use crate::statistic::definition::{Definition, Form, Properties};
use crate::statistic::sums::{Scores, Sums};

pub struct Pearson;

impl Definition for Pearson {
    const NAME: &str = "pearson";
    const PROPERTIES: Properties = Properties::of_pairs(Form::Sums(Scores::Cross(5)));

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let rows = &groups[0];
        let spread = (rows.scatter() * rows.scatter_of(2, 4)).sqrt();
        (rows.joint_scatter().if_above(spread, T::of(0.0)) / spread).within_unit()
    }
}

pub struct Spearman;

impl Definition for Spearman {
    const NAME: &str = "spearman";
    const PROPERTIES: Properties = Properties::of_pairs(Form::RankSums(Scores::Cross(5)));

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        Pearson::of_sums(groups, 0.0)
    }
}

/// That of the second column on the first.
pub struct Slope;

impl Definition for Slope {
    const NAME: &str = "slope";
    const PROPERTIES: Properties =
        Properties { degree: [-1, 1], ..Properties::of_pairs(Form::Sums(Scores::Cross(4))) };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let rows = &groups[0];
        rows.joint_scatter().if_above(rows.scatter(), T::of(0.0)) / rows.scatter()
    }
}

/// The sum of the first column over that of the second.
pub struct RatioOfSums;

impl Definition for RatioOfSums {
    const NAME: &str = "ratio_of_sums";
    const PROPERTIES: Properties =
        Properties { columns: 2, degree: [1, -1], ..Properties::of(Form::Sums(Scores::Pair)) };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        groups[0].settled(0) / groups[0].settled(1)
    }
}

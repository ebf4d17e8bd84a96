//! The mean and the central moments of one sample.

use crate::numeric::real::Real;
use crate::statistic::definition::{
    Centre, Definition, Form, Measures, Parameter, Properties, Varies,
};
use crate::statistic::sums::{Scores, Sums};

pub struct Mean;

impl Definition for Mean {
    const NAME: &str = "mean";
    const PROPERTIES: Properties = Properties {
        centre: Centre::Zero,
        varies: Varies::Linearly,
        ..Properties::in_units(Form::Sums(Scores::Powers(1)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        groups[0].mean()
    }

    #[inline(always)]
    fn difference<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        groups[0].gap(&groups[1])
    }
}

pub struct Var;

impl Definition for Var {
    const NAME: &str = "var";
    const PROPERTIES: Properties = Properties {
        degree: [2, 0],
        measures: Measures::Spread,
        parameter: Parameter::Ddof,
        ..Properties::of(Form::Sums(Scores::Powers(2)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], ddof: f64) -> T {
        groups[0].variance(ddof)
    }
}

pub struct Std;

impl Definition for Std {
    const NAME: &str = "std";
    const PROPERTIES: Properties = Properties {
        measures: Measures::Spread,
        parameter: Parameter::Ddof,
        ..Properties::in_units(Form::Sums(Scores::Powers(2)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], ddof: f64) -> T {
        groups[0].variance(ddof).sqrt()
    }
}

pub struct Skew;

impl Definition for Skew {
    const NAME: &str = "skew";
    const PROPERTIES: Properties = Properties {
        measures: Measures::Shape,
        centre: Centre::Zero,
        ..Properties::of(Form::Sums(Scores::Powers(3)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let [second, third, _] = groups[0].central_moments();
        third / (second * second.sqrt())
    }
}

/// The excess over that of the normal law.
pub struct Kurtosis;

impl Definition for Kurtosis {
    const NAME: &str = "kurtosis";
    const PROPERTIES: Properties =
        Properties { measures: Measures::Shape, ..Properties::of(Form::Sums(Scores::Powers(4))) };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let [second, _, fourth] = groups[0].central_moments();
        fourth / (second * second) - T::of(3.0)
    }
}

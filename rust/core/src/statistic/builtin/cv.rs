//! The coefficient of variation: the standard deviation over the mean.

use crate::numeric::real::Real;
use crate::statistic::definition::{Definition, Form, Measures, Properties};
use crate::statistic::sums::{Scores, Sums};

pub struct Cv;

impl Definition for Cv {
    const NAME: &str = "cv";
    const PROPERTIES: Properties = Properties {
        measures: Measures::RelativeSpread,
        ..Properties::of(Form::Sums(Scores::Powers(2)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        groups[0].variance(1.0).sqrt() / groups[0].mean()
    }
}

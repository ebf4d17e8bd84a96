//! What one simulated data set adds to a study of coverage.

use crate::bootstrap::Bootstrap;
use crate::data::Data;
use crate::inference::{Method, Request};
use crate::statistic::Statistic;
use crate::{Control, Error, Result, jackknife};

/// The limits by each of `methods`, all from the same resamples, and NaN where one fails. `None`
/// stands for Student's interval.
pub fn limits(
    options: &Bootstrap,
    data: Data,
    statistic: Statistic,
    methods: &[Option<Method>],
    control: &Control,
) -> Result<Vec<[f64; 2]>> {
    // Studentizing draws rows even where the others would take a shortcut, so it goes first.
    let mut order: Vec<usize> = (0..methods.len()).collect();
    order.sort_by_key(|&place| methods[place] != Some(Method::Studentized));
    let (mut all, mut known) = (vec![[f64::NAN; 2]; methods.len()], Vec::new());
    for place in order {
        let found = match (methods[place], data) {
            (Some(method), _) => {
                let options =
                    Bootstrap { request: Request { method, ..options.request }, ..*options };
                options.resume(data, statistic, &known, control).map(|result| {
                    known = result.replicates;
                    result.interval.limits
                })
            }
            (None, Data::Rows(rows)) => jackknife(&rows, statistic, control)
                .map(|result| result.t_interval(options.request)),
            (None, Data::Table(_)) => {
                Err(Error::Invalid("the t interval needs rows of data".into()))
            }
        };
        if !matches!(found, Err(Error::Undefined(_))) {
            all[place] = found?;
        }
    }
    Ok(all)
}

//! C's pointers as the core's types. Each function trusts a pointer that is not NULL to be valid.

use std::ffi::{CStr, c_char};
use std::str::FromStr;

use reshuffle::{
    Bootstrap, Control, Design, Error, Matrix, Numbers, Outcomes, Permutation, Question, Request,
    Result, Rows, Samples, Statistic,
};

use crate::types::{RsData, RsOptions, RsStatistic};

pub fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}

/// The number of items in a buffer of `rows` by `columns`, if one can be so large.
pub fn entries(rows: usize, columns: usize) -> Result<usize> {
    rows.checked_mul(columns)
        .filter(|&count| count < isize::MAX as usize / 64)
        .map_or_else(|| invalid("a buffer of this size cannot exist"), Ok)
}

pub unsafe fn optional<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, length) })
}

pub unsafe fn required<'a, T>(name: &str, pointer: *const T, length: usize) -> Result<&'a [T]> {
    unsafe { optional(pointer, entries(length, 1)?) }
        .map_or_else(|| invalid(format!("{name} is NULL")), Ok)
}

unsafe fn choice<T: FromStr>(name: &str, text: *const c_char) -> Result<Option<T>> {
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    text.map(|text| text.parse().or_else(|_| invalid(format!("{name} cannot be '{text}'"))))
        .transpose()
}

pub enum Input<'a> {
    One(Rows<'a>),
    Many(Outcomes<'a>),
}

impl RsData {
    pub(crate) unsafe fn read<'a>(&self) -> Result<Input<'a>> {
        let sizes = unsafe { required("data.sizes", self.sizes, self.n_samples) }?;
        let plain = Design { paired: self.paired != 0, ..Design::samples(sizes) };
        plain.check()?;
        let (labels, count) = (
            if plain.paired { sizes[0] } else { plain.rows() },
            entries(plain.rows(), self.n_outcomes.max(1))?,
        );
        let design = unsafe {
            Design {
                strata: optional(self.strata, labels),
                clusters: optional(self.clusters, labels),
                ..plain
            }
        };
        let (values, second) =
            unsafe { (required("data.values", self.values, count)?, optional(self.second, count)) };
        let matrix = |numbers| Matrix {
            numbers: Numbers::F64(numbers),
            columns: self.n_outcomes,
            column_major: true,
        };
        Ok(match self.n_outcomes {
            0 => Input::One(Rows { second, ..Rows::new(values, design) }),
            _ => Input::Many(Outcomes {
                values: matrix(values),
                second: second.map(matrix),
                design,
                epsilon: f64::EPSILON,
            }),
        })
    }
}

// SAFETY: the header tells callers that the callback, with `user`, is called from several threads.
unsafe impl Sync for RsStatistic {}

impl RsStatistic {
    /// The built-in statistic, or `None` for a callback.
    pub(crate) unsafe fn built_in(&self) -> Result<Option<Statistic>> {
        let (name, parameter) = unsafe {
            (choice::<String>("statistic.name", self.name)?, self.parameter.as_ref().copied())
        };
        if name.is_some() == self.callback.is_some() {
            return invalid("a statistic needs either a name or a callback");
        }
        name.map(|name| Statistic::new(&name, parameter)).transpose()
    }

    pub(crate) unsafe fn call(&self, Samples { values, sizes }: Samples) -> f64 {
        self.callback.map_or(f64::NAN, |callback| unsafe {
            callback(values.as_mut_ptr(), sizes.as_ptr(), sizes.len(), self.user)
        })
    }
}

impl RsOptions {
    pub(crate) fn control(&self) -> Control<'static> {
        Control { workers: (self.workers > 0).then_some(self.workers), ..Control::default() }
    }

    fn resamples(&self) -> usize {
        if self.n_resamples == 0 { Bootstrap::default().resamples } else { self.n_resamples }
    }

    pub(crate) unsafe fn bootstrap(&self) -> Result<Bootstrap> {
        let texts = [self.permutation_type, self.two_sided, self.center, self.adjust];
        if texts.iter().any(|text| !text.is_null()) || self.null_value != 0.0 || self.exact != 0 {
            return invalid("options has a field set that applies to tests alone");
        }
        let (method, alternative) =
            unsafe { (choice("method", self.method)?, choice("alternative", self.alternative)?) };
        let level = if self.confidence_level == 0.0 {
            Request::default().level
        } else {
            self.confidence_level
        };
        let request = Request {
            method: method.unwrap_or_default(),
            level,
            alternative: alternative.unwrap_or_default(),
        };
        Ok(Bootstrap {
            resamples: self.resamples(),
            seed: self.seed,
            request,
            ..Bootstrap::default()
        })
    }

    pub(crate) unsafe fn test(&self, keep: bool) -> Result<Permutation> {
        if !self.method.is_null() || self.confidence_level != 0.0 {
            return invalid("options has a field set that applies to the bootstrap alone");
        }
        if keep && self.exact >= 0 {
            return invalid(
                "the null distribution has n_resamples values only if options.exact is negative",
            );
        }
        Ok(unsafe {
            Permutation {
                exchange: choice("permutation_type", self.permutation_type)?,
                resamples: self.resamples() as u64,
                seed: self.seed,
                question: Question {
                    alternative: choice("alternative", self.alternative)?.unwrap_or_default(),
                    two_sided: choice("two_sided", self.two_sided)?.unwrap_or_default(),
                },
                exact: (self.exact != 0).then_some(self.exact > 0),
                centering: choice("center", self.center)?.unwrap_or_default(),
                null_value: self.null_value,
                stop: None,
                adjust: choice("adjust", self.adjust)?,
                keep: Some(keep),
            }
        })
    }
}

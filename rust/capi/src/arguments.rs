//! C's pointers as slices and the core's types, so that the code that follows is safe.
//!
//! # Safety
//! Every unsafe function here has the same contract. A pointer is NULL, or else aligned and valid for
//! the stated length until the call returns; a text ends in a zero byte; and an output overlaps
//! nothing else.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::str::FromStr;

use reshuffle::{
    Bootstrap, Control, Data, Dataset, Design, Error, Matrix, Numbers, Outcomes, Permutation,
    Question, Request, Result, Rows, Samples, Statistic, Subject,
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

/// A buffer for `rows` times `columns` results, unless the pointer is NULL.
pub unsafe fn output<'a, T>(
    pointer: *mut T,
    rows: usize,
    columns: usize,
) -> Result<Option<&'a mut [MaybeUninit<T>]>> {
    let slice = || {
        entries(rows, columns)
            .map(|length| unsafe { std::slice::from_raw_parts_mut(pointer.cast(), length) })
    };
    (!pointer.is_null()).then(slice).transpose()
}

unsafe fn choice<T: FromStr>(name: &str, text: *const c_char) -> Result<Option<T>> {
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    text.map(|text| text.parse().or_else(|_| invalid(format!("{name} cannot be '{text}'"))))
        .transpose()
}

enum Values<'a> {
    One(Rows<'a>),
    Many(Outcomes<'a>),
}

/// The data and the statistic of a call.
pub struct Input<'a> {
    values: Values<'a>,
    built_in: Option<Statistic>,
    callback: Option<Callback>,
}

impl Input<'_> {
    pub unsafe fn read(data: *const RsData, statistic: *const RsStatistic) -> Result<Self> {
        let (values, statistic) = unsafe {
            (required("data", data, 1)?[0].read()?, required("statistic", statistic, 1)?[0])
        };
        let (name, parameter) = unsafe {
            (
                choice::<String>("statistic.name", statistic.name)?,
                statistic.parameter.as_ref().copied(),
            )
        };
        if name.is_some() && statistic.callback.is_some() {
            return invalid("a statistic needs either a name or a callback, not both");
        }
        if name.is_none() && parameter.is_some() {
            return invalid("statistic.parameter needs the name of a statistic");
        }
        let built_in = name.map(|name| Statistic::new(&name, parameter)).transpose()?;
        Ok(Self { values, built_in, callback: statistic.callback.map(|_| Callback(statistic)) })
    }

    pub fn outcomes(&self) -> usize {
        if let Values::Many(outcomes) = &self.values { outcomes.values.columns } else { 1 }
    }

    /// The result for each outcome: by `analyse`, or for a callback by `custom`.
    pub fn run<T>(
        &self,
        analyse: impl FnOnce(&Dataset, Subject) -> Result<Vec<Option<T>>>,
        custom: impl FnOnce(&Rows, &(dyn Fn(Samples) -> f64 + Sync)) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        let subject = self.built_in.map_or(Subject::Default, Subject::Statistic);
        match (&self.values, &self.callback) {
            (Values::One(rows), None) => analyse(&Data::Rows(*rows).into(), subject),
            (Values::Many(outcomes), None) => analyse(&outcomes.into(), subject),
            (Values::One(rows), Some(callback)) => {
                Ok(vec![Some(custom(rows, &|samples| callback.call(samples))?)])
            }
            (Values::Many(_), Some(_)) => invalid("a callback takes a single outcome"),
        }
    }
}

impl RsData {
    unsafe fn read<'a>(&self) -> Result<Values<'a>> {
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
            0 => Values::One(Rows { second, ..Rows::new(values, design) }),
            _ => Values::Many(Outcomes {
                values: matrix(values),
                second: second.map(matrix),
                design,
                epsilon: f64::EPSILON,
            }),
        })
    }
}

/// Made only by [`Input::read`], whose caller vouches for the function.
struct Callback(RsStatistic);

// SAFETY: the header tells callers that the callback, with `user`, is called from several threads.
unsafe impl Sync for Callback {}

impl Callback {
    fn call(&self, Samples { values, sizes }: Samples) -> f64 {
        // SAFETY: `values` holds as many numbers as `sizes` add up to, as the header promises.
        self.0.callback.map_or(f64::NAN, |callback| unsafe {
            callback(values.as_mut_ptr(), sizes.as_ptr(), sizes.len(), self.0.user)
        })
    }
}

impl RsOptions {
    pub(crate) unsafe fn read(options: *const Self) -> Self {
        // Zeros are valid for every field, and are each option's default.
        unsafe { options.as_ref().copied().unwrap_or(std::mem::zeroed()) }
    }

    pub(crate) fn control(&self) -> Control<'static> {
        Control { workers: (self.workers > 0).then_some(self.workers), ..Control::default() }
    }

    fn resamples(&self) -> usize {
        if self.n_resamples == 0 { Bootstrap::default().resamples } else { self.n_resamples }
    }

    pub(crate) unsafe fn bootstrap(&self, keep: bool) -> Result<Bootstrap> {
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
            keep: Some(keep),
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
                draws_on: self.n_resamples == 0,
                seed: self.seed,
                question: Question {
                    alternative: choice("alternative", self.alternative)?.unwrap_or_default(),
                    two_sided: choice("two_sided", self.two_sided)?.unwrap_or_default(),
                },
                exact: (self.exact != 0).then_some(self.exact > 0),
                centering: choice("center", self.center)?.unwrap_or_default(),
                studentize: None,
                pooled: false,
                null_value: self.null_value,
                stop: None,
                adjust: choice("adjust", self.adjust)?,
                keep: Some(keep),
            }
        })
    }
}

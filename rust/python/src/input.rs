//! The Python layer's data and options, as the core's types.

use std::str::FromStr;

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use reshuffle::{Data, Matrix, Numbers, Outcomes, Question, Request, Rows, Stop, Table};

use crate::control::exception;

/// The variant that `value` names, for the option called `option`.
pub fn choice<T: FromStr + strum::VariantNames>(option: &str, value: &Bound<PyAny>) -> PyResult<T> {
    let parsed = value.extract::<&str>().ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| {
        PyValueError::new_err(format!(
            "{option} must be one of '{}'; got {value:?}",
            T::VARIANTS.join("', '")
        ))
    })
}

fn optional_choice<T: FromStr + strum::VariantNames>(
    option: &str,
    value: &Bound<PyAny>,
) -> PyResult<Option<T>> {
    (!value.is_none()).then(|| choice(option, value)).transpose()
}

#[derive(FromPyObject)]
pub struct Design<'py> {
    sizes: Vec<usize>,
    paired: bool,
    strata: Option<PyReadonlyArray1<'py, u32>>,
    clusters: Option<PyReadonlyArray1<'py, u32>>,
}

impl Design<'_> {
    pub fn get(&self) -> PyResult<reshuffle::Design<'_>> {
        let strata = self.strata.as_ref().map(|labels| labels.as_slice()).transpose()?;
        let clusters = self.clusters.as_ref().map(|labels| labels.as_slice()).transpose()?;
        Ok(reshuffle::Design { sizes: &self.sizes, paired: self.paired, strata, clusters })
    }
}

#[derive(FromPyObject)]
pub enum Array<'py> {
    F64(PyReadonlyArrayDyn<'py, f64>),
    F32(PyReadonlyArrayDyn<'py, f32>),
}

impl Array<'_> {
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        let (numbers, shape, by_rows) = match self {
            Self::F64(array) => {
                (Numbers::F64(array.as_slice()?), array.shape(), array.is_c_contiguous())
            }
            Self::F32(array) => {
                (Numbers::F32(array.as_slice()?), array.shape(), array.is_c_contiguous())
            }
        };
        Ok(Matrix { numbers, columns: shape.iter().skip(1).product(), column_major: !by_rows })
    }

    fn vector(&self) -> Option<&[f64]> {
        if let Self::F64(array) = self
            && array.ndim() == 1
        {
            array.as_slice().ok()
        } else {
            None
        }
    }
}

#[derive(FromPyObject)]
pub struct Dataset<'py> {
    values: Array<'py>,
    second: Option<Array<'py>>,
    counts: Option<PyReadonlyArray2<'py, u64>>,
    design: Design<'py>,
    epsilon: f64,
}

pub enum Input<'a> {
    Rows(Rows<'a>),
    Table(Table),
    Many(Outcomes<'a>),
}

impl Input<'_> {
    /// The results for one outcome, by `one`, or for many, by `many`.
    pub fn apply<T>(
        &self,
        one: impl FnOnce(Data) -> reshuffle::Result<T>,
        many: impl FnOnce(&Outcomes) -> reshuffle::Result<Vec<Option<T>>>,
    ) -> reshuffle::Result<Vec<Option<T>>> {
        match self {
            Self::Rows(rows) => Ok(vec![Some(one(Data::Rows(*rows))?)]),
            Self::Table(table) => Ok(vec![Some(one(Data::Table(table))?)]),
            Self::Many(outcomes) => many(outcomes),
        }
    }
}

impl Dataset<'_> {
    pub fn get(&self) -> PyResult<Input<'_>> {
        if let Some(counts) = &self.counts {
            let cells = counts.as_array().iter().copied().collect();
            return Table::new(cells, counts.shape()[1]).map(Input::Table).map_err(exception);
        }
        let (design, epsilon) = (self.design.get()?, self.epsilon);
        Ok(match (self.values.vector(), self.second.as_ref().map(Array::vector)) {
            (Some(values), second @ (None | Some(Some(_)))) => {
                Input::Rows(Rows { values, second: second.flatten(), design, epsilon })
            }
            _ => {
                let second = self.second.as_ref().map(Array::matrix).transpose()?;
                Input::Many(Outcomes { values: self.values.matrix()?, second, design, epsilon })
            }
        })
    }
}

pub fn statistic(statistic: &Bound<PyAny>) -> PyResult<reshuffle::Statistic> {
    #[derive(FromPyObject)]
    struct Named {
        name: String,
        parameter: Option<f64>,
    }
    let Named { name, parameter } = statistic.extract()?;
    reshuffle::Statistic::new(&name, parameter).map_err(exception)
}

pub fn scheme(scheme: &Bound<PyAny>) -> PyResult<reshuffle::Scheme> {
    Ok(match scheme.extract::<&str>() {
        Ok("iid") => reshuffle::Scheme::Iid,
        Ok("bayesian") => reshuffle::Scheme::Bayesian,
        _ => {
            let (kind, length) =
                (choice("kind", &scheme.getattr("kind")?)?, scheme.getattr("length")?.extract()?);
            reshuffle::Scheme::Blocks { kind, length }
        }
    })
}

pub fn bootstrap_options(options: &Bound<PyAny>) -> PyResult<reshuffle::Bootstrap> {
    #[derive(FromPyObject)]
    struct Options<'py>(Bound<'py, PyAny>, usize, u64, Bound<'py, PyAny>, f64, Bound<'py, PyAny>);
    let Options(how, resamples, seed, method, level, alternative) = options.extract()?;
    let request = Request {
        method: choice("method", &method)?,
        level,
        alternative: choice("alternative", &alternative)?,
    };
    let options = reshuffle::Bootstrap { scheme: scheme(&how)?, resamples, seed, request };
    options.check().map(|()| options).map_err(exception)
}

pub fn test_options(options: &Bound<PyAny>) -> PyResult<reshuffle::Permutation> {
    #[derive(FromPyObject)]
    struct Options<'py> {
        permutation_type: Bound<'py, PyAny>,
        n_resamples: u64,
        seed: u64,
        alternative: Bound<'py, PyAny>,
        two_sided: Bound<'py, PyAny>,
        exact: Option<bool>,
        center: Bound<'py, PyAny>,
        null_value: f64,
        stop: Option<Rule>,
        adjust: Bound<'py, PyAny>,
        keep: Option<bool>,
    }
    #[derive(FromPyObject)]
    enum Rule {
        Precision { relative_error: f64 },
        Decision { alpha: f64, risk: f64 },
    }
    let given: Options = options.extract()?;
    let options = reshuffle::Permutation {
        exchange: optional_choice("permutation_type", &given.permutation_type)?,
        resamples: given.n_resamples,
        seed: given.seed,
        question: Question {
            alternative: choice("alternative", &given.alternative)?,
            two_sided: choice("two_sided", &given.two_sided)?,
        },
        exact: given.exact,
        centering: optional_choice("center", &given.center)?.unwrap_or(reshuffle::Centering::None),
        null_value: given.null_value,
        stop: given.stop.map(|rule| match rule {
            Rule::Precision { relative_error } => Stop::Precision(relative_error),
            Rule::Decision { alpha, risk } => Stop::Decision { alpha, risk },
        }),
        adjust: optional_choice("adjust", &given.adjust)?,
        keep: given.keep,
    };
    options.check().map(|()| options).map_err(exception)
}

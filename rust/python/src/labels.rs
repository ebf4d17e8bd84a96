//! Numbers and counts for the labels in arrays, Arrow columns and lists.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use reshuffle::{Form, LabelColumn, Labels, Numbering};
use rustc_hash::FxHashMap;

use crate::texts::Texts;
use crate::values::Vector;

/// The most texts that are remembered beside Python's dictionary, which is slower to ask.
const REMEMBERED: usize = 4096;

/// Each label's number, in order of first appearance, and where each first appears.
pub type Numbered<'py> = (Vector<'py, u32>, Vector<'py, i64>);

pub fn numbered(py: Python<'_>, numbers: Vec<u32>, firsts: Vec<usize>) -> Numbered<'_> {
    (numbers.into_pyarray(py), places(py, firsts))
}

fn places(py: Python<'_>, places: Vec<usize>) -> Vector<'_, i64> {
    PyArray1::from_iter(py, places.into_iter().map(|place| place as i64))
}

#[pyfunction]
pub fn number_labels<'py>(
    py: Python<'py>,
    labels: PyReadonlyArray1<i64>,
) -> PyResult<Numbered<'py>> {
    let (mut numbering, labels) = (Numbering::default(), labels.as_slice()?);
    let forms = |start: usize, room: &mut [Form]| {
        room.iter_mut().zip(&labels[start..]).for_each(|(form, &label)| *form = [label as u64, 0]);
    };
    let mut numbers = vec![0; labels.len()];
    numbering.fill_with(forms, |row| (labels[row], true), &mut numbers);
    Ok(numbered(py, numbers, numbering.firsts))
}

/// The numbers of Python objects. `seen` holds those given so far.
#[pyfunction]
pub fn number_objects<'py>(
    labels: PyReadonlyArray1<'py, Py<PyAny>>,
    seen: &Bound<'py, PyDict>,
) -> PyResult<Vector<'py, u32>> {
    let (py, mut texts) = (seen.py(), FxHashMap::<Box<str>, u32>::default());
    let number = |label: &Py<PyAny>| {
        let label = label.bind(py);
        let text = label.cast_exact::<PyString>().ok().filter(|_| texts.len() < REMEMBERED);
        let text = text.and_then(|text| text.to_str().ok());
        if let Some(&number) = text.and_then(|text| texts.get(text)) {
            return Ok(number);
        }
        // Hashing and comparing may run any code, so these own what they read.
        let (label, text) = (label.clone(), text.map(Box::from));
        let number = match seen.get_item(&label)? {
            Some(number) => number.extract()?,
            None => seen.set_item(label, seen.len()).map(|()| seen.len() as u32 - 1)?,
        };
        texts.extend(text.zip(Some(number)));
        Ok(number)
    };
    Ok(labels.as_array().iter().map(number).collect::<PyResult<Vec<u32>>>()?.into_pyarray(py))
}

#[derive(FromPyObject)]
pub enum Column<'py> {
    Texts(Bound<'py, Texts>),
    Floats(PyReadonlyArray1<'py, f64>),
    Integers(PyReadonlyArray1<'py, i64>),
    Bytes(PyReadonlyArray1<'py, u8>),
    Numbers(PyReadonlyArray1<'py, u32>),
}

impl Column<'_> {
    fn get(&self) -> PyResult<LabelColumn<'_>> {
        Ok(LabelColumn::Held(match self {
            Self::Floats(labels) => Labels::Floats(labels.as_slice()?),
            Self::Integers(labels) => Labels::Integers(labels.as_slice()?),
            Self::Bytes(labels) => Labels::Bytes(labels.as_slice()?),
            Self::Numbers(labels) => Labels::Numbers(labels.as_slice()?),
            Self::Texts(texts) => {
                let mut reader = texts.get().reader();
                return Ok(LabelColumn::Written(Box::new(move |out| reader.fill(out))));
            }
        }))
    }
}

#[pyfunction]
pub fn count_pairs<'py>(
    py: Python<'py>,
    rows: usize,
    first: Column,
    second: Column,
) -> PyResult<(Vector<'py, i64>, Vector<'py, u64>)> {
    let (firsts, counts) = reshuffle::count_pairs(rows, first.get()?, second.get()?);
    Ok((places(py, firsts), counts.into_pyarray(py)))
}

#[derive(FromPyObject)]
pub enum Events<'py> {
    Floats(PyReadonlyArray1<'py, f64>),
    Integers(PyReadonlyArray1<'py, i64>),
}

#[pyfunction]
pub fn count_events(values: Events) -> PyResult<Option<[u64; 2]>> {
    Ok(match values {
        Events::Floats(values) => reshuffle::count_events(values.as_slice()?),
        Events::Integers(values) => reshuffle::count_events(values.as_slice()?),
    })
}

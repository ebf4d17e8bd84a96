//! Numbers and counts for the labels in arrays, Arrow columns and lists.

use arrow_array::ArrayRef;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use reshuffle::{Labels, Numbering};

use crate::texts::{Texts, chunks};
use crate::values::Vector;

/// Each label's number, in order of first appearance, and where each first appears.
type Numbered<'py> = (Vector<'py, u32>, Vector<'py, i64>);

fn places(py: Python<'_>, places: Vec<usize>) -> Vector<'_, i64> {
    PyArray1::from_iter(py, places.into_iter().map(|place| place as i64))
}

#[pyfunction]
pub fn number_labels<'py>(
    py: Python<'py>,
    labels: PyReadonlyArray1<i64>,
) -> PyResult<Numbered<'py>> {
    let (mut numbering, labels) = (Numbering::default(), labels.as_slice()?);
    let mut numbers = vec![0; labels.len()];
    numbering.fill(
        |row| labels[row],
        |rows| labels[rows].iter().map(|&label| [label as u64, 0]),
        &mut numbers,
    );
    Ok((numbers.into_pyarray(py), places(py, numbering.firsts)))
}

#[pyfunction]
pub fn number_texts<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = chunks)] column: Vec<ArrayRef>,
) -> Numbered<'py> {
    let (mut texts, rows) = (Texts::new(&column), column.iter().map(|chunk| chunk.len()).sum());
    let mut numbers = vec![0; rows];
    texts.fill(&mut numbers);
    (numbers.into_pyarray(py), places(py, texts.numbering.firsts))
}

/// The numbers of Python objects. `seen` holds those given so far.
#[pyfunction]
pub fn number_objects<'py>(
    labels: &Bound<'py, PyList>,
    seen: &Bound<'py, PyDict>,
) -> PyResult<Vector<'py, u32>> {
    let number = |label: Bound<'py, PyAny>| match seen.get_item(&label)? {
        Some(number) => number.extract(),
        None => seen.set_item(label, seen.len()).map(|()| seen.len() as u32 - 1),
    };
    Ok(labels.iter().map(number).collect::<PyResult<Vec<u32>>>()?.into_pyarray(seen.py()))
}

#[derive(FromPyObject)]
pub enum Column<'py> {
    Integers(PyReadonlyArray1<'py, i64>),
    Floats(PyReadonlyArray1<'py, f64>),
    Bytes(PyReadonlyArray1<'py, u8>),
    Texts(#[pyo3(from_py_with = chunks)] Vec<ArrayRef>),
}

impl Column<'_> {
    fn get(&self) -> PyResult<Labels<'_>> {
        Ok(match self {
            Self::Integers(labels) => Labels::Integers(labels.as_slice()?),
            Self::Floats(labels) => Labels::Floats(labels.as_slice()?),
            Self::Bytes(labels) => Labels::Bytes(labels.as_slice()?),
            Self::Texts(chunks) => {
                let mut texts = Texts::new(chunks);
                Labels::Other(Box::new(move |out| texts.fill(out)))
            }
        })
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

//! Numbers and counts for the labels in NumPy and Arrow columns.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList};
use reshuffle::Numbering;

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
    let (mut numbering, labels) = (Numbering::default(), labels.as_slice()?.iter().enumerate());
    let numbers: Vec<_> = labels.map(|(place, &label)| numbering.number(place, label)).collect();
    Ok((numbers.into_pyarray(py), places(py, numbering.firsts)))
}

/// Null is one more label.
#[pyfunction]
pub fn number_texts<'py>(column: &Bound<'py, PyAny>) -> PyResult<Numbered<'py>> {
    let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds an Arrow stream, which the reader takes over.
    let reader = unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) };
    let chunks: Vec<ArrayRef> = reader
        .and_then(Iterator::collect)
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let (mut numbering, mut numbers) = (Numbering::default(), Vec::with_capacity(column.len()?));
    for chunk in &chunks {
        if let Some(texts) = chunk.as_string_view_opt() {
            extend(&mut numbers, &mut numbering, texts.iter());
        } else if let Some(texts) = chunk.as_string_opt::<i64>() {
            extend(&mut numbers, &mut numbering, texts.iter());
        } else if let Some(texts) = chunk.as_string_opt::<i32>() {
            extend(&mut numbers, &mut numbering, texts.iter());
        } else {
            return Err(PyTypeError::new_err(format!("{} is no text", chunk.data_type())));
        }
    }
    Ok((numbers.into_pyarray(column.py()), places(column.py(), numbering.firsts)))
}

fn extend<'a>(
    numbers: &mut Vec<u32>,
    numbering: &mut Numbering<Option<&'a [u8]>>,
    texts: impl Iterator<Item = Option<&'a str>>,
) {
    let texts = (numbers.len()..).zip(texts);
    numbers.extend(texts.map(|(place, text)| numbering.number(place, text.map(str::as_bytes))));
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
pub enum Keys<'py> {
    Wide(PyReadonlyArray1<'py, i64>),
    Narrow(PyReadonlyArray1<'py, u32>),
}

#[pyfunction]
pub fn count_pairs<'py>(
    py: Python<'py>,
    first: Keys,
    second: Keys,
) -> PyResult<(Vector<'py, i64>, Vector<'py, u64>)> {
    use {Keys::*, reshuffle::count_pairs as count};
    let (firsts, counts) = match (first, second) {
        (Wide(a), Wide(b)) => count(a.as_slice()?, b.as_slice()?),
        (Wide(a), Narrow(b)) => count(a.as_slice()?, b.as_slice()?),
        (Narrow(a), Wide(b)) => count(a.as_slice()?, b.as_slice()?),
        (Narrow(a), Narrow(b)) => count(a.as_slice()?, b.as_slice()?),
    };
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

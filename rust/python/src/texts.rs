//! Numbers for the texts of an Arrow column, read where they lie.

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{Array, ArrayAccessor, ArrayRef, GenericStringArray, OffsetSizeTrait};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use reshuffle::{Form, Numbering};

use crate::labels::{Numbered, numbered};

/// The longest text that a view holds within itself, and that leaves room for padding in a form.
const INLINE: usize = 12;
const PADDED: usize = 15;
/// No view has this length, and no text these bytes.
const NULL: Form = [u64::MAX - 1, 0];

/// An Arrow column of text, in chunks.
#[pyclass(frozen)]
pub struct Texts(Vec<ArrayRef>);

#[pymethods]
impl Texts {
    #[new]
    fn new(column: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds an Arrow stream, which the reader takes over.
        let reader = unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) };
        let chunks: Vec<ArrayRef> = reader
            .and_then(Iterator::collect)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        match chunks.iter().find(|chunk| !chunk.data_type().is_string()) {
            Some(chunk) => Err(PyTypeError::new_err(format!("{} is no text", chunk.data_type()))),
            None => Ok(Self(chunks)),
        }
    }

    fn number<'py>(&self, py: Python<'py>) -> Numbered<'py> {
        let (mut reader, rows) = (self.reader(), self.0.iter().map(|chunk| chunk.len()).sum());
        let mut numbers = vec![0; rows];
        reader.fill(&mut numbers);
        numbered(py, numbers, reader.numbering.firsts)
    }

    /// The texts in ascending `rows`.
    fn at(&self, rows: PyReadonlyArray1<i64>) -> PyResult<Vec<Option<&str>>> {
        let (mut chunks, mut passed, mut found) = (&self.0[..], 0, Vec::new());
        for &row in rows.as_slice()? {
            while let Some(chunk) = chunks.first().filter(|own| row as usize >= passed + own.len())
            {
                (chunks, passed) = (&chunks[1..], passed + chunk.len());
            }
            let (chunk, row) = chunks
                .first()
                .zip((row as usize).checked_sub(passed))
                .ok_or_else(|| PyIndexError::new_err(row))?;
            found.push(match (chunk.as_string_view_opt(), chunk.as_string_opt::<i64>()) {
                (Some(texts), _) => text(&texts, row),
                (_, Some(texts)) => text(&texts, row),
                _ => text(&chunk.as_string::<i32>(), row),
            });
        }
        Ok(found)
    }
}

impl Texts {
    pub fn reader(&self) -> Reader<'_> {
        Reader { numbering: Numbering::default(), chunks: &self.0, done: 0 }
    }
}

fn text<'a>(texts: &impl ArrayAccessor<Item = &'a str>, row: usize) -> Option<&'a str> {
    texts.is_valid(row).then(|| texts.value(row))
}

/// A column on its way to being numbered. Null is one more label.
pub struct Reader<'a> {
    numbering: Numbering<Option<&'a str>>,
    /// The chunks that are left, and the rows of the first that are done.
    chunks: &'a [ArrayRef],
    done: usize,
}

impl<'a> Reader<'a> {
    /// Fills `out` with the numbers of the next rows.
    pub fn fill(&mut self, mut out: &mut [u32]) {
        while let (Some(chunk), false) = (self.chunks.first(), out.is_empty()) {
            let (done, count) = (self.done, out.len().min(chunk.len() - self.done));
            let part = out.split_off_mut(..count).expect("a part of its length");
            if let Some(texts) = chunk.as_string_view_opt() {
                let views = texts.views().inner().typed_data::<u64>().as_chunks().0;
                if texts.null_count() == 0 {
                    self.numbering.fill(&views[done..][..count], labels(texts, done, INLINE), part);
                } else {
                    let copy = |row: usize, room: &mut [Form]| {
                        room.copy_from_slice(&views[row..][..room.len()])
                    };
                    self.fill_from(texts, INLINE, copy, part);
                }
            } else if let Some(texts) = chunk.as_string_opt::<i64>() {
                self.fill_from(texts, PADDED, |row, room| pad(texts, row, room), part);
            } else {
                let texts = chunk.as_string::<i32>();
                self.fill_from(texts, PADDED, |row, room| pad(texts, row, room), part);
            }
            self.done += count;
            if self.done == chunk.len() {
                (self.chunks, self.done) = (&self.chunks[1..], 0);
            }
        }
    }

    fn fill_from(
        &mut self,
        texts: impl ArrayAccessor<Item = &'a str> + Copy,
        longest: usize,
        forms: impl Fn(usize, &mut [Form]),
        out: &mut [u32],
    ) {
        let (done, nulls) = (self.done, texts.nulls().filter(|nulls| nulls.null_count() > 0));
        let forms = |start: usize, room: &mut [Form]| {
            forms(done + start, room);
            if let Some(nulls) = nulls {
                let gaps = !&nulls.inner().slice(done + start, room.len());
                gaps.set_indices().for_each(|row| room[row] = NULL);
            }
        };
        self.numbering.fill_with(forms, labels(texts, done, longest), out);
    }
}

/// Each text from row `first` on, and whether it is short enough to be told by its form.
fn labels<'a>(
    texts: impl ArrayAccessor<Item = &'a str>,
    first: usize,
    longest: usize,
) -> impl Fn(usize) -> (Option<&'a str>, bool) {
    move |row| {
        let label = text(&texts, first + row);
        (label, label.is_none_or(|text| text.len() <= longest))
    }
}

/// Writes the first 16 bytes of each text from row `first` on, padded with a byte that UTF-8 lacks.
fn pad<O: OffsetSizeTrait>(texts: &GenericStringArray<O>, first: usize, forms: &mut [Form]) {
    static PADDINGS: [u128; 17] = {
        let (mut all, mut length) = ([0; 17], 0);
        while length < 16 {
            (all[length], length) = (u128::MAX << (8 * length), length + 1);
        }
        all
    };
    #[cold]
    fn near_the_end(rest: &[u8]) -> u128 {
        rest.iter().rfold(0, |read, &byte| read << 8 | u128::from(byte))
    }
    let (bytes, offsets) = (texts.value_data(), &texts.value_offsets()[first..]);
    for ((form, start), end) in forms.iter_mut().zip(offsets).zip(&offsets[1..]) {
        let (start, length) = (start.as_usize(), (*end - *start).as_usize().min(16));
        let read = match bytes[start..].first_chunk() {
            Some(&read) => u128::from_le_bytes(read),
            None => near_the_end(&bytes[start..]),
        };
        let padded = read | PADDINGS[length];
        *form = [padded as u64, (padded >> 64) as u64];
    }
}

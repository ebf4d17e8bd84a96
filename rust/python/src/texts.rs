//! Numbers for the texts of an Arrow column, read where they lie.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{ArrayAccessor, ArrayRef, GenericStringArray, OffsetSizeTrait};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use reshuffle::{Form, NO_FORM, Numbering};

/// The longest text that a view holds within itself.
const INLINE: u32 = 12;

pub fn chunks(column: &Bound<PyAny>) -> PyResult<Vec<ArrayRef>> {
    let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds an Arrow stream, which the reader takes over.
    let reader = unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) };
    let chunks: Vec<ArrayRef> = reader
        .and_then(Iterator::collect)
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    match chunks.iter().find(|chunk| !chunk.data_type().is_string()) {
        Some(chunk) => Err(PyTypeError::new_err(format!("{} is no text", chunk.data_type()))),
        None => Ok(chunks),
    }
}

/// A column on its way to being numbered. Null is one more label.
pub struct Texts<'a> {
    pub numbering: Numbering<Option<&'a str>>,
    /// The chunks that are left, and the rows of the first that are done.
    chunks: &'a [ArrayRef],
    done: usize,
}

impl<'a> Texts<'a> {
    pub fn new(chunks: &'a [ArrayRef]) -> Self {
        Self { numbering: Numbering::default(), chunks, done: 0 }
    }

    /// Fills `out` with the numbers of the next rows.
    pub fn fill<N: From<u32>>(&mut self, mut out: &mut [N]) {
        while let (Some(chunk), false) = (self.chunks.first(), out.is_empty()) {
            let (done, count) = (self.done, out.len().min(chunk.len() - self.done));
            let part = out.split_off_mut(..count).expect("a part of its length");
            if let Some(texts) = chunk.as_string_view_opt() {
                let views = &texts.views().inner().typed_data::<u64>().as_chunks().0[done..];
                let form =
                    |&[low, high]: &Form| [low, if low as u32 <= INLINE { high } else { NO_FORM }];
                self.fill_from(texts, |rows| views[rows].iter().map(form), part);
            } else if let Some(texts) = chunk.as_string_opt::<i64>() {
                self.fill_from(texts, |rows| short_forms(texts, done, rows), part);
            } else {
                let texts = chunk.as_string::<i32>();
                self.fill_from(texts, |rows| short_forms(texts, done, rows), part);
            }
            self.done += count;
            if self.done == chunk.len() {
                (self.chunks, self.done) = (&self.chunks[1..], 0);
            }
        }
    }

    fn fill_from<N: From<u32>, F: Iterator<Item = Form>>(
        &mut self,
        texts: impl ArrayAccessor<Item = &'a str>,
        forms: impl Fn(Range<usize>) -> F,
        out: &mut [N],
    ) {
        let done = self.done;
        let label = |row| texts.is_valid(done + row).then(|| texts.value(done + row));
        let Some(nulls) = texts.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return self.numbering.fill(label, forms, out);
        };
        let unless_null = |(form, row)| if nulls.is_null(done + row) { [0, NO_FORM] } else { form };
        self.numbering.fill(label, |rows| forms(rows.clone()).zip(rows).map(unless_null), out);
    }
}

/// For `rows` counted from `first`, the bytes and the length of each text of at most 15 bytes.
fn short_forms<O: OffsetSizeTrait>(
    texts: &GenericStringArray<O>,
    first: usize,
    rows: Range<usize>,
) -> impl Iterator<Item = Form> {
    static MASKS: [u128; 16] = {
        let (mut masks, mut length) = ([0; 16], 1);
        while length < 16 {
            (masks[length], length) = ((1 << (8 * length)) - 1, length + 1);
        }
        masks
    };
    let (bytes, offsets) = (texts.value_data(), &texts.value_offsets()[first..]);
    offsets[rows.clone()].iter().zip(&offsets[rows.start + 1..]).map(|(start, end)| {
        let (start, length) = (start.as_usize(), (*end - *start).as_usize());
        match (bytes.get(start..).and_then(<[u8]>::first_chunk), MASKS.get(length)) {
            (Some(&read), Some(mask)) => {
                let text = u128::from_le_bytes(read) & mask;
                [text as u64, (text >> 64) as u64 | (length as u64) << 56]
            }
            _ => [0, NO_FORM],
        }
    })
}

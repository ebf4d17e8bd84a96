//! Lack of memory as an error. Rust's own answer to a failed allocation is to abort.

use crate::{Error, Result};

/// So few numbers are not worth a trial allocation.
const SMALL: usize = 1 << 17;

/// Makes room for `count` more items.
pub fn reserve<T>(items: &mut Vec<T>, count: usize) -> Result<()> {
    items.try_reserve_exact(count).map_err(|_| Error::Memory(count.saturating_mul(size_of::<T>())))
}

/// Fails unless so many `arrays` of `length` numbers can be held at once. It comes before code that
/// allocates in many places. Pages that are never written cost next to nothing.
pub fn check_room(arrays: usize, length: usize) -> Result<()> {
    let mut held = vec![Vec::<f64>::new(); if length < SMALL { 0 } else { arrays }];
    let fits = held.iter_mut().all(|array| array.try_reserve_exact(length).is_ok());
    // Otherwise the compiler would drop allocations that nothing reads.
    std::hint::black_box(&held);
    if fits { Ok(()) } else { Err(Error::Memory(arrays * length * size_of::<f64>())) }
}

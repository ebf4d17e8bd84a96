//! Numbers for labels of any type.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Numbers labels from 0, in order of first appearance.
pub fn number_labels<T: Hash + Eq>(labels: impl IntoIterator<Item = T>) -> Vec<u32> {
    let mut numbers = FxHashMap::default();
    let number = |label| {
        let next = numbers.len() as u32;
        *numbers.entry(label).or_insert(next)
    };
    labels.into_iter().map(number).collect()
}

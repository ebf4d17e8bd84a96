//! A few type 7 quantiles of many replicates, without a full sort.

use fearless_simd::{f64x8, prelude::*};

use crate::numeric::decimal::ordered;
use crate::numeric::real::LANES;
use crate::numeric::vector::vectorised;

/// Puts the value of each of the ascending `ranks` in its sorted place.
fn select(values: &mut [f64], offset: usize, ranks: &[usize]) {
    let Some(&rank) = ranks.get(ranks.len() / 2) else { return };
    let (below, _, above) = values.select_nth_unstable_by(rank - offset, f64::total_cmp);
    select(below, offset, &ranks[..ranks.len() / 2]);
    select(above, rank + 1, &ranks[ranks.len() / 2 + 1..]);
}

/// The quantiles at `levels`, which lie close together. `values` holds no NaN.
pub fn quantiles<const K: usize>(values: &[f64], levels: [f64; K]) -> [f64; K] {
    let last = values.len() - 1;
    let places = levels.map(|level| level.clamp(0.0, 1.0) * last as f64);
    let mut ranks: Vec<usize> =
        places.iter().flat_map(|&place| [place as usize, (place as usize + 1).min(last)]).collect();
    ranks.sort_unstable();
    ranks.dedup();
    let (offset, mut near) = tail(values, ranks[0], ranks[ranks.len() - 1]);
    if near.len() > 128 {
        select(&mut near, offset, &ranks);
    } else {
        // A few whole numbers sort without branches.
        let mut keys: Vec<i64> = near.iter().map(|value| ordered(value.to_bits() as i64)).collect();
        keys.sort_unstable();
        near.iter_mut()
            .zip(keys)
            .for_each(|(value, key)| *value = f64::from_bits(ordered(key) as u64));
    }
    places.map(|place| {
        let (rank, part) = (place as usize, place - (place as usize) as f64);
        let (below, above) = (near[rank - offset], near[(rank + 1).min(last) - offset]);
        if part == 0.0 || below.is_infinite() { below } else { below + part * (above - below) }
    })
}

/// The values of ranks `first..=last` among few others, and how many smaller ones are left out.
fn tail(values: &[f64], first: usize, last: usize) -> (usize, Vec<f64>) {
    let upper = first > values.len() / 2;
    let needed = if upper { values.len() - first } else { last + 1 };
    if values.len() >= 256 && 8 * needed < values.len() {
        // Replicates come in random order, so the least of a few runs show where the tail begins:
        // about 1 / run of the values lie beyond each.
        let (sign, run) = (
            if upper { -1.0 } else { 1.0 },
            (values.len() / needed * 2 / 5).clamp(2, values.len() / 15),
        );
        let mut least = [f64::INFINITY; 15];
        for values in values.chunks_exact(least.len()).take(run) {
            least.iter_mut().zip(values).for_each(|(least, value)| {
                *least = if sign * value < *least { sign * value } else { *least }
            });
        }
        // The ninth of them, found without the branches that a selection would mispredict.
        let cut = vectorised!(|| least.iter().fold(f64::NEG_INFINITY, |cut, &value| {
            let below: u32 = least.iter().map(|&other| u32::from(other < value)).sum();
            if (below <= 8) & (value > cut) { value } else { cut }
        }));
        let mut kept = Vec::with_capacity(4 * needed);
        let (chunks, rest) = values.as_chunks::<64>();
        // A vector `compress` would crash LLVM in a caller's unoptimised build with LTO.
        vectorised!(|simd| for chunk in chunks {
            let mut beyond = 0;
            for (part, values) in chunk.as_chunks::<LANES>().0.iter().enumerate() {
                let signed = f64x8::load_array_ref(simd, values) * sign;
                beyond |= signed.simd_le(cut).to_bitmask() << (LANES * part);
            }
            while beyond != 0 {
                kept.push(chunk[beyond.trailing_zeros() as usize]);
                beyond &= beyond - 1;
            }
        });
        kept.extend(rest.iter().filter(|&&value| sign * value <= cut));
        if kept.len() >= needed {
            return (if upper { values.len() - kept.len() } else { 0 }, kept);
        }
    }
    (0, values.to_vec())
}

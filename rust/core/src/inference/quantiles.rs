//! A few type 7 quantiles of many replicates, without a full sort.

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
    select(&mut near, offset, &ranks);
    places.map(|place| {
        let (rank, part) = (place as usize, place - (place as usize) as f64);
        let (below, above) = (near[rank - offset], near[(rank + 1).min(last) - offset]);
        if part == 0.0 || below.is_infinite() { below } else { below + part * (above - below) }
    })
}

/// The values of ranks `first..=last` among few others, and how many smaller ones are left out.
fn tail(values: &[f64], first: usize, last: usize) -> (usize, Vec<f64>) {
    const PILOT: usize = 256;
    let upper = first > values.len() / 2;
    let needed = if upper { values.len() - first } else { last + 1 };
    if values.len() >= 4 * PILOT && 8 * needed < values.len() {
        // Replicates come in random order, so the first few show where the tail begins.
        let sign = if upper { -1.0 } else { 1.0 };
        let mut pilot: Vec<f64> = values[..PILOT].iter().map(|value| sign * value).collect();
        let cut =
            *pilot.select_nth_unstable_by(2 * needed * PILOT / values.len() + 4, f64::total_cmp).1;
        let (mut kept, mut count) = (vec![0.0; values.len() / 2 + 1], 0);
        for &value in values {
            kept[count] = value;
            count += usize::from(sign * value <= cut && count + 1 < kept.len());
        }
        if count >= needed && count + 1 < kept.len() {
            kept.truncate(count);
            return (if upper { values.len() - count } else { 0 }, kept);
        }
    }
    (0, values.to_vec())
}

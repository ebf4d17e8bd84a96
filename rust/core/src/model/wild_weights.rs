//! The random factors by which the wild bootstrap multiplies each unit's residuals.

use crate::numeric::real::{LANES, Lanes};
use crate::numeric::vector::vectorised;
use crate::random::{Key, Rng};

/// Their law. Each has mean 0 and variance 1.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum WildWeights {
    /// Signs; but Webb's for an inverted test of under ten units.
    #[default]
    Auto,
    /// A sign.
    Rademacher,
    /// A sign times the root of 1/2, 1 or 3/2, which gives few units more distinct resamples.
    Webb,
}

impl WildWeights {
    fn values(self) -> Vec<f64> {
        let squares: &[f64] = if self == Self::Webb { &[1.0, 0.5, 1.5] } else { &[1.0] };
        squares.iter().flat_map(|square| [square.sqrt(), -square.sqrt()]).collect()
    }

    /// How many patterns so many `units` have.
    pub(crate) fn patterns(self, units: usize) -> f64 {
        libm::pow(self.values().len() as f64, units as f64)
    }
}

/// The weights of every resample.
#[derive(Clone, Copy)]
pub struct WildDraws {
    pub weights: WildWeights,
    /// Whether resample i is the i-th of all patterns, of which the first is the data.
    pub is_listed: bool,
    pub key: Key,
}

impl WildDraws {
    /// Sets the weight of each unit, in the eight resamples from `first` on.
    pub fn fill(&self, first: u64, units: &mut [Lanes]) {
        let (values, number) = (self.weights.values(), |lane| first.wrapping_add(lane as u64));
        if self.is_listed {
            let (mut rest, base) =
                (std::array::from_fn::<_, LANES, _>(number), values.len() as u64);
            for unit in units {
                *unit = Lanes::each(|lane| values[(rest[lane] % base) as usize]);
                rest = rest.map(|rest| rest / base);
            }
            return;
        }
        let mut streams: [_; LANES] = std::array::from_fn(|lane| self.key.stream(number(lane)));
        if self.weights != WildWeights::Webb {
            return vectorised!(|| for units in units.chunks_mut(64) {
                let words = streams.each_mut().map(|stream| stream.next_u64());
                for (bit, unit) in units.iter_mut().enumerate() {
                    let sign = |lane: usize| words[lane] >> bit << 63;
                    *unit = Lanes::each(|lane| f64::from_bits(1f64.to_bits() ^ sign(lane)));
                }
            });
        }
        // The first twelve base-6 digits of a random fraction, which are uniform to within 2^-32.
        for units in units.chunks_mut(12) {
            for (lane, stream) in streams.iter_mut().enumerate() {
                let mut fraction = stream.next_u64();
                for unit in &mut *units {
                    let product = u128::from(fraction) * 6;
                    (unit.0[lane], fraction) = (values[(product >> 64) as usize], product as u64);
                }
            }
        }
    }
}

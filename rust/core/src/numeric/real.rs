//! The kinds of number that a formula runs on.
//!
//! A formula is written once. On [`Lanes`] it evaluates eight resamples, on [`Dual`] it gives the
//! gradient behind a standard error, and on [`Approx`] the rounding error behind a tie tolerance.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// A number that a statistic's formula can run on.
pub trait Real:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// A constant.
    fn of(value: f64) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The absolute value.
    fn abs(self) -> Self;
    /// This number where `size` exceeds `noise`, and zero elsewhere.
    fn if_above(self, size: Self, noise: Self) -> Self;
    /// `other` where `size` exceeds `limit`, and this number elsewhere.
    fn or_if_above(self, other: Self, size: Self, limit: Self) -> Self;
    /// Undoes rounding that took a correlation past -1 or 1.
    fn within_unit(self) -> Self;
}

macro_rules! arithmetic {
    ($type:ty, |$a:ident, $b:ident| $add:expr, $sub:expr, $mul:expr, $div:expr, $neg:expr) => {
        arithmetic!($type, Add add $a $b $add);
        arithmetic!($type, Sub sub $a $b $sub);
        arithmetic!($type, Mul mul $a $b $mul);
        arithmetic!($type, Div div $a $b $div);
        impl Neg for $type {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                let $a = self;
                $neg
            }
        }
    };
    ($type:ty, $trait:ident $method:ident $a:ident $b:ident $body:expr) => {
        impl $trait for $type {
            type Output = Self;
            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
    };
}

impl Real for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        self.sqrt()
    }
    #[inline(always)]
    fn abs(self) -> Self {
        self.abs()
    }
    #[inline(always)]
    fn if_above(self, size: Self, noise: Self) -> Self {
        if size <= noise { 0.0 } else { self }
    }
    #[inline(always)]
    fn or_if_above(self, other: Self, size: Self, limit: Self) -> Self {
        if size > limit { other } else { self }
    }
    #[inline(always)]
    fn within_unit(self) -> Self {
        self.clamp(-1.0, 1.0)
    }
}

pub const LANES: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    #[inline(always)]
    pub fn each(value: impl Fn(usize) -> f64) -> Self {
        Self([value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)])
    }

    #[inline(always)]
    pub fn load(values: &[f64]) -> Self {
        Self(*values.first_chunk().expect("columns are padded to whole lanes"))
    }

    /// Stores as many lanes as `out` has room for.
    #[inline(always)]
    pub fn store(self, out: &mut [f64]) {
        match out.first_chunk_mut() {
            Some(chunk) => *chunk = self.0,
            None => out.iter_mut().zip(self.0).for_each(|(out, value)| *out = value),
        }
    }

    #[inline(always)]
    pub fn total(self) -> f64 {
        let [a, b, c, d, e, f, g, h] = self.0;
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

arithmetic!(
    Lanes,
    |a, b| Lanes::each(|i| a.0[i] + b.0[i]),
    Lanes::each(|i| a.0[i] - b.0[i]),
    Lanes::each(|i| a.0[i] * b.0[i]),
    Lanes::each(|i| a.0[i] / b.0[i]),
    Lanes::each(|i| -a.0[i])
);

impl Real for Lanes {
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self([value; LANES])
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        Self::each(|i| self.0[i].sqrt())
    }
    #[inline(always)]
    fn abs(self) -> Self {
        Self::each(|i| self.0[i].abs())
    }
    #[inline(always)]
    fn if_above(self, size: Self, noise: Self) -> Self {
        Self::each(|i| self.0[i].if_above(size.0[i], noise.0[i]))
    }
    #[inline(always)]
    fn or_if_above(self, other: Self, size: Self, limit: Self) -> Self {
        Self::each(|i| self.0[i].or_if_above(other.0[i], size.0[i], limit.0[i]))
    }
    #[inline(always)]
    fn within_unit(self) -> Self {
        Self::each(|i| self.0[i].clamp(-1.0, 1.0))
    }
}

/// Values with their derivatives along one direction.
#[derive(Clone, Copy)]
pub struct Dual {
    pub value: Lanes,
    pub slope: Lanes,
}

arithmetic!(
    Dual,
    |a, b| Dual { value: a.value + b.value, slope: a.slope + b.slope },
    Dual { value: a.value - b.value, slope: a.slope - b.slope },
    Dual { value: a.value * b.value, slope: a.slope * b.value + a.value * b.slope },
    {
        let value = a.value / b.value;
        Dual { value, slope: (a.slope - value * b.slope) / b.value }
    },
    Dual { value: -a.value, slope: -a.slope }
);

impl Real for Dual {
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self { value: Lanes::of(value), slope: Lanes::of(0.0) }
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        let value = self.value.sqrt();
        // At zero there is no spread, and so no standard error.
        Self { value, slope: (self.slope / (value + value)).if_above(value, Lanes::of(0.0)) }
    }
    #[inline(always)]
    fn abs(self) -> Self {
        let slope = Lanes::each(|i| self.slope.0[i] * self.value.0[i].signum());
        Self { value: self.value.abs(), slope }
    }
    #[inline(always)]
    fn if_above(self, size: Self, noise: Self) -> Self {
        Self { value: self.value.if_above(size.value, noise.value), ..self }
    }
    #[inline(always)]
    fn or_if_above(self, other: Self, size: Self, limit: Self) -> Self {
        let value = self.value.or_if_above(other.value, size.value, limit.value);
        Self { value, slope: self.slope.or_if_above(other.slope, size.value, limit.value) }
    }
    #[inline(always)]
    fn within_unit(self) -> Self {
        Self { value: self.value.within_unit(), ..self }
    }
}

/// A value, and how far rounding may have moved it from its value on paper.
///
/// This is running error analysis, to first order: products of two errors are left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Approx {
    /// As computed.
    pub value: f64,
    /// A bound on its distance from the value on paper.
    pub error: f64,
}

impl Approx {
    /// The result of one more operation, on inputs whose errors move it by `inherited`.
    #[inline(always)]
    pub fn rounded(value: f64, inherited: f64) -> Self {
        Self { value, error: inherited + 0.5 * f64::EPSILON * value.abs() }
    }

    /// A value whose [`Self::tolerance`] is given.
    pub fn within(value: f64, tolerance: f64) -> Self {
        Self { value, error: 0.25 * tolerance }
    }

    /// How far another computed value may lie from this one and still be equal to it on paper.
    ///
    /// Both carry an error, which makes twice this one. The other's is not computed and may be the
    /// larger, so that is doubled as a margin.
    pub fn tolerance(self) -> f64 {
        if self.value.is_finite() && self.error.is_finite() { 4.0 * self.error } else { 0.0 }
    }
}

arithmetic!(
    Approx,
    |a, b| Approx::rounded(a.value + b.value, a.error + b.error),
    Approx::rounded(a.value - b.value, a.error + b.error),
    Approx::rounded(a.value * b.value, a.error * b.value.abs() + b.error * a.value.abs()),
    {
        let value = a.value / b.value;
        Approx::rounded(value, (a.error + value.abs() * b.error) / b.value.abs())
    },
    Approx { value: -a.value, ..a }
);

impl Real for Approx {
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self { value, error: 0.0 }
    }
    fn sqrt(self) -> Self {
        let value = self.value.sqrt();
        Self::rounded(value, if value > 0.0 { 0.5 * self.error / value } else { 0.0 })
    }
    fn abs(self) -> Self {
        Self { value: self.value.abs(), ..self }
    }
    fn if_above(self, size: Self, noise: Self) -> Self {
        Self { value: if size.value <= noise.value { 0.0 } else { self.value }, ..self }
    }
    fn or_if_above(self, other: Self, size: Self, limit: Self) -> Self {
        if size.value > limit.value { other } else { self }
    }
    fn within_unit(self) -> Self {
        Self { value: self.value.clamp(-1.0, 1.0), ..self }
    }
}

//! An exponential function that the compiler can turn into vector instructions.

/// Returns about `x.exp()`. The result is close while `x` is small compared with `POWER`.
///
/// The exponential of `x` equals the exponential of `x / POWER`, raised to `POWER`. For that small
/// argument, the first five terms of the series `1 + x + x²/2 + x³/6 + x⁴/24 + …` are enough.
#[inline(always)]
pub(crate) fn approximate_exp<const POWER: i32>(x: f32) -> f32 {
    let x = x / POWER as f32;
    let series = 1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x / 24.0)));
    series.powi(POWER)
}

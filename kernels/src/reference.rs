//! The kernels' definitions in plain `f64`, to check them against.

use crate::Operand;

/// The dot product.
pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    assert_eq!(a.len(), b.len(), "the lengths differ");
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// One value of `left · right`.
pub fn product_at(left: Operand<'_>, right: Operand<'_>, row: usize, col: usize) -> f64 {
    assert_eq!(left.shape().1, right.shape().0, "the shapes do not multiply");
    (0..left.shape().1).map(|k| value_at(left, row, k) * value_at(right, k, col)).sum()
}

fn value_at(matrix: Operand<'_>, row: usize, col: usize) -> f64 {
    let stored = matrix.stored;
    f64::from(if matrix.transposed { stored.row(col)[row] } else { stored.row(row)[col] })
}

/// 1 / (1 + e⁻ˣ).
pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// ln(1 + eˣ).
pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// Σ_j softplus(u_j + g_j) − softplus(u_j).
pub fn hidden_gain(drive: &[f32], input: &[f32]) -> f64 {
    assert_eq!(drive.len(), input.len(), "the hidden sizes differ");
    drive.iter().zip(input).map(|(&u, &g)| softplus(f64::from(u) + f64::from(g)) - softplus(u.into())).sum()
}

/// ln Σ exp(score), for scores whose largest is finite.
pub fn log_sum_exp(scores: impl Iterator<Item = f64> + Clone) -> f64 {
    let max = scores.clone().fold(f64::NEG_INFINITY, f64::max);
    max + scores.map(|score| (score - max).exp()).sum::<f64>().ln()
}

/// How far `counts` lie from `probabilities`, in standard deviations of Pearson's χ². Outcomes expected
/// fewer than ten times are pooled. Draws from those probabilities rarely give more than 4.
pub fn misfit(counts: &[u32], probabilities: &[f64]) -> f64 {
    assert_eq!(counts.len(), probabilities.len(), "the lengths differ");
    let draws: f64 = counts.iter().copied().map(f64::from).sum();
    let mut chi_squared = 0.0;
    let mut pools = 0.0;
    let mut seen = 0.0_f64;
    let mut expected = 0.0;
    for (&count, probability) in counts.iter().zip(probabilities) {
        seen += f64::from(count);
        expected += probability * draws;
        if expected >= 10.0 {
            chi_squared += (seen - expected).powi(2) / expected;
            pools += 1.0;
            seen = 0.0;
            expected = 0.0;
        }
    }
    // What is left over may be expected never. One more draw on both sides keeps its term finite.
    chi_squared += (seen - expected).powi(2) / (expected + 1.0);
    let freedom = f64::max(pools - 1.0, 1.0);
    // Wilson and Hilferty: the cube root of χ² is nearly normal.
    let variance = 2.0 / (9.0 * freedom);
    ((chi_squared / freedom).cbrt() - 1.0 + variance) / variance.sqrt()
}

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
    let at =
        |m: Operand<'_>, i, j| f64::from(if m.transposed { m.stored.row(j)[i] } else { m.stored.row(i)[j] });
    (0..left.shape().1).map(|k| at(left, row, k) * at(right, k, col)).sum()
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
    let (mut cells, mut pooled) = (Vec::new(), (0.0, 0.0));
    for (&count, probability) in counts.iter().zip(probabilities) {
        pooled = (pooled.0 + f64::from(count), pooled.1 + probability * draws);
        if pooled.1 >= 10.0 {
            cells.push(std::mem::take(&mut pooled));
        }
    }
    cells.push((pooled.0 + 1.0, pooled.1 + 1.0));
    let chi_squared: f64 = cells.iter().map(|(seen, expected)| (seen - expected).powi(2) / expected).sum();
    let freedom = (cells.len() as f64 - 2.0).max(1.0);
    // Wilson and Hilferty: the cube root of χ² is nearly normal.
    let variance = 2.0 / (9.0 * freedom);
    ((chi_squared / freedom).cbrt() - 1.0 + variance) / variance.sqrt()
}

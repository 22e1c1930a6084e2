//! Sums of rows, fixed-point sums and the dropout of a matrix.

use frbm_kernels::*;
use itertools::iproduct;

use crate::{Random, assert_close, sizes};

#[test]
fn sums_of_rows_match_f64() {
    const IDS: [u32; 4] = [2, 0, 2, 1];
    let mut random = Random::new(1);
    for (isa, cols) in iproduct!(Isa::available(), sizes()) {
        let words = random.matrix(3, cols, 1.0);
        let tokens = random.matrix(4, cols, 1.0);
        let mut gathered = tokens.clone();
        add_rows(isa, gathered.view_mut(), 0.5, words.view().gather(&IDS));
        let mut scattered = words.clone();
        scatter_add(isa, scattered.view_mut(), &IDS, -2.0, tokens.view());
        let mut total = vec![1.0; cols];
        sum_rows(isa, &mut total, 3.0, words.view());
        let mut passed = tokens.view().row(0).to_vec();
        through_sigmoid(isa, &mut passed, words.view().row(0));
        for col in 0..cols {
            for (row, id) in IDS.into_iter().enumerate() {
                assert_close(
                    gathered.at(row, col),
                    tokens.at(row, col) + 0.5 * words.at(id as usize, col),
                    1e-6,
                    isa,
                );
            }
            let collected = tokens.at(0, col) + tokens.at(2, col);
            assert_close(scattered.at(2, col), words.at(2, col) - 2.0 * collected, 1e-6, isa);
            assert_close(scattered.at(0, col), words.at(0, col) - 2.0 * tokens.at(1, col), 1e-6, isa);
            assert_close(
                total[col],
                1.0 + 3.0 * (0..3).map(|row| words.at(row, col)).sum::<f64>(),
                1e-5,
                isa,
            );
            let p = words.at(0, col);
            assert_close(passed[col], tokens.at(0, col) * p * (1.0 - p), 1e-6, isa);
        }
    }
}

#[test]
fn a_fixed_point_total_does_not_depend_on_who_added_what() {
    let mut random = Random::new(2);
    let format = FixedPoint::new(5, 8.0);
    for (isa, cols) in iproduct!(Isa::available(), sizes()) {
        // Some values lie beyond the range, and are clipped.
        let terms: Vec<_> = (0..5).map(|_| random.matrix(2, cols, 9.0)).collect();
        let first = if cols > 16 { 16 } else { 0 };
        let mut sums = vec![FixedSum::new(3, cols); 3];
        // Three ways to share the five terms among three sums.
        let totals = [[0, 0, 0, 0, 0], [2, 1, 2, 0, 1], [1, 1, 1, 1, 0]].map(|owners| {
            sums.iter_mut().for_each(FixedSum::clear);
            for (owner, term) in owners.into_iter().zip(&terms) {
                assert!(sums[owner].add(isa, format, 1, term.view()));
            }
            let mut total = Matrix::from_fn(3, cols - first, |_, _| f32::NAN);
            FixedSum::total(
                isa,
                format,
                &sums.iter().collect::<Vec<_>>(),
                0..3,
                first..cols,
                total.view_mut(),
            );
            total
        });
        assert!(totals[0] == totals[1] && totals[0] == totals[2], "{isa}, {cols}");
        for col in first..cols {
            let exact: f64 = terms.iter().map(|term| term.at(1, col).clamp(-8.0, 8.0)).sum();
            assert_close(totals[0].row(2)[col - first], exact, 1e-5, (isa, cols));
            assert_eq!(totals[0].row(0)[col - first], 0.0);
        }
    }
}

#[test]
fn a_fixed_point_sum_reports_what_is_not_finite() {
    for (isa, bad) in iproduct!(Isa::available(), [f32::NAN, f32::NEG_INFINITY]) {
        let term = Matrix::from_fn(2, 19, |row, col| if (row, col) == (0, 18) { bad } else { 1.0 });
        assert!(!FixedSum::new(2, 19).add(isa, FixedPoint::new(1, 8.0), 0, term.view()));
    }
}

#[test]
fn dropout_keeps_a_small_rate_and_gives_each_row_its_own_mask() {
    for isa in Isa::available() {
        let mut values = Matrix::from_fn(2000, 101, |_, _| 1.0);
        dropout_rows(isa, values.view_mut(), 0.003, &mut Random::new(3).0);
        let dropped = values.values().filter(|&value| value == 0.0).count() as u32;
        assert!(reference::misfit(&[dropped, 202_000 - dropped], &[0.003, 0.997]) < 4.0, "{isa}: {dropped}");
        assert!(
            (0..101).all(|col| (0..2000).filter(|&row| values.row(row)[col] == 0.0).count() < 25),
            "{isa}"
        );
    }
}

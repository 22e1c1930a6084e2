//! A safe call into `matrixmultiply`.

use crate::meter::span;

/// `out = left · right` for row-major slices, where `left` is `rows` × `depth` and `right` is `depth` ×
/// `cols`. An operand that is flagged as transposed is stored the other way round.
///
/// It allocates and packs on every call, and picks its own instructions, so it suits one-off products.
/// It is also the baseline that [`project`](crate::project) is measured against.
pub fn dense_product(
    [rows, depth, cols]: [usize; 3],
    left: (&[f32], bool),
    right: (&[f32], bool),
    out: &mut [f32],
) {
    let (left, left_is_transposed) = left;
    let (right, right_is_transposed) = right;
    let sizes = [rows.checked_mul(depth), depth.checked_mul(cols), rows.checked_mul(cols)];
    assert_eq!([left.len(), right.len(), out.len()].map(Some), sizes, "the shapes do not multiply");
    let bytes = 4 * (left.len() + right.len() + out.len());
    span!("dense_product", MultiplyAdd: rows * depth * cols, bytes: bytes);

    let left_strides = Strides::dense(rows, depth, left_is_transposed);
    let right_strides = Strides::dense(depth, cols, right_is_transposed);
    let out_strides = Strides::dense(rows, cols, false);
    // SAFETY: each slice holds exactly its matrix, the strides are those of a dense layout, and `out` is borrowed
    // exclusively.
    unsafe {
        matrixmultiply::sgemm(
            rows,
            depth,
            cols,
            1.0,
            left.as_ptr(),
            left_strides.row,
            left_strides.col,
            right.as_ptr(),
            right_strides.row,
            right_strides.col,
            0.0,
            out.as_mut_ptr(),
            out_strides.row,
            out_strides.col,
        )
    }
}

/// The values from one row to the next, and from one column to the next.
struct Strides {
    row: isize,
    col: isize,
}

impl Strides {
    fn dense(rows: usize, cols: usize, transposed: bool) -> Self {
        if transposed { Self { row: 1, col: rows as isize } } else { Self { row: cols as isize, col: 1 } }
    }
}

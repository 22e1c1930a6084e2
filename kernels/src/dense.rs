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
    let sizes = [rows.checked_mul(depth), depth.checked_mul(cols), rows.checked_mul(cols)];
    assert_eq!([left.0.len(), right.0.len(), out.len()].map(Some), sizes, "the shapes do not multiply");
    let bytes = 4 * (left.0.len() + right.0.len() + out.len());
    span!("dense_product", MultiplyAdd: rows * depth * cols, bytes: bytes);
    let strides = |transposed: bool, rows: usize, cols: usize| {
        if transposed { (1, rows as isize) } else { (cols as isize, 1) }
    };
    let (a, b) = (strides(left.1, rows, depth), strides(right.1, depth, cols));
    let (left, right, out) = (left.0.as_ptr(), right.0.as_ptr(), out.as_mut_ptr());
    // SAFETY: each slice holds exactly its matrix, the strides are those of a dense layout, and `out`
    // is borrowed exclusively.
    unsafe {
        matrixmultiply::sgemm(
            rows,
            depth,
            cols,
            1.0,
            left,
            a.0,
            a.1,
            right,
            b.0,
            b.1,
            0.0,
            out,
            cols as isize,
            1,
        )
    }
}

//! The owned matrix and the pointer views. `scripts/sanitize-kernels` also checks what these tests touch.

use frbm_kernels::*;
use itertools::iproduct;

use crate::{Random, shapes};

/// What lies between the rows of a [`Padded`]. A kernel that read it would give NaN.
const GAP: f32 = f32::NAN;

/// A matrix with gaps between its rows, whose allocation ends with its last row.
struct Padded {
    data: Box<[f32]>,
    rows: usize,
    cols: usize,
    stride: usize,
}

impl Padded {
    fn copy_of(source: &Matrix, gap: usize) -> Self {
        let rows: Vec<&[f32]> = (0..source.rows()).map(|row| source.row(row)).collect();
        let data = rows.join(&vec![GAP; gap][..]).into();
        Self { data, rows: source.rows(), cols: source.cols(), stride: source.cols() + gap }
    }

    fn view(&self) -> MatRef<'_> {
        MatRef::strided(&self.data, self.rows, self.cols, self.stride)
    }

    fn view_mut(&mut self) -> MatMut<'_> {
        MatMut::strided(&mut self.data, self.rows, self.cols, self.stride)
    }

    /// The gaps too.
    fn bits(&self) -> Vec<u32> {
        self.data.iter().map(|value| value.to_bits()).collect()
    }
}

/// A kernel from `left` (rows × depth) and `right` (cols × depth) to `out` (rows × cols).
type Kernel = fn(Isa, MatRef<'_>, MatRef<'_>, MatMut<'_>);

const KERNELS: [(&str, Kernel); 5] = [
    ("multiply_add", |isa, left, right, out| multiply_add(isa, left, right.t(), out)),
    ("multiply_bytes", |isa, left, right, out| {
        let mut rows = ByteRows::default();
        rows.set(isa, left);
        let mut packed = PackedBytes::default();
        packed.set(isa, right.t());
        multiply_bytes(isa, &rows, &packed, out);
    }),
    ("hidden_product", |isa, drives, inputs, out| {
        let words = WordFactors::new(isa, inputs, &vec![0.0; inputs.rows()]);
        hidden_product(&ContextFactors::new(isa, drives), &words, out);
    }),
    ("hidden_gradient", |isa, drives, inputs, mut out| {
        let mut of_drives = Matrix::zeros(drives.rows(), drives.cols());
        let mut of_inputs = Matrix::zeros(inputs.rows(), inputs.cols());
        hidden_gradient(isa, drives, inputs, out.view(), of_drives.view_mut(), of_inputs.view_mut());
        multiply(isa, of_drives.view(), of_inputs.view().t(), out.reborrow());
    }),
    ("dropout_rows", |isa, _, _, out| dropout_rows(isa, out, 0.5, &mut Random::new(0).0)),
];

#[test]
fn strides_change_no_bit_and_gaps_are_left_alone() {
    let mut random = Random::new(1);
    for [rows, depth, cols] in shapes(&mut random).into_iter().step_by(4) {
        let gap = 1 + random.below(20);
        let mut matrix = |rows, cols| Matrix::from_fn(rows, cols, |_, _| random.unit() as f32);
        let left = matrix(rows, depth);
        let right = matrix(cols, depth);
        let start = matrix(rows, cols);
        for (isa, (name, kernel)) in iproduct!(Isa::available(), KERNELS) {
            let mut expected = start.clone();
            kernel(isa, left.view(), right.view(), expected.view_mut());
            let mut out = Padded::copy_of(&start, gap);
            kernel(
                isa,
                Padded::copy_of(&left, gap).view(),
                Padded::copy_of(&right, gap).view(),
                out.view_mut(),
            );
            assert!(
                out.bits() == Padded::copy_of(&expected, gap).bits(),
                "{name}, {isa}, {rows} {depth} {cols}"
            );
        }
    }
}

#[test]
fn the_parts_of_a_split_view_are_written_at_once_by_different_threads() {
    const ROWS: usize = 3;
    const COLS: usize = 21;
    let ones = Matrix::from_fn(ROWS, COLS, |_, _| 1.0);
    for (isa, at_row, at_col) in iproduct!(Isa::available(), 0..=ROWS, [0, 1, 9, 17, COLS]) {
        let mut out = Padded::copy_of(&Matrix::zeros(ROWS, COLS), 2);
        let (top, bottom) = out.view_mut().split_rows(at_row);
        let (left, right) = bottom.split_cols(at_col);
        std::thread::scope(|scope| {
            for (part, value) in [(top, 1.0), (left, 2.0), (right, 3.0)] {
                let ones = ones.view().slice_rows(0..part.rows()).slice_cols(0..part.cols());
                scope.spawn(move || add_rows(isa, part, value, ones));
            }
        });
        let expected = Matrix::from_fn(ROWS, COLS, |row, col| match (row < at_row, col < at_col) {
            (true, _) => 1.0,
            (false, true) => 2.0,
            (false, false) => 3.0,
        });
        assert_eq!(out.bits(), Padded::copy_of(&expected, 2).bits(), "{isa}, {at_row}, {at_col}");
    }
}

#[test]
fn a_view_beyond_its_data_is_refused() {
    let short_data = [2, 3, 4];
    let overlapping_rows = [2, 3, 2];
    let overflowing_stride = [3, 1, usize::MAX / 2 + 1];
    let overflowing_end = [2, 2, usize::MAX];
    for [rows, cols, stride] in [short_data, overlapping_rows, overflowing_stride, overflowing_end] {
        assert!(std::panic::catch_unwind(|| MatRef::strided(&[0.0; 6], rows, cols, stride).rows()).is_err());
        assert!(
            std::panic::catch_unwind(|| MatMut::strided(&mut [0.0; 6], rows, cols, stride).rows()).is_err()
        );
    }
}

#[test]
fn reshaping_keeps_rows_of_the_same_length_and_zeroes_the_rest() {
    let mut matrix = Matrix::from_fn(3, 2, |_, _| 7.0);
    matrix.reshape_for_overwrite(1, 2);
    matrix.reshape(3, 2);
    assert!(matrix.values().eq([7.0, 7.0, 0.0, 0.0, 0.0, 0.0]));
    matrix.reshape(2, 3);
    assert_eq!(matrix, Matrix::zeros(2, 3));
}

#[test]
fn a_matrix_takes_the_bytes_that_it_says() {
    for cols in [1, 16, 17, 256, 1000] {
        let matrix = Matrix::zeros(2, cols);
        let row_bytes = matrix.row(1).as_ptr().addr() - matrix.row(0).as_ptr().addr();
        assert_eq!(Matrix::bytes_for(5, cols), 5 * row_bytes as u64);
    }
    assert_eq!(Matrix::bytes_for(usize::MAX, usize::MAX), u64::MAX);
}

#[cfg(feature = "ndarray")]
mod from_ndarray {
    use ndarray::{Array2, s};

    use super::*;

    fn numbered() -> Array2<f32> {
        Array2::from_shape_fn((5, 7), |(row, col)| (10 * row + col) as f32)
    }

    #[test]
    fn row_major_views_have_the_same_values() {
        let array = numbered();
        let first_row = array.row(0);
        for view in [
            array.view(),
            array.slice(s![1..;2, 2..5]),
            array.slice(s![.., 6..;3]),
            array.slice(s![4..;-1, ..]),
            array.slice(s![..0, ..]),
            array.slice(s![.., ..0]),
            first_row.broadcast((3, 7)).unwrap(),
        ] {
            let matrix = MatRef::try_from(view).unwrap();
            assert_eq!((matrix.rows(), matrix.cols()), view.dim());
            for row in 0..matrix.rows() {
                assert_eq!(matrix.row(row), view.row(row).to_vec());
            }
        }
    }

    #[test]
    fn a_mutable_view_writes_only_its_own_values() {
        let mut array = numbered();
        let mut expected = numbered();
        MatMut::try_from(array.slice_mut(s![..;2, 3..])).unwrap().fill(-1.0);
        expected.slice_mut(s![..;2, 3..]).fill(-1.0);
        assert_eq!(array, expected);
    }

    #[test]
    fn interleaved_mutable_views_are_written_at_once() {
        let ones = Matrix::from_fn(5, 7, |_, _| 1.0);
        let even_rows = s![..;2, ..];
        let odd_rows = s![1..;2, ..];
        for isa in Isa::available() {
            let mut array = Array2::zeros((5, 7));
            let (even, odd) = array.multi_slice_mut((even_rows, odd_rows));
            std::thread::scope(|scope| {
                for (part, value) in [(even, 1.0), (odd, 2.0)] {
                    let part = MatMut::try_from(part).unwrap();
                    let ones = ones.view().slice_rows(0..part.rows());
                    scope.spawn(move || add_rows(isa, part, value, ones));
                }
            });
            assert_eq!(array, Array2::from_shape_fn((5, 7), |(row, _)| (1 + row % 2) as f32), "{isa}");
        }
    }

    #[test]
    fn other_layouts_are_refused_but_an_operand_may_be_column_major() {
        let mut array = numbered();
        assert!(MatRef::try_from(array.t()).is_err());
        assert_eq!(Operand::try_from(array.t()).unwrap().shape(), (7, 5));
        for slice in [s![..;-1, ..], s![.., ..;-1], s![.., ..;2]] {
            assert!(Operand::try_from(array.slice(slice)).is_err());
            assert!(MatMut::try_from(array.slice_mut(slice)).is_err());
        }
    }
}

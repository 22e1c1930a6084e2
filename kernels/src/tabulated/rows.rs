//! The rows of the tables: drives in fixed point, and the exps of inputs as the top half of an `f32`.

use bytemuck::{Pod, Zeroable};

use crate::{
    Isa,
    dispatch::dispatch,
    math::{exp_bounded, within},
    meter::span,
    simd::{FloatVector, IntVector, MAX_LANES, Simd},
};

/// A drive is kept in steps of 2⁻⁹, so 16 bits reach ±64. Past that a unit is saturated anyway.
const DRIVE_STEPS: f32 = 512.0;
/// Inputs are kept within ±this, so that four units' factors multiply to at most e⁸⁰, which `f32` holds.
const INPUT_LIMIT: f32 = 20.0;

/// A cache line of a tabulated row.
///
/// Lane i has unit i in its low half and unit 16 + i in its high half. So a shift or a mask unpacks a
/// vector of neighbouring units, with no shuffle, and the layout is the same at every level.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct TableLine([i32; MAX_LANES]);

impl TableLine {
    /// The units in a line. A row of H units takes `H.div_ceil(UNITS)` lines.
    pub const UNITS: usize = 2 * MAX_LANES;

    #[inline(always)]
    pub(super) fn load<S: Simd>(&self, simd: S, lane: usize) -> S::Ints {
        simd.load_ints(&self.0[lane..])
    }
}

pub(super) fn check_row(units: usize, row: &[TableLine]) {
    assert_eq!(row.len(), units.div_ceil(TableLine::UNITS), "the row is not of this many units");
}

/// Rounds a word's share of a drive to a multiple of 2⁻⁹, within ±64.
pub fn tabulate_drive(isa: Isa, values: &[f32], out: &mut [TableLine]) {
    check_row(values.len(), out);
    span!("tabulate_drive", MultiplyAdd: values.len(), bytes: 6 * values.len());
    dispatch!(isa, simd => tabulate::<_, false>(simd, values, out))
}

/// Rounds the exp of a word's input g to 8 significant bits, with g kept within ±20.
pub fn tabulate_input(isa: Isa, values: &[f32], out: &mut [TableLine]) {
    check_row(values.len(), out);
    span!("tabulate_input", Exp: values.len(), bytes: 6 * values.len());
    dispatch!(isa, simd => tabulate::<_, true>(simd, values, out))
}

#[inline(always)]
fn tabulate<S: Simd, const IS_INPUT: bool>(simd: S, values: &[f32], out: &mut [TableLine]) {
    for (values, line) in values.chunks(TableLine::UNITS).zip(out) {
        for lane in (0..MAX_LANES).step_by(S::LANES) {
            let low = encode::<_, IS_INPUT>(simd, values, lane);
            let high = encode::<_, IS_INPUT>(simd, values, MAX_LANES + lane);
            simd.join_halves(low, high).store_ints(&mut line.0[lane..]);
        }
    }
}

/// The 16 bits of each value from `first` on. Past the end, the values are zero.
#[inline(always)]
fn encode<S: Simd, const IS_INPUT: bool>(simd: S, values: &[f32], first: usize) -> S::Ints {
    let values = simd.load_or(values.get(first..).unwrap_or_default(), 0.0);
    if IS_INPUT {
        let exps = exp_bounded(simd, within(simd, values, INPUT_LIMIT));
        // Half of the last bit that is kept, so that the shift rounds to the nearest.
        (exps.to_bits() + simd.splat_int(1 << 15)).shift_right(16)
    } else {
        within(simd, values * simd.splat(DRIVE_STEPS), i16::MAX.into()).round()
    }
}

/// The exps in the low halves and those in the high halves of a vector that [`tabulate_input`] wrote.
#[inline(always)]
pub(super) fn unpack_input<S: Simd>(simd: S, packed: S::Ints) -> [S::Floats; 2] {
    let [low, high] = halves_on_top(simd, packed);
    [low.reinterpret_as_floats(), high.reinterpret_as_floats()]
}

/// The low halves and the high halves, each at the top of its lane with zeros below.
#[inline(always)]
fn halves_on_top<S: Simd>(simd: S, packed: S::Ints) -> [S::Ints; 2] {
    [packed.shift_left(16), packed & simd.splat_int(!0xffff)]
}

/// `out = Σ rows`, for rows that [`tabulate_drive`] wrote. The sum is exact, but stops at ±64.
pub fn sum_drives(isa: Isa, rows: &[&[TableLine]], out: &mut [f32]) {
    span!("sum_drives", MultiplyAdd: out.len(), bytes: (2 * rows.len() + 4) * out.len());
    rows.iter().for_each(|row| check_row(out.len(), row));
    dispatch!(isa, simd => {
        // Several lines at a time, so that the loop over the rows costs little beside their loads.
        const LINES: usize = 2;
        let mut line = 0;
        let mut groups = out.chunks_exact_mut(LINES * TableLine::UNITS);
        for out in &mut groups {
            sum_lines::<_, LINES>(simd, rows, line, out);
            line += LINES;
        }
        for (line, out) in (line..).zip(groups.into_remainder().chunks_mut(TableLine::UNITS)) {
            let mut whole = [0.0; TableLine::UNITS];
            sum_lines::<_, 1>(simd, rows, line, &mut whole);
            out.copy_from_slice(&whole[..out.len()]);
        }
    })
}

/// Sums `LINES` lines of each row, from line `first`.
#[inline(always)]
fn sum_lines<S: Simd, const LINES: usize>(simd: S, rows: &[&[TableLine]], first: usize, out: &mut [f32]) {
    /// The vectors in a line at the narrowest level.
    const MOST_VECTORS: usize = 4;
    let vectors = MAX_LANES / S::LANES;
    let mut sums = [[simd.splat_int(0); MOST_VECTORS]; LINES];
    for row in rows {
        let lines = &row[first..first + LINES];
        for line in 0..LINES {
            for v in 0..vectors {
                sums[line][v] = sums[line][v].add_halves_saturating(lines[line].load(simd, v * S::LANES));
            }
        }
    }

    // Each half is moved to the top of its lane, which keeps its sign and multiplies it by 2¹⁶.
    let step = simd.splat(1.0 / (65536.0 * DRIVE_STEPS));
    for line in 0..LINES {
        for v in 0..vectors {
            let out = &mut out[line * TableLine::UNITS + v * S::LANES..];
            let [low, high] = halves_on_top(simd, sums[line][v]);
            (low.to_floats() * step).store(out);
            (high.to_floats() * step).store(&mut out[MAX_LANES..]);
        }
    }
}

//! The rows of the tables: drives in fixed point, and the exps of inputs as the top half of an `f32`.

use bytemuck::{Pod, Zeroable};

use crate::{
    Isa,
    isa::dispatch,
    math::exp_bounded,
    meter::span,
    simd::{IntVector, MAX_LANES, Vector},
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
    pub(super) fn load<V: Vector>(&self, lane: usize) -> V::Ints {
        V::load_ints(&self.0[lane..])
    }
}

pub(super) fn check_row(units: usize, row: &[TableLine]) {
    assert_eq!(row.len(), units.div_ceil(TableLine::UNITS), "the row is not of this many units");
}

/// Rounds a word's share of a drive to a multiple of 2⁻⁹, within ±64.
pub fn tabulate_drive(isa: Isa, values: &[f32], out: &mut [TableLine]) {
    check_row(values.len(), out);
    span!("tabulate_drive", MultiplyAdd: values.len(), bytes: 6 * values.len());
    dispatch!(isa, V => tabulate::<V, false>(values, out))
}

/// Rounds the exp of a word's input g to 8 significant bits, with g kept within ±20.
pub fn tabulate_input(isa: Isa, values: &[f32], out: &mut [TableLine]) {
    check_row(values.len(), out);
    span!("tabulate_input", Exp: values.len(), bytes: 6 * values.len());
    dispatch!(isa, V => tabulate::<V, true>(values, out))
}

#[inline(always)]
fn tabulate<V: Vector, const IS_INPUT: bool>(values: &[f32], out: &mut [TableLine]) {
    for (values, line) in values.chunks(TableLine::UNITS).zip(out) {
        for lane in (0..MAX_LANES).step_by(V::LANES) {
            let low = encode::<V, IS_INPUT>(values, lane);
            let high = encode::<V, IS_INPUT>(values, MAX_LANES + lane);
            V::store_ints(low & V::Ints::splat(0xffff) | high.shift_left(16), &mut line.0[lane..]);
        }
    }
}

/// The 16 bits of each value from `first` on. Past the end, the values are zero.
#[inline(always)]
fn encode<V: Vector, const IS_INPUT: bool>(values: &[f32], first: usize) -> V::Ints {
    let values = V::load_or(values.get(first..).unwrap_or_default(), 0.0);
    if IS_INPUT {
        let exps = exp_bounded(within(values, INPUT_LIMIT));
        // Half of the last bit that is kept, so that the shift rounds to the nearest.
        (exps.to_bits() + V::Ints::splat(1 << 15)).shift_right(16)
    } else {
        within(values * V::splat(DRIVE_STEPS), i16::MAX.into()).round()
    }
}

#[inline(always)]
pub(super) fn within<V: Vector>(values: V, limit: f32) -> V {
    values.max(V::splat(-limit)).min(V::splat(limit))
}

/// The exps in the low halves and those in the high halves of a vector that [`tabulate_input`] wrote.
#[inline(always)]
pub(super) fn unpack_input<V: Vector>(packed: V::Ints) -> [V; 2] {
    [V::from_bits(packed.shift_left(16)), V::from_bits(packed & V::Ints::splat(!0xffff))]
}

/// `out = Σ rows`, for rows that [`tabulate_drive`] wrote. The sum is exact, but stops at ±64.
pub fn sum_drives(isa: Isa, rows: &[&[TableLine]], out: &mut [f32]) {
    span!("sum_drives", MultiplyAdd: out.len(), bytes: (2 * rows.len() + 4) * out.len());
    rows.iter().for_each(|row| check_row(out.len(), row));
    dispatch!(isa, V => {
        // Several lines at a time, so that the loop over the rows costs little beside their loads.
        const LINES: usize = 2;
        let mut line = 0;
        let mut groups = out.chunks_exact_mut(LINES * TableLine::UNITS);
        for out in &mut groups {
            sum_lines::<V, LINES>(rows, line, out);
            line += LINES;
        }
        for (line, out) in (line..).zip(groups.into_remainder().chunks_mut(TableLine::UNITS)) {
            let mut whole = [0.0; TableLine::UNITS];
            sum_lines::<V, 1>(rows, line, &mut whole);
            out.copy_from_slice(&whole[..out.len()]);
        }
    })
}

#[inline(always)]
fn sum_lines<V: Vector, const LINES: usize>(rows: &[&[TableLine]], first: usize, out: &mut [f32]) {
    /// A line at the narrowest level.
    const MOST_VECTORS: usize = 4;
    let vectors = MAX_LANES / V::LANES;
    let mut sums = [[V::Ints::splat(0); MOST_VECTORS]; LINES];
    for row in rows {
        let lines = &row[first..first + LINES];
        for line in 0..LINES {
            for v in 0..vectors {
                sums[line][v] = sums[line][v].add_halves_saturating(lines[line].load::<V>(v * V::LANES));
            }
        }
    }

    // Each half is moved to the top of its lane, which keeps its sign and multiplies it by 2¹⁶.
    let step = V::splat(1.0 / (65536.0 * DRIVE_STEPS));
    for line in 0..LINES {
        for v in 0..vectors {
            let out = &mut out[line * TableLine::UNITS + v * V::LANES..];
            (V::from_ints(sums[line][v].shift_left(16)) * step).store(out);
            (V::from_ints(sums[line][v] & V::Ints::splat(!0xffff)) * step).store(&mut out[MAX_LANES..]);
        }
    }
}

//! One context's hidden units, and what tabulated words make of them.

use std::f32::consts::LOG2_E;

use super::rows::{TableLine, check_row, unpack_input, within};
use crate::{
    Isa, Matrix,
    hidden::LaneProducts,
    isa::dispatch,
    math::{EXPONENT_BIAS, MANTISSA_BITS, polynomial},
    meter::span,
    prefetch,
    simd::{IntVector, MAX_LANES, Vector},
};

/// The words whose products share each load of p and q. Their sums and those four vectors fill 16 registers.
const WORDS: usize = 5;
/// The lines after which a product's exponent is moved out. A line gives each lane two factors.
const RUN_LINES: usize = 2;

/// The probability that each hidden unit is on, and that it is off, before any word is seen.
#[derive(Clone, Debug, Default)]
pub struct HiddenUnits {
    units: usize,
    /// p and q, each padded to whole lines with units that are off.
    on: Matrix,
    off: Matrix,
}

impl HiddenUnits {
    /// Takes p = σ(`drive`), as if each value were up to 1e-4 off. It allocates only to grow.
    ///
    /// `upcoming` are rows that the caller will need next, or none. They are prefetched a line at a time, so
    /// that the wait for memory and the arithmetic overlap.
    pub fn set(&mut self, isa: Isa, drive: &[f32], upcoming: &[&[TableLine]]) {
        span!("HiddenUnits::set", MultiplyAdd: 7 * drive.len(), bytes: 12 * drive.len());
        self.units = drive.len();
        let padded = self.units.next_multiple_of(TableLine::UNITS);
        self.on.reshape(1, padded);
        self.off.reshape(1, padded);
        let on = self.on.row_mut(0)[..padded].as_chunks_mut().0;
        let off = self.off.row_mut(0)[..padded].as_chunks_mut().0;
        let (whole_lines, rest) = drive.as_chunks();
        dispatch!(isa, V => {
            for (line, drive) in whole_lines.iter().enumerate() {
                prefetch_line(upcoming, line);
                set_line::<V>(drive, &mut on[line], &mut off[line]);
            }
            if !rest.is_empty() {
                let line = whole_lines.len();
                let mut drive = [f32::NEG_INFINITY; TableLine::UNITS];
                drive[..rest.len()].copy_from_slice(rest);
                prefetch_line(upcoming, line);
                set_line::<V>(&drive, &mut on[line], &mut off[line]);
            }
        })
    }

    /// p.
    pub fn probabilities(&self) -> &[f32] {
        if self.units == 0 { &[] } else { &self.on.row(0)[..self.units] }
    }

    /// Each word's gain, from its row as [`tabulate_input`](crate::tabulate_input) wrote it. The table's
    /// rounding moves a gain by at most 2⁻⁸·Σ_j σ(u_j + g_j), and typically by a hundredth of that.
    /// `upcoming` is as in [`set`](Self::set).
    pub fn gains(&self, isa: Isa, words: &[&[TableLine]], out: &mut [f32], upcoming: &[&[TableLine]]) {
        assert_eq!(words.len(), out.len(), "the lengths differ");
        let bytes = (2 * out.len() + 8) * self.units;
        span!("HiddenUnits::gains", MultiplyAdd: 2 * out.len() * self.units, bytes: bytes);
        words.iter().for_each(|row| check_row(self.units, row));
        dispatch!(isa, V => for (words, out) in words.chunks(WORDS).zip(out.chunks_mut(WORDS)) {
            match words.len() {
                1 => self.gains_of::<V, 1>(words, out, upcoming),
                2 => self.gains_of::<V, 2>(words, out, upcoming),
                3 => self.gains_of::<V, 3>(words, out, upcoming),
                4 => self.gains_of::<V, 4>(words, out, upcoming),
                _ => self.gains_of::<V, WORDS>(words, out, upcoming),
            }
        })
    }

    /// `out = σ(u + g)`: the hidden probabilities once a word has been seen.
    pub fn after_word(&self, isa: Isa, word: &[TableLine], out: &mut [f32]) {
        assert_eq!(out.len(), self.units, "the hidden sizes differ");
        check_row(self.units, word);
        span!("HiddenUnits::after_word", Divide: out.len(), bytes: 14 * out.len());
        dispatch!(isa, V => for (index, line) in word.iter().enumerate() {
            for lane in (0..MAX_LANES).step_by(V::LANES) {
                let exps = unpack_input::<V>(line.load::<V>(lane));
                for half in 0..2 {
                    let unit = index * TableLine::UNITS + half * MAX_LANES + lane;
                    let on = V::load(&self.on.row(0)[unit..]) * exps[half];
                    let probability = on / (on + V::load(&self.off.row(0)[unit..]));
                    probability.store_some(out.get_mut(unit..).unwrap_or_default());
                }
            }
        })
    }

    #[inline(always)]
    fn gains_of<V: Vector, const N: usize>(
        &self,
        words: &[&[TableLine]],
        out: &mut [f32],
        upcoming: &[&[TableLine]],
    ) {
        let lines = self.units.div_ceil(TableLine::UNITS);
        let on = &self.on.row(0).as_chunks::<{ TableLine::UNITS }>().0[..lines];
        let off = &self.off.row(0).as_chunks::<{ TableLine::UNITS }>().0[..lines];
        // Cutting first spares the loop its bounds checks.
        let mut rows: [&[TableLine]; N] = [&[]; N];
        for word in 0..N {
            rows[word] = &words[word][..lines];
        }

        let mut products = [LaneProducts::<V>::one(); N];
        let mut first = 0;
        while first + RUN_LINES <= lines {
            for line in first..first + RUN_LINES {
                prefetch_line(upcoming, line);
            }
            multiply_run::<V, N, RUN_LINES>(&mut products, on, off, rows, first);
            first += RUN_LINES;
        }
        for line in first..lines {
            prefetch_line(upcoming, line);
            multiply_run::<V, N, 1>(&mut products, on, off, rows, line);
        }
        for word in 0..N {
            out[word] = products[word].ln().reduce_add();
        }
    }
}

#[inline(always)]
fn prefetch_line(rows: &[&[TableLine]], line: usize) {
    for row in rows {
        if let Some(line) = row.get(line) {
            prefetch(std::slice::from_ref(line));
        }
    }
}

type Line = [f32; TableLine::UNITS];

#[inline(always)]
fn set_line<V: Vector>(drive: &Line, on: &mut Line, off: &mut Line) {
    for v in 0..TableLine::UNITS / V::LANES {
        let unit = v * V::LANES;
        let odds_off = coarse_exp_of_minus(V::load(&drive[unit..]));
        let probability = V::splat(1.0) / (V::splat(1.0) + odds_off);
        probability.store(&mut on[unit..]);
        // Not 1 − p, which would round a small q away.
        (odds_off * probability).store(&mut off[unit..]);
    }
}

/// e⁻ˣ within 1e-4 relatively, for x kept within ±64. That is well under a tabulated drive's own rounding,
/// and its chain of dependent operations is half as long as the full exp's.
///
/// 1. Write −x·log₂e as n + f, with a whole n and |f| ≤ ½.
/// 2. Take 2ᶠ by a cubic.
/// 3. Multiply by 2ⁿ, which is n in a float's exponent field.
#[inline(always)]
fn coarse_exp_of_minus<V: Vector>(x: V) -> V {
    /// The cubic with the least relative error against 2ᶠ, highest power first.
    const CUBIC: [f32; 4] = [0.055_171_67, 0.242_611_12, 0.693_260_97, 0.999_928_06];
    /// Adding 1.5·2²³ rounds to an integer, and leaves the exponent field of 2ⁿ in the low bits.
    const ROUNDER: f32 = ((3 << 22) + EXPONENT_BIAS) as f32;

    let x = within(x, 64.0);
    let rounded = x.mul_add(V::splat(-LOG2_E), V::splat(ROUNDER));
    let fraction = x.mul_add(V::splat(-LOG2_E), V::splat(ROUNDER) - rounded);
    polynomial(fraction, CUBIC) * V::from_bits(rounded.to_bits().shift_left(MANTISSA_BITS))
}

/// Multiplies each word's product by its factors q + p·exp(g) in `LINES` lines from `first`.
#[inline(always)]
fn multiply_run<V: Vector, const N: usize, const LINES: usize>(
    products: &mut [LaneProducts<V>; N],
    on: &[Line],
    off: &[Line],
    rows: [&[TableLine]; N],
    first: usize,
) {
    for v in 0..MAX_LANES / V::LANES {
        let lane = v * V::LANES;
        for word in 0..N {
            let mut run = V::splat(1.0);
            for line in 0..LINES {
                let line = first + line;
                let [low, high] = unpack_input::<V>(rows[word][line].load::<V>(lane));
                let low = low.mul_add(V::load(&on[line][lane..]), V::load(&off[line][lane..]));
                let lane = MAX_LANES + lane;
                let high = high.mul_add(V::load(&on[line][lane..]), V::load(&off[line][lane..]));
                run = run * (low * high);
            }
            products[word].multiply(run);
        }
    }
}

//! One context's hidden units, and what tabulated words make of them.

use std::f32::consts::LOG2_E;

use bytemuck::{Pod, Zeroable};

use super::rows::{TableLine, check_row, unpack_input};
use crate::{
    Isa,
    dispatch::dispatch,
    hidden::LaneProducts,
    math::{EXPONENT_BIAS, MANTISSA_BITS, ROUNDER, polynomial, within},
    meter::span,
    prefetch,
    simd::{FloatVector, IntVector, MAX_LANES, Simd},
};

/// The words whose products share each load of p and q. Their sums and those four vectors fill 16 registers.
const WORDS: usize = 5;
/// The lines after which a product's exponent is moved out. A line gives each lane two factors, and the
/// table's limit on inputs allows four.
const RUN_LINES: usize = 2;

/// A float for each unit of a [`TableLine`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; TableLine::UNITS]);

/// The probability that each hidden unit is on, and that it is off, before any word is seen.
#[derive(Clone, Debug, Default)]
pub struct HiddenUnits {
    units: usize,
    /// p and q, each padded to whole lines with units that are off.
    on: Vec<Line>,
    off: Vec<Line>,
}

impl HiddenUnits {
    /// Takes p = σ(`drive`), as if each value were up to 1e-4 off. It allocates only to grow.
    ///
    /// `upcoming` are rows that the caller will need next, or none. They are prefetched a line at a time, so
    /// that the wait for memory and the arithmetic overlap.
    pub fn set(&mut self, isa: Isa, drive: &[f32], upcoming: &[&[TableLine]]) {
        span!("HiddenUnits::set", MultiplyAdd: 7 * drive.len(), bytes: 12 * drive.len());
        self.units = drive.len();
        let lines = self.units.div_ceil(TableLine::UNITS);
        self.on.resize(lines, Line::zeroed());
        self.off.resize(lines, Line::zeroed());
        let on = &mut self.on[..lines];
        let off = &mut self.off[..lines];
        let (whole_lines, rest) = drive.as_chunks();
        dispatch!(isa, simd => {
            for (line, drive) in whole_lines.iter().enumerate() {
                prefetch_line(upcoming, line);
                set_line(simd, drive, &mut on[line], &mut off[line]);
            }
            if !rest.is_empty() {
                let line = whole_lines.len();
                let mut drive = [f32::NEG_INFINITY; TableLine::UNITS];
                drive[..rest.len()].copy_from_slice(rest);
                prefetch_line(upcoming, line);
                set_line(simd, &drive, &mut on[line], &mut off[line]);
            }
        })
    }

    /// p.
    pub fn probabilities(&self) -> &[f32] {
        &bytemuck::must_cast_slice(&self.on)[..self.units]
    }

    /// Each word's gain, from its row as [`tabulate_input`](crate::tabulate_input) wrote it. The table's
    /// rounding moves a gain by at most 2⁻⁸·Σ_j σ(u_j + g_j), and typically by a hundredth of that.
    /// `upcoming` is as in [`set`](Self::set).
    pub fn gains(&self, isa: Isa, words: &[&[TableLine]], out: &mut [f32], upcoming: &[&[TableLine]]) {
        assert_eq!(words.len(), out.len(), "the lengths differ");
        let bytes = (2 * out.len() + 8) * self.units;
        span!("HiddenUnits::gains", MultiplyAdd: 2 * out.len() * self.units, bytes: bytes);
        words.iter().for_each(|row| check_row(self.units, row));
        dispatch!(isa, simd => for (words, out) in words.chunks(WORDS).zip(out.chunks_mut(WORDS)) {
            match words.len() {
                1 => self.gains_of::<_, 1>(simd, words, out, upcoming),
                2 => self.gains_of::<_, 2>(simd, words, out, upcoming),
                3 => self.gains_of::<_, 3>(simd, words, out, upcoming),
                4 => self.gains_of::<_, 4>(simd, words, out, upcoming),
                _ => self.gains_of::<_, WORDS>(simd, words, out, upcoming),
            }
        })
    }

    /// `out = σ(u + g)`: the hidden probabilities once a word has been seen.
    pub fn after_word(&self, isa: Isa, word: &[TableLine], out: &mut [f32]) {
        assert_eq!(out.len(), self.units, "the hidden sizes differ");
        check_row(self.units, word);
        span!("HiddenUnits::after_word", Divide: out.len(), bytes: 14 * out.len());
        dispatch!(isa, simd => for (index, line) in word.iter().enumerate() {
            for lane in (0..MAX_LANES).step_by(simd.lanes()) {
                let exps = unpack_input(simd, line.load(simd, lane));
                for half in 0..2 {
                    let unit = half * MAX_LANES + lane;
                    let on = simd.load(&self.on[index].0[unit..]) * exps[half];
                    let off = simd.load(&self.off[index].0[unit..]);
                    let out = out.get_mut(index * TableLine::UNITS + unit..).unwrap_or_default();
                    (on / (on + off)).store_some(out);
                }
            }
        })
    }

    /// [`gains`](Self::gains) for exactly `N` words.
    #[inline(always)]
    fn gains_of<S: Simd, const N: usize>(
        &self,
        simd: S,
        words: &[&[TableLine]],
        out: &mut [f32],
        upcoming: &[&[TableLine]],
    ) {
        let lines = self.units.div_ceil(TableLine::UNITS);
        // Cutting everything to one length first spares the loop its bounds checks.
        let on = &self.on[..lines];
        let off = &self.off[..lines];
        let mut rows: [&[TableLine]; N] = [&[]; N];
        for word in 0..N {
            rows[word] = &words[word][..lines];
        }

        let mut products = [LaneProducts::one(simd); N];
        let mut first = 0;
        while first + RUN_LINES <= lines {
            for line in first..first + RUN_LINES {
                prefetch_line(upcoming, line);
            }
            multiply_run::<_, N, RUN_LINES>(simd, &mut products, on, off, rows, first);
            first += RUN_LINES;
        }
        for line in first..lines {
            prefetch_line(upcoming, line);
            multiply_run::<_, N, 1>(simd, &mut products, on, off, rows, line);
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

#[inline(always)]
fn set_line<S: Simd>(simd: S, drive: &[f32; TableLine::UNITS], Line(on): &mut Line, Line(off): &mut Line) {
    for v in 0..TableLine::UNITS / S::LANES {
        let unit = v * S::LANES;
        let odds_off = coarse_exp_of_minus(simd, simd.load(&drive[unit..]));
        let probability = simd.splat(1.0) / (simd.splat(1.0) + odds_off);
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
fn coarse_exp_of_minus<S: Simd>(simd: S, x: S::Floats) -> S::Floats {
    /// The cubic with the least relative error against 2ᶠ, highest power first.
    const CUBIC: [f32; 4] = [0.055_171_67, 0.242_611_12, 0.693_260_97, 0.999_928_06];
    /// Rounds to n, and leaves the exponent field of 2ⁿ in the low bits.
    const TO_FIELD: f32 = (ROUNDER + EXPONENT_BIAS) as f32;

    let x = within(simd, x, 64.0);
    let field = x.mul_add(simd.splat(-LOG2_E), simd.splat(TO_FIELD));
    let minus_n = simd.splat(TO_FIELD) - field;
    let fraction = x.mul_add(simd.splat(-LOG2_E), minus_n);
    polynomial(simd, fraction, CUBIC) * field.to_bits().shift_left(MANTISSA_BITS).reinterpret_as_floats()
}

/// Multiplies each word's product by its factors q + p·exp(g) in `LINES` lines from `first`.
#[inline(always)]
fn multiply_run<S: Simd, const N: usize, const LINES: usize>(
    simd: S,
    products: &mut [LaneProducts<S>; N],
    on: &[Line],
    off: &[Line],
    rows: [&[TableLine]; N],
    first: usize,
) {
    for v in 0..MAX_LANES / S::LANES {
        let lane = v * S::LANES;
        for word in 0..N {
            let mut run = simd.splat(1.0);
            for line in 0..LINES {
                let line = first + line;
                let [low, high] = unpack_input(simd, rows[word][line].load(simd, lane));
                let low = low.mul_add(simd.load(&on[line].0[lane..]), simd.load(&off[line].0[lane..]));
                let lane = MAX_LANES + lane;
                let high = high.mul_add(simd.load(&on[line].0[lane..]), simd.load(&off[line].0[lane..]));
                run = run * (low * high);
            }
            products[word].multiply(run);
        }
    }
}

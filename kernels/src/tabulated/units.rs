//! One context's hidden units, and what tabulated words make of them.

use super::rows::{TableLine, check_row, unpack_input};
use crate::{
    Isa,
    hidden::{LaneProducts, context_factor},
    isa::dispatch,
    matrix::Aligned,
    simd::{MAX_LANES, Vector},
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
    on: Aligned,
    off: Aligned,
}

impl HiddenUnits {
    /// Takes p = σ(`drive`). It allocates only to grow.
    pub fn set(&mut self, isa: Isa, drive: &[f32]) {
        self.units = drive.len();
        let padded = self.padded_units();
        self.on.grow(padded);
        self.off.grow(padded);
        let on = &mut self.on.values_mut()[..padded];
        let off = &mut self.off.values_mut()[..padded];
        dispatch!(isa, V => {
            let outs = on.chunks_exact_mut(V::LANES).zip(off.chunks_exact_mut(V::LANES));
            for (index, (on, off)) in outs.enumerate() {
                let drive = V::load_or(drive.get(index * V::LANES..).unwrap_or_default(), f32::NEG_INFINITY);
                let odds_off = context_factor(drive);
                let probability = V::splat(1.0) / (V::splat(1.0) + odds_off);
                probability.store(on);
                // Not 1 − p, which would round a small q away.
                (odds_off * probability).store(off);
            }
        })
    }

    /// p.
    pub fn probabilities(&self) -> &[f32] {
        &self.on.values()[..self.units]
    }

    /// Each word's gain, from its row as [`tabulate_input`](crate::tabulate_input) wrote it. The table's
    /// rounding moves a gain by at most 2⁻⁸·Σ_j σ(u_j + g_j), and typically by a hundredth of that.
    pub fn gains(&self, isa: Isa, words: &[&[TableLine]], out: &mut [f32]) {
        assert_eq!(words.len(), out.len(), "the lengths differ");
        words.iter().for_each(|row| check_row(self.units, row));
        dispatch!(isa, V => for (words, out) in words.chunks(WORDS).zip(out.chunks_mut(WORDS)) {
            match words.len() {
                1 => self.gains_of::<V, 1>(words, out),
                2 => self.gains_of::<V, 2>(words, out),
                3 => self.gains_of::<V, 3>(words, out),
                4 => self.gains_of::<V, 4>(words, out),
                _ => self.gains_of::<V, WORDS>(words, out),
            }
        })
    }

    /// `out = σ(u + g)`: the hidden probabilities once a word has been seen.
    pub fn after_word(&self, isa: Isa, word: &[TableLine], out: &mut [f32]) {
        assert_eq!(out.len(), self.units, "the hidden sizes differ");
        check_row(self.units, word);
        dispatch!(isa, V => for (index, line) in word.iter().enumerate() {
            for lane in (0..MAX_LANES).step_by(V::LANES) {
                let exps = unpack_input::<V>(line.load::<V>(lane));
                for half in 0..2 {
                    let unit = index * TableLine::UNITS + half * MAX_LANES + lane;
                    let on = V::load(&self.on.values()[unit..]) * exps[half];
                    let probability = on / (on + V::load(&self.off.values()[unit..]));
                    probability.store_some(out.get_mut(unit..).unwrap_or_default());
                }
            }
        })
    }

    fn padded_units(&self) -> usize {
        self.units.next_multiple_of(TableLine::UNITS)
    }

    #[inline(always)]
    fn gains_of<V: Vector, const N: usize>(&self, words: &[&[TableLine]], out: &mut [f32]) {
        let lines = self.units.div_ceil(TableLine::UNITS);
        let on = &self.on.values().as_chunks::<{ TableLine::UNITS }>().0[..lines];
        let off = &self.off.values().as_chunks::<{ TableLine::UNITS }>().0[..lines];
        // Cutting first spares the loop its bounds checks.
        let mut rows: [&[TableLine]; N] = [&[]; N];
        for word in 0..N {
            rows[word] = &words[word][..lines];
        }

        let mut products = [LaneProducts::<V>::one(); N];
        let mut first = 0;
        while first + RUN_LINES <= lines {
            multiply_run::<V, N, RUN_LINES>(&mut products, on, off, rows, first);
            first += RUN_LINES;
        }
        for line in first..lines {
            multiply_run::<V, N, 1>(&mut products, on, off, rows, line);
        }
        for word in 0..N {
            out[word] = products[word].ln().reduce_add();
        }
    }
}

/// Multiplies each word's product by its factors q + p·exp(g) in `LINES` lines from `first`.
#[inline(always)]
fn multiply_run<V: Vector, const N: usize, const LINES: usize>(
    products: &mut [LaneProducts<V>; N],
    on: &[[f32; TableLine::UNITS]],
    off: &[[f32; TableLine::UNITS]],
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

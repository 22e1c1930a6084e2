//! Random streams keyed by (seed, step, item), so that no thread or resumed run shares generator state.

use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

pub(crate) type Stream = Xoshiro256PlusPlus;

/// What a stream is for. Streams of different purposes are unrelated.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Initialize,
    Order,
    Dropout,
    Candidates,
    Chain,
    Generate,
    /// The root of a training step's streams.
    Step,
    Thinning,
    Fit,
}

/// A node in a tree of streams.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Key(u64);

impl Key {
    pub(crate) fn new(seed: u64) -> Self {
        Self(0).child(seed)
    }

    pub(crate) fn child(self, index: u64) -> Self {
        Self(SplitMix64::seed_from_u64(self.0 ^ index.wrapping_mul(0xd1b5_4a32_d192_ed03)).next_u64())
    }

    pub(crate) fn purpose(self, purpose: Purpose) -> Self {
        self.child(purpose as u64)
    }

    pub(crate) fn stream(self, item: usize) -> Stream {
        Stream::seed_from_u64(self.child(item as u64).0)
    }

    /// Where `index` goes in this key's shuffle of `0..len`.
    ///
    /// A Feistel network permutes the next power of two, and is applied again while the result is out
    /// of range. So a shuffled corpus takes no memory, and a resumed run finds its place at once.
    pub(crate) fn shuffled(self, mut index: usize, len: usize) -> usize {
        let bits = len.next_power_of_two().trailing_zeros();
        let (low_bits, high_bits) = (bits / 2, bits - bits / 2);
        let noise =
            |round: u64, half: usize, bits: u32| self.child(4 * half as u64 + round).0 as usize % (1 << bits);
        loop {
            let (mut high, mut low) = (index >> low_bits, index % (1 << low_bits));
            for round in [0, 2] {
                high ^= noise(round, low, high_bits);
                low ^= noise(round + 1, high, low_bits);
            }
            index = high << low_bits | low;
            if index < len {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shuffle_is_a_permutation_that_moves_most_items() {
        for len in (1..70).chain([1023, 1024, 1025]) {
            let mut order: Vec<usize> = (0..len).map(|index| Key::new(7).shuffled(index, len)).collect();
            assert!(len < 1000 || order.iter().enumerate().filter(|&(at, &index)| at == index).count() < 10);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..len));
        }
    }
}

//! Random numbers that depend only on what they are for.
//!
//! A [`Key`] is derived from the seed along a path, such as purpose, step and shard, and each item gets its
//! own [`Stream`] from its key. No generator is shared or saved, so neither the threads nor resuming a run
//! can change a result.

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

    /// The key of this key's `index`th branch, which is unrelated to the other branches.
    pub(crate) fn child(self, index: u64) -> Self {
        /// A large odd number, which spreads a small index over all 64 bits.
        const SPREAD: u64 = 0xd1b5_4a32_d192_ed03;
        let mixed = self.0 ^ index.wrapping_mul(SPREAD);
        Self(SplitMix64::seed_from_u64(mixed).next_u64())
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
        const ROUNDS: u64 = 4;
        let bits = len.next_power_of_two().trailing_zeros();
        let low_bits = bits / 2;
        let high_bits = bits - low_bits;
        // Each round changes one half of the index by a hash of the other half, which can always be undone.
        let hash = |round: u64, half: usize, bits: u32| {
            let key = self.child(ROUNDS * half as u64 + round);
            key.0 as usize % (1 << bits)
        };
        loop {
            let mut high = index >> low_bits;
            let mut low = index % (1 << low_bits);
            for round in (0..ROUNDS).step_by(2) {
                high ^= hash(round, low, high_bits);
                low ^= hash(round + 1, high, low_bits);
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
            let unmoved = order.iter().enumerate().filter(|&(place, &index)| place == index).count();
            assert!(len < 1000 || unmoved < 10);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..len));
        }
    }
}

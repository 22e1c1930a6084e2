//! The n-grams of one order, in an ordered hash table that is 85% full.
//!
//! An n-gram's *key* is its [`Link`], scrambled in a way that can be undone. Its *home* is the slot that lies
//! as far into the table as the key lies into the range of keys. The slots are sorted by key, with gaps, and
//! each n-gram lies at its home or after it. So a search starts at the home and ends at the first key that is
//! not smaller. A missing n-gram costs no more than a present one: about four slots, which is a cache line.
//! The whole key is stored, so two n-grams are never taken for each other.

use std::hint::black_box;

use foldhash::HashMap;

use super::Weights;
use crate::{Error, Result, limits};

/// The share of the homes that are taken once the table has all that it has room for.
const LOAD: f64 = 0.85;
/// The key of a free slot. It is larger than any other, and the last of the sorted slots always has it.
const FREE: u64 = u64::MAX;

/// Where a slot's fields lie among its cells. The key takes the first two.
const LOG10_CELL: usize = 2;
const BACKOFF_CELL: usize = 3;
/// The cells in a cache line.
const LINE_CELLS: usize = 16;

/// 2⁶⁴ over the golden ratio, and its inverse modulo 2⁶⁴.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const INVERSE: u64 = 0xf1de_83e1_9937_733d;
const _: () = assert!(MULTIPLIER.wrapping_mul(INVERSE) == 1);

/// What names an n-gram within its order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Link {
    /// The node of the n-gram without its oldest word.
    pub parent: u32,
    /// That oldest word.
    pub word: u32,
}

impl Link {
    /// Distinct links have distinct keys. Only a parent and a word of `u32::MAX` would give [`FREE`].
    fn key(self) -> u64 {
        scramble(u64::from(self.parent) << 32 | u64::from(self.word), MULTIPLIER)
    }

    fn from_key(key: u64) -> Self {
        let packed = scramble(key, INVERSE);
        Self { parent: (packed >> 32) as u32, word: packed as u32 }
    }
}

/// Spreads every bit over the high ones, and leaves [`FREE`] as it is. The inverse multiplier undoes it.
fn scramble(bits: u64, multiplier: u64) -> u64 {
    let spread = (!bits).wrapping_mul(multiplier);
    let folded = spread ^ (spread >> 32);
    !folded.wrapping_mul(multiplier)
}

/// An n-gram's *node* is the number of its slot. Inserting moves slots, so nodes mean something only once
/// the table is complete.
#[derive(Debug)]
pub(super) struct Table {
    /// The sorted slots, and then those of `pruned`.
    cells: Vec<u32>,
    /// The cells in a slot. The longest n-grams have none for a back-off.
    width: usize,
    /// The slots that can be a key's home. Those after them take the n-grams that are pushed off the end.
    homes: usize,
    /// How many n-grams it may hold before it must grow.
    room: usize,
    /// The nodes of n-grams that the file lacks, but that lie on the way to longer ones.
    pruned: HashMap<u64, u32>,
}

impl Table {
    pub(super) fn new(has_backoffs: bool) -> Self {
        let width = BACKOFF_CELL + usize::from(has_backoffs);
        Self { cells: vec![u32::MAX; width], width, homes: 0, room: 0, pruned: HashMap::default() }
    }

    pub(super) fn room(&self) -> usize {
        self.room
    }

    /// One more than the largest node.
    pub(super) fn slots(&self) -> usize {
        self.cells.len() / self.width
    }

    /// Makes room for so many n-grams in all.
    pub(super) fn grow(&mut self, room: usize) -> Result<()> {
        let homes = (room as f64 / LOAD) as usize + 1;
        check_node(homes)?;
        let cells = (homes + 1) * self.width;
        limits::check_memory("the n-gram model", size_of::<u32>() as u64 * cells as u64)?;
        let grown = Self { cells: vec![u32::MAX; cells], homes, room, pruned: HashMap::default(), ..*self };
        let old = std::mem::replace(self, grown);
        for node in old.nodes() {
            self.insert(old.link(node), old.weights(node))?;
        }
        Ok(())
    }

    /// False if the n-gram is there already.
    pub(super) fn insert(&mut self, link: Link, weights: Weights) -> Result<bool> {
        let key = link.key();
        let slot = self.search(key);
        if self.key(slot) == key {
            return Ok(false);
        }
        // Make room by moving the n-grams up to the next free slot one place on.
        let mut free = slot;
        while self.key(free) != FREE {
            free += 1;
        }
        // The last slot must stay free, so that every search ends.
        if (free + 1) * self.width == self.cells.len() {
            self.add_slot()?;
        }
        if free > slot {
            self.cells.copy_within(slot * self.width..free * self.width, (slot + 1) * self.width);
        }
        self.write(slot, key, weights);
        Ok(true)
    }

    /// Adds an n-gram without a probability to a complete table, moving no other.
    pub(super) fn insert_pruned(&mut self, link: Link) -> Result<u32> {
        let slot = self.add_slot()?;
        self.write(slot, link.key(), Weights::PRUNED);
        self.pruned.try_reserve(1).map_err(|_| too_large())?;
        self.pruned.insert(link.key(), slot as u32);
        Ok(slot as u32)
    }

    #[inline]
    pub(super) fn find(&self, link: Link) -> Option<u32> {
        let key = link.key();
        let slot = self.search(key);
        if self.key(slot) == key { Some(slot as u32) } else { self.pruned.get(&key).copied() }
    }

    /// Brings the slots of many n-grams into the cache. No load here waits for another, so the memory
    /// serves them side by side, where searches would wait for each in turn.
    pub(super) fn warm(&self, links: impl Iterator<Item = Link>) {
        let mut seen = 0;
        for link in links {
            let home = self.home(link.key()) * self.width;
            // A search often runs on into the next cache line.
            let next_line = self.cells.get(home + LINE_CELLS).unwrap_or(&0);
            seen ^= self.cells[home] ^ next_line;
        }
        black_box(seen);
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = u32> {
        (0..self.slots()).filter(|&slot| self.key(slot) != FREE).map(|slot| slot as u32)
    }

    pub(super) fn link(&self, node: u32) -> Link {
        Link::from_key(self.key(node as usize))
    }

    #[inline]
    pub(super) fn weights(&self, node: u32) -> Weights {
        let cells = &self.cells[node as usize * self.width..][..self.width];
        let backoff = cells.get(BACKOFF_CELL).map_or(0.0, |&bits| f32::from_bits(bits));
        Weights { log10: f32::from_bits(cells[LOG10_CELL]), backoff }
    }

    /// Homes rise with the keys, which is what keeps the whole table sorted.
    fn home(&self, key: u64) -> usize {
        ((u128::from(key) * self.homes as u128) >> 64) as usize
    }

    /// The slot that has the key, or where it belongs.
    #[inline]
    fn search(&self, key: u64) -> usize {
        let mut slot = self.home(key);
        while self.key(slot) < key {
            slot += 1;
        }
        slot
    }

    #[inline]
    fn key(&self, slot: usize) -> u64 {
        let halves = &self.cells[slot * self.width..][..2];
        u64::from(halves[0]) | u64::from(halves[1]) << 32
    }

    fn write(&mut self, slot: usize, key: u64, weights: Weights) {
        let cells = &mut self.cells[slot * self.width..][..self.width];
        cells[0] = key as u32;
        cells[1] = (key >> 32) as u32;
        cells[LOG10_CELL] = weights.log10.to_bits();
        if let Some(cell) = cells.get_mut(BACKOFF_CELL) {
            *cell = weights.backoff.to_bits();
        }
    }

    /// Adds a free slot at the end.
    fn add_slot(&mut self) -> Result<usize> {
        let slot = self.slots();
        check_node(slot)?;
        if self.cells.len() == self.cells.capacity() {
            // Doubling, as a `Vec` would, could ask for gigabytes that are never used.
            let more = (slot / 64 + 1) * self.width;
            self.cells.try_reserve_exact(more).map_err(|_| too_large())?;
        }
        self.cells.resize((slot + 1) * self.width, u32::MAX);
        Ok(slot)
    }
}

/// Refuses a node that does not fit in 32 bits.
pub(super) fn check_node(node: usize) -> Result<()> {
    if node < u32::MAX as usize { Ok(()) } else { Err(too_large()) }
}

fn too_large() -> Error {
    Error::Memory("the n-gram model does not fit in memory".into())
}

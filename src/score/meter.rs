//! How far scoring has come, for a progress bar on another thread.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

/// Counts the tokens that a [`Scorer`](crate::Scorer) has been given and those that it has scored exactly.
/// Copies share their counts.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    queued: AtomicU64,
    scored: AtomicU64,
}

impl Meter {
    /// The tokens that have been read.
    pub fn queued(&self) -> u64 {
        self.0.queued.load(Ordering::Relaxed)
    }

    /// About how many of them the exact normaliser has been through.
    pub fn scored(&self) -> u64 {
        self.0.scored.load(Ordering::Relaxed).min(self.queued())
    }

    pub(super) fn add_queued(&self, tokens: usize) {
        self.0.queued.fetch_add(tokens as u64, Ordering::Relaxed);
    }

    pub(super) fn add_scored(&self, tokens: usize) {
        self.0.scored.fetch_add(tokens as u64, Ordering::Relaxed);
    }
}

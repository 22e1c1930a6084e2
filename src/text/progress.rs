//! How much of a file has been handled, for a progress bar on another thread.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

/// The share of a [`Text`](crate::Text) that has been handed on for scoring. Copies share it.
#[derive(Clone, Debug, Default)]
pub struct TextProgress(Arc<AtomicU64>);

impl TextProgress {
    /// From 0 to 1. `None` before the first lines, and for a text whose length is not known, as in a pipe.
    pub fn share(&self) -> Option<f64> {
        let share = f64::from_bits(self.0.load(Ordering::Relaxed));
        (share > 0.0).then_some(share)
    }

    pub(crate) fn set(&self, share: Option<f64>) {
        self.0.store(share.unwrap_or(0.0).to_bits(), Ordering::Relaxed);
    }
}

/// How far a file has been read, in its own bytes, which may be compressed.
#[derive(Clone, Debug)]
pub(super) struct FilePosition {
    read: Arc<AtomicU64>,
    len: u64,
}

impl FilePosition {
    pub(super) fn new(len: u64) -> Self {
        Self { read: Arc::default(), len }
    }

    pub(super) fn share(&self) -> f64 {
        (self.read.load(Ordering::Relaxed) as f64 / self.len as f64).min(1.0)
    }
}

/// A reader that moves a [`FilePosition`].
pub(super) struct Counted<R> {
    pub reader: R,
    pub position: FilePosition,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        self.position.read.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}

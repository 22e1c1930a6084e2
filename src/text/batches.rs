//! Reading a text on a thread of its own, so that lines are handled in batches yet none has to wait.
//!
//! The *reader* thread adds lines to a batch in a shared [`Tray`]. The *handler* takes that batch once it is
//! full or the lines have paused, and leaves its last one in exchange, whose buffers are used again.

use std::{
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use super::Text;
use crate::{Error, Result};

/// A batch is full at this size for each thread.
const BATCH_BYTES_PER_THREAD: usize = 1 << 17;
/// With fewer threads, a batch is still as large as for this many.
const FEWEST_THREADS: usize = 4;
/// What a line counts for beyond its text, so that even empty lines fill a batch.
const LINE_OVERHEAD_BYTES: usize = 8;
/// A batch also ends when no line has come for this long.
const PAUSE: Duration = Duration::from_micros(200);
/// A line's buffer is used again unless it has grown past this.
const REUSED_BYTES: usize = 1 << 10;

#[derive(Default)]
struct Batch {
    /// The first `len` are its lines, and the rest are buffers from earlier batches.
    lines: Vec<String>,
    len: usize,
    bytes: usize,
    /// The share of the file that had been read at its last line.
    share_read: Option<f64>,
}

impl Batch {
    /// Takes `line`, and leaves a spare buffer in its place.
    fn push(&mut self, line: &mut String) {
        self.bytes += line.len() + LINE_OVERHEAD_BYTES;
        if self.len == self.lines.len() {
            self.lines.push(String::new());
        }
        std::mem::swap(&mut self.lines[self.len], line);
        self.len += 1;
    }

    fn clear(&mut self) {
        self.lines.retain(|line| line.capacity() <= REUSED_BYTES);
        self.len = 0;
        self.bytes = 0;
    }
}

/// Where the reader leaves lines for the handler.
#[derive(Default)]
struct Tray {
    batch: Batch,
    /// Set while the handler has a huge line. Reading waits, so that only one such line is in memory.
    is_held_up: bool,
    /// Whether either side has stopped.
    is_closed: bool,
}

struct Exchange {
    tray: Mutex<Tray>,
    changed: Condvar,
    batch_bytes: usize,
}

/// Closes the exchange when its side stops, even by a panic.
struct Closer(Arc<Exchange>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Exchange {
    fn lock(&self) -> MutexGuard<'_, Tray> {
        self.tray.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads each line into the tray, until the text ends or nobody listens.
    fn fill(&self, mut text: Text) -> Result<()> {
        let mut line = String::new();
        while text.read_line(&mut line)? {
            let mut tray = self.lock();
            tray.batch.push(&mut line);
            tray.batch.share_read = text.share_read();
            // The handler waits for a batch's first line, and then for the batch to fill.
            if tray.batch.len == 1 || tray.batch.bytes >= self.batch_bytes {
                self.changed.notify_all();
            }
            let must_wait = |tray: &mut Tray| {
                !tray.is_closed && (tray.is_held_up || tray.batch.bytes >= self.batch_bytes)
            };
            let tray = self.changed.wait_while(tray, must_wait).unwrap_or_else(PoisonError::into_inner);
            if tray.is_closed {
                break;
            }
        }
        Ok(())
    }

    /// Swaps the handled `batch` for the next. False at the end of the text.
    fn next_batch(&self, batch: &mut Batch) -> bool {
        batch.clear();
        let mut tray = self.lock();
        if std::mem::take(&mut tray.is_held_up) {
            self.changed.notify_all();
        }
        let is_empty = |tray: &mut Tray| tray.batch.len == 0 && !tray.is_closed;
        tray = self.changed.wait_while(tray, is_empty).unwrap_or_else(PoisonError::into_inner);
        // Go on waiting for as long as each pause brings more lines.
        let mut seen = 0;
        while tray.batch.len > seen && tray.batch.bytes < self.batch_bytes && !tray.is_closed {
            seen = tray.batch.len;
            tray = self.changed.wait_timeout(tray, PAUSE).unwrap_or_else(PoisonError::into_inner).0;
        }
        std::mem::swap(&mut tray.batch, batch);
        tray.is_held_up = batch.bytes > 2 * self.batch_bytes;
        self.changed.notify_all();
        batch.len > 0
    }
}

impl Text {
    /// Gives `handle` the lines in batches, each with the number of its first line. A batch ends early
    /// when the input pauses, so a program that writes a line and waits gets its answer.
    pub fn for_batches(self, mut handle: impl FnMut(u64, &[String]) -> Result<()>) -> Result<()> {
        let name = self.name().to_string();
        let progress = self.progress();
        let batch_bytes = BATCH_BYTES_PER_THREAD * rayon::current_num_threads().max(FEWEST_THREADS);
        let exchange = Arc::new(Exchange { tray: Mutex::default(), changed: Condvar::new(), batch_bytes });
        let handlers_side = Closer(Arc::clone(&exchange));
        let readers_side = Closer(exchange);
        let read = move || {
            // This makes the reader's side close as soon as reading ends.
            let closer = readers_side;
            closer.0.fill(self)
        };
        let reader = thread::Builder::new().spawn(read).map_err(Error::io(&name))?;

        let mut number = 1;
        let mut batch = Batch::default();
        while handlers_side.0.next_batch(&mut batch) {
            progress.set(batch.share_read);
            // The reader is not joined after this error: it may be waiting on a pipe that never closes.
            handle(number, &batch.lines[..batch.len])?;
            number += batch.len as u64;
        }
        let panicked = |_| Err(Error::content(name, "could not be read to its end, as its reader panicked"));
        reader.join().unwrap_or_else(panicked)
    }
}

//! Reading a text on a thread of its own, so that lines are handled in batches yet none has to wait.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

use super::Text;
use crate::{Error, Result};

/// A batch ends with the line that takes it to this size.
const BATCH_BYTES: usize = 1 << 19;
/// Reading waits while this much is still to be handled, so that huge lines are in memory one at a time.
const READ_AHEAD_BYTES: usize = 2 * BATCH_BYTES;
/// A batch also ends when no line has come for this long.
const PAUSE: Duration = Duration::from_micros(200);

/// What a line counts for, which is something even if it is empty.
fn size(line: &str) -> usize {
    line.len() + 8
}

impl Text {
    /// Gives `handle` the lines in batches, each with the number of its first line. A batch ends early
    /// when the input pauses, so a program that writes a line and waits gets its answer.
    pub fn for_batches(self, mut handle: impl FnMut(u64, &[String]) -> Result<()>) -> Result<()> {
        let name = self.name().to_string();
        let (line_sender, lines) = mpsc::sync_channel(1024);
        let (handled_sender, handled) = mpsc::channel();
        let reader = thread::Builder::new().spawn(move || self.send_lines(&line_sender, &handled));
        let reader = reader.map_err(Error::io(&name))?;

        let mut number = 1;
        while let Ok(first) = lines.recv() {
            let (batch, bytes) = gather(first, &lines);
            // The reader is not joined after this error: it may be waiting on a pipe that never closes.
            handle(number, &batch)?;
            number += batch.len() as u64;
            drop(batch);
            handled_sender.send(bytes).ok();
        }
        let panicked = |_| Err(Error::content(name, "could not be read to its end, as its reader panicked"));
        reader.join().unwrap_or_else(panicked)
    }

    /// Sends each line, until the text ends or nobody listens. `handled` brings the size of each batch.
    fn send_lines(mut self, lines: &SyncSender<String>, handled: &Receiver<usize>) -> Result<()> {
        let mut ahead = 0;
        let mut line = String::new();
        while self.read_line(&mut line)? {
            ahead += size(&line);
            if lines.send(std::mem::take(&mut line)).is_err() {
                break;
            }
            while ahead > READ_AHEAD_BYTES {
                let Ok(bytes) = handled.recv() else { return Ok(()) };
                ahead -= bytes;
            }
        }
        Ok(())
    }
}

/// The batch that starts with `first`, and its size.
fn gather(first: String, lines: &Receiver<String>) -> (Vec<String>, usize) {
    let mut bytes = size(&first);
    let mut batch = vec![first];
    while bytes < BATCH_BYTES
        && let Ok(line) = lines.recv_timeout(PAUSE)
    {
        bytes += size(&line);
        batch.push(line);
    }
    (batch, bytes)
}

//! Cutting decoded text into lines.
//!
//! A line ends with LF or CRLF. A lone CR ends lines in an old Mac's file, but in a file of LF lines it is a
//! stray character. So the first CR or LF makes the reader look ahead, to see which kind of file it has.

use super::decoder::{Decoder, Fault};
use crate::limits;

/// A text that has CRs, and no LF within this many bytes of the first, ends its lines with CR.
const LOOK_AHEAD_BYTES: usize = 1 << 24;

/// What ends a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// No LF has come yet, and until one does, CR ends lines.
    Undecided,
    /// LF, with any CRs before it. Another CR is part of its line.
    Lf,
    /// LF, CRLF or CR.
    Any,
}

pub(super) struct Lines {
    pub decoder: Decoder,
    pub ending: Ending,
    /// Of the line last read, counted from one.
    pub number: u64,
    decoded: String,
    /// How much of `decoded` has been returned.
    taken: usize,
    /// Why nothing follows `decoded`, to be reported once its lines are used up.
    fault: Option<Fault>,
    /// Whether the last line ended with a CR, so that an LF that comes next is part of the same ending.
    after_cr: bool,
}

impl Lines {
    pub(super) fn new(decoder: Decoder) -> Self {
        Self {
            decoder,
            ending: Ending::Undecided,
            number: 0,
            decoded: String::new(),
            taken: 0,
            fault: None,
            after_cr: false,
        }
    }

    /// Reads the next line, without its ending, into `line`. False at the end of the text.
    #[inline]
    pub(super) fn read(&mut self, line: &mut String) -> Result<bool, Fault> {
        line.clear();
        self.number += 1;
        loop {
            if self.after_cr && self.taken < self.decoded.len() {
                self.after_cr = false;
                if self.arrived().starts_with('\n') {
                    self.taken += 1;
                }
            }
            let rest = &self.decoded[self.taken..];
            let end = self.find_ending(rest);
            let piece = &rest[..end.unwrap_or(rest.len())];
            // Each of several files joined into one may bring its own byte-order mark.
            line.push_str(if line.is_empty() { piece.trim_start_matches('\u{feff}') } else { piece });
            if line.len() > limits::LINE_BYTES {
                let cause = format!("the line is longer than the limit of {} bytes", limits::LINE_BYTES);
                return Err(Fault::Content(cause.into()));
            }
            if let Some(end) = end {
                self.after_cr = rest.as_bytes()[end] == b'\r';
                self.taken += end + 1;
                break;
            }
            if !self.refill()? {
                if line.is_empty() {
                    self.number -= 1;
                    return Ok(false);
                }
                break;
            }
        }
        while line.ends_with('\r') {
            line.pop();
        }
        Ok(true)
    }

    /// Reads on until so many bytes have [arrived](Self::arrived), or the text has ended.
    pub(super) fn wait_for(&mut self, bytes: usize) {
        while self.arrived().len() < bytes && self.decode_more() {}
    }

    /// What can be read without waiting for the source.
    pub(super) fn arrived(&self) -> &str {
        &self.decoded[self.taken..]
    }

    #[inline]
    pub(super) fn find_ending(&self, text: &str) -> Option<usize> {
        match self.ending {
            Ending::Lf => memchr::memchr(b'\n', text.as_bytes()),
            Ending::Undecided | Ending::Any => memchr::memchr2(b'\n', b'\r', text.as_bytes()),
        }
    }

    /// Replaces `decoded` with what comes next. False at the end of the text.
    fn refill(&mut self) -> Result<bool, Fault> {
        self.decoded.clear();
        self.taken = 0;
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        let has_more = self.decode_more();
        if self.ending == Ending::Undecided {
            self.look_for_lf();
        }
        Ok(has_more || self.fault.is_some())
    }

    /// Reads on until it is clear whether the CRs in `decoded` are strays in a text of LF lines.
    fn look_for_lf(&mut self) {
        if !self.decoded.contains(['\r', '\n']) {
            return;
        }
        let mut searched = 0;
        while !self.decoded[searched..].contains('\n') {
            searched = self.decoded.len();
            if searched > LOOK_AHEAD_BYTES {
                self.ending = Ending::Any;
                return;
            }
            // A program that has sent a CR last may be waiting for the answer to that line.
            let awaits_answer = self.decoded.ends_with('\r') && self.decoder.may_have_paused();
            if awaits_answer || !self.decode_more() {
                return;
            }
        }
        // If more text follows that LF, it was not the final one after all.
        if is_cr_lines_and_final_lf(&self.decoded) && !self.decoder.may_have_paused() {
            self.decode_more();
        }
        if !is_cr_lines_and_final_lf(&self.decoded) {
            self.ending = Ending::Lf;
        }
    }

    /// False if nothing more will come.
    fn decode_more(&mut self) -> bool {
        self.decoder.decode_more(&mut self.decoded).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            false
        })
    }
}

/// Whether `text` is lines that end with CR, with one LF at its very end, as editors add to any file. It must
/// have at least two CRs that a word follows: a single one, or one before a space, is more likely a stray.
fn is_cr_lines_and_final_lf(text: &str) -> bool {
    let Some((lines, "")) = text.split_once('\n') else { return false };
    let starts_with_word = |line: &&str| line.starts_with(|character: char| !character.is_whitespace());
    lines.split('\r').skip(1).filter(starts_with_word).count() >= 2
}

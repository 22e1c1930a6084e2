//! Cutting decoded text into lines.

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
                self.taken += usize::from(self.decoded[self.taken..].starts_with('\n'));
            }
            let rest = &self.decoded[self.taken..];
            let end = self.find_ending(rest);
            let piece = &rest[..end.unwrap_or(rest.len())];
            // Each of several files joined into one may bring its own byte-order mark.
            line.push_str(if line.is_empty() { piece.trim_start_matches('\u{feff}') } else { piece });
            if line.len() > limits::LINE_BYTES {
                let cause = format!("the line is longer than the limit of {} bytes", limits::LINE_BYTES);
                return Err(Fault::Content(cause));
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

    /// Whether a line can be read without waiting for the source.
    pub(super) fn has_line_ready(&self) -> bool {
        self.find_ending(&self.decoded[self.taken..]).is_some()
    }

    #[inline]
    fn find_ending(&self, text: &str) -> Option<usize> {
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
        let has_cr = self.decoded.contains('\r');
        let mut searched = 0;
        while !self.decoded[searched..].contains('\n') {
            searched = self.decoded.len();
            if has_cr && searched > LOOK_AHEAD_BYTES {
                self.ending = Ending::Any;
                return;
            }
            // A program that has sent a CR last may be waiting for the answer to that line.
            if !has_cr || self.decoded.ends_with('\r') || !self.decode_more() {
                return;
            }
        }
        self.ending = Ending::Lf;
    }

    /// False if nothing more will come.
    fn decode_more(&mut self) -> bool {
        self.decoder.decode_more(&mut self.decoded).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            false
        })
    }
}

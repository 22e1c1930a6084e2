//! Sentences from a Python iterable, gathered for scoring without the GIL.

use pyo3::{
    prelude::*,
    types::{PyIterator, PyString},
};

/// What a line counts for beyond its text, so that empty lines fill a batch too.
const LINE_OVERHEAD: usize = 8;

/// Lines, one after another in a single buffer.
#[derive(Default)]
pub struct Lines {
    text: String,
    ends: Vec<usize>,
}

impl Lines {
    /// Takes sentences until they come to `bytes`. With `strip`, a final line break is left out.
    pub fn take(sentences: &mut Bound<'_, PyIterator>, strip: bool, bytes: usize) -> PyResult<Self> {
        let as_line = sentences.py().import("frbm._text")?.getattr("line")?;
        let mut lines = Self::default();
        for sentence in sentences {
            let sentence = sentence?;
            match sentence.cast::<PyString>() {
                Ok(text) => lines.push(text.to_str()?, strip),
                Err(_) => lines.push(as_line.call1((&sentence, false))?.extract()?, strip),
            }
            if lines.text.len() + LINE_OVERHEAD * lines.ends.len() >= bytes {
                break;
            }
        }
        Ok(lines)
    }

    fn push(&mut self, mut line: &str, strip: bool) {
        if strip {
            line = line.strip_suffix('\n').unwrap_or(line);
            line = line.strip_suffix('\r').unwrap_or(line);
        }
        self.text.push_str(line);
        self.ends.push(self.text.len());
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn to_vec(&self) -> Vec<&str> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.text[start..end]).collect()
    }
}

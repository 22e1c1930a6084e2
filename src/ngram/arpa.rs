//! The ARPA format, as KenLM, SRILM and IRSTLM write it.

use foldhash::HashMap;

use super::{IMPOSSIBLE, Ngram, Node, ROOT};
use crate::{
    Error, Result, Text, TextSettings,
    error::excerpt,
    limits,
    text::{END, UNKNOWN, UNKNOWN_IN_CAPITALS},
};

/// The toolkits allow every other kind of space inside a word.
const SEPARATORS: [char; 2] = [' ', '\t'];

impl Ngram {
    /// Reads an ARPA file. Its words are taken as they are, except that accents are composed.
    pub fn read_arpa(mut text: Text) -> Result<Self> {
        let mut line = String::new();
        // Toolkits put a blank line or comments first.
        while line.trim() != "\\data\\" {
            if !text.read_line(&mut line)? {
                return Err(Error::content(text.name(), "is not an ARPA file: it has no `\\data\\` line"));
            }
            if line.trim() == "iARPA" {
                return Err(
                    text.error("is IRSTLM's intermediate format; convert it with `compile-lm --text=yes`")
                );
            }
        }
        let mut reader = Reader::new(text.name());
        while text.read_line(&mut line)? {
            if reader.take(line.trim_matches(SEPARATORS)).map_err(|cause| text.error(cause))? {
                // Reading on checks a gzip stream's trailer.
                while text.read_line(&mut line)? {}
                return reader.finish().map_err(|cause| Error::content(text.name(), cause));
            }
        }
        Err(text.error("is truncated: it has no `\\end\\` line"))
    }
}

struct Reader {
    ngram: Ngram,
    /// The n-grams that the header announces for each order.
    counts: Vec<u64>,
    /// The order being read, or zero in the header.
    section: usize,
    seen: u64,
    words: Vec<u32>,
    /// Words that differ only in how their accents are written keep separate ids under these spellings.
    spellings: HashMap<Box<str>, u32>,
}

impl Reader {
    fn new(name: &str) -> Self {
        let ngram = Ngram {
            name: name.to_string(),
            order: 0,
            ids: HashMap::default(),
            unknowns: Vec::new(),
            nodes: Vec::new(),
            children: HashMap::default(),
        };
        Self {
            spellings: HashMap::default(),
            ngram,
            counts: Vec::new(),
            section: 0,
            seen: 0,
            words: Vec::new(),
        }
    }

    fn finish(mut self) -> Result<Ngram, String> {
        if !self.ngram.ids.contains_key(END) {
            return Err(format!(
                "has no {END} among its 1-grams, so no sentence could end; build it with sentence boundaries"
            ));
        }
        if self.ngram.unknowns.is_empty() {
            self.add_word(UNKNOWN);
        }
        let mut unknowns = self.ngram.unknowns.clone();
        let unigram = |id: u32| self.ngram.probability(&[], id);
        unknowns.sort_by(|&a, &b| unigram(b).total_cmp(&unigram(a)));
        Ok(Ngram { unknowns, ..self.ngram })
    }

    /// Takes one line, and says whether it was the last.
    fn take(&mut self, line: &str) -> Result<bool, String> {
        match line {
            "" => {}
            _ if line.starts_with('\\') => return self.next_section(line),
            _ if self.section == 0 => self.count(line)?,
            _ => self.entry(line)?,
        }
        Ok(false)
    }

    fn count(&mut self, line: &str) -> Result<(), String> {
        let order = self.counts.len() + 1;
        let fields = line.strip_prefix("ngram").and_then(|rest| rest.split_once('='));
        let count = fields
            .filter(|(n, _)| n.trim().parse() == Ok(order))
            .and_then(|(_, count)| count.trim().parse().ok());
        self.counts.push(
            count.ok_or_else(|| format!("expected `ngram {order}=COUNT`, but found {}", excerpt(line)))?,
        );
        self.ngram.order = order;
        if order > limits::NGRAM_ORDER {
            return Err(format!("the order is above the limit of {}", limits::NGRAM_ORDER));
        }
        Ok(())
    }

    fn next_section(&mut self, line: &str) -> Result<bool, String> {
        let (section, seen) = (self.section, std::mem::take(&mut self.seen));
        if self.counts.is_empty() {
            return Err("expected `ngram 1=COUNT` after `\\data\\`".into());
        }
        if section > 0 && seen != self.counts[section - 1] {
            return Err(format!(
                "the header announces {} {section}-grams, but {seen} precede",
                self.counts[section - 1]
            ));
        }
        // Sections announced as empty may be left out.
        if line == "\\end\\" && section > 0 && self.counts[section..].iter().all(|&count| count == 0) {
            return Ok(true);
        }
        self.section += 1;
        let expected =
            if section < self.counts.len() { format!("\\{}-grams:", self.section) } else { "\\end\\".into() };
        if line == expected {
            Ok(false)
        } else {
            Err(format!("expected `{expected}`, but found {}", excerpt(line)))
        }
    }

    fn entry(&mut self, line: &str) -> Result<(), String> {
        let order = self.section;
        let malformed = || {
            format!(
                "expected a log10 probability, {order} word(s) and perhaps a back-off, but found {}",
                excerpt(line)
            )
        };
        let number = |field: &str| {
            field.parse().ok().filter(|&value: &f32| value < 100.0).map(|value| value.max(IMPOSSIBLE))
        };
        let mut fields = line.split(SEPARATORS).filter(|field| !field.is_empty());
        let log10 = fields.next().and_then(number).ok_or_else(malformed)?;
        // IRSTLM's rounding can leave a log probability just above zero.
        if log10 > 1e-3 {
            return Err(format!("the log10 probability {log10} is above zero"));
        }
        self.words.clear();
        for _ in 0..order {
            let id = self.word(fields.next().ok_or_else(malformed)?)?;
            self.words.push(id);
        }
        let backoff = fields
            .next()
            .map_or(Some(0.0), number)
            .filter(|_| fields.next().is_none())
            .ok_or_else(malformed)?;

        let Ngram { nodes, children, .. } = &mut self.ngram;
        let room = nodes.len() + order < ROOT as usize
            && nodes.try_reserve(order).and(children.try_reserve(order)).is_ok();
        if !room {
            return Err("the n-gram model does not fit in memory".into());
        }
        let extend = |parent: u32, &word: &u32| {
            *children.entry((parent, word)).or_insert_with(|| {
                nodes.push(Node { parent, word, log10: f32::NAN, backoff: 0.0 });
                nodes.len() as u32 - 1
            })
        };
        let node = self.words[..order - 1].iter().rev().fold(self.words[order - 1], extend);
        let node = &mut nodes[node as usize];
        if !node.log10.is_nan() {
            return Err(format!("repeats an earlier n-gram: {}", excerpt(line)));
        }
        (node.log10, node.backoff) = (log10.min(0.0), backoff);
        self.seen += 1;
        Ok(())
    }

    fn word(&mut self, word: &str) -> Result<u32, String> {
        if let Some(&id) = self.spellings.get(word) {
            return Ok(id);
        }
        if self.section > 1 && word != UNKNOWN {
            return Err(format!("the word {} is not among the 1-grams", excerpt(word)));
        }
        Ok(self.add_word(word))
    }

    fn add_word(&mut self, word: &str) -> u32 {
        let Ngram { nodes, ids, unknowns, .. } = &mut self.ngram;
        let id = nodes.len() as u32;
        nodes.push(Node { parent: ROOT, word: id, log10: f32::NAN, backoff: 0.0 });
        self.spellings.insert(word.into(), id);
        if matches!(word, UNKNOWN | UNKNOWN_IN_CAPITALS) {
            unknowns.push(id);
            return id;
        }
        let composed = TextSettings::default().normalize(word);
        // A second spelling stays, under a name that no text has, so that its mass is not lost.
        let name = if ids.contains_key(&*composed) { format!("{word} ").into() } else { composed.into() };
        ids.insert(name, id);
        id
    }
}

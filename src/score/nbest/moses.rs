//! The lines of Moses and Marian: `id ||| hypothesis ||| features ||| total`.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use super::Entry;
use crate::error::excerpt;

pub(super) const SEPARATOR: &str = "|||";
const FEATURE: &str = "FRBM";
/// The id, the hypothesis and the features. Marian puts alignments and word scores before the features.
const LEAST_FIELDS_BEFORE_TOTAL: usize = 3;

pub(super) fn parse(line: &str) -> Result<Entry<'_>, String> {
    let fields: Vec<&str> = line.split(SEPARATOR).collect();
    let is_total = |&at: &usize| fields[at].trim().parse::<f64>().is_ok();
    let total = (LEAST_FIELDS_BEFORE_TOTAL..fields.len()).find(is_total);
    let Some(total) = total.filter(|_| !fields[0].is_empty()) else {
        return Err(format!(
            "expected `id ||| hypothesis ||| features ||| total`, but found {}",
            excerpt(line)
        ));
    };
    let total_start: usize = fields[..total].iter().map(|field| field.len() + SEPARATOR.len()).sum();
    Ok(Entry {
        hypothesis: surface_words(fields[1]),
        before: line[..total_start - SEPARATOR.len()].trim_end(),
        after: &line[total_start..],
    })
}

/// Adds the score as the last feature, numbered after those of earlier rescorings.
pub(super) fn write(out: &mut dyn Write, entry: &Entry<'_>, ln: f64) -> io::Result<()> {
    let features = entry.before.rsplit(SEPARATOR).next().unwrap_or_default();
    let last_number = features.split_whitespace().filter_map(feature_number).max();
    let number = last_number.map_or(0, |last| u64::from(last) + 1);
    writeln!(out, "{} {FEATURE}{number}= {ln:.6} {SEPARATOR}{}", entry.before, entry.after)
}

/// The number in a feature's name such as `FRBM0=`, if it is this program's feature.
fn feature_number(name: &str) -> Option<u32> {
    let (number, _) = name.strip_prefix(FEATURE)?.split_once('=')?;
    number.parse().ok()
}

/// The hypothesis without its segment markers, as in `the |0-0|`, or its factors, as in `the|DT`.
fn surface_words(hypothesis: &str) -> Cow<'_, str> {
    if !hypothesis.contains('|') {
        return hypothesis.into();
    }
    let mut words = Vec::new();
    // A marker that lists the segment's alignments and scores has spaces in it, so it is dropped only once
    // its closing bar has come. If that never comes, it was ordinary words.
    let mut marker_start = None;
    for word in hypothesis.split_whitespace() {
        if starts_marker(word) {
            marker_start = Some(words.len());
        }
        words.push(word);
        if let Some(start) = marker_start.take_if(|_| word.ends_with('|')) {
            words.truncate(start);
        }
    }
    // Either every word has factors or none has, so a bar in only some is a part of those words.
    let surfaces: Option<Vec<&str>> = words.iter().map(|word| first_factor(word)).collect();
    surfaces.unwrap_or(words).join(" ").into()
}

/// Whether `word` starts with a bar and a span of the source.
fn starts_marker(word: &str) -> bool {
    let span = word.strip_prefix('|').and_then(|rest| rest.split_once(['|', ',']));
    let ends = span.and_then(|(span, _)| span.split_once('-'));
    ends.is_some_and(|(first, last)| first.parse::<u32>().is_ok() && last.parse::<u32>().is_ok())
}

fn first_factor(word: &str) -> Option<&str> {
    word.split_once('|').map(|(surface, _)| surface).filter(|surface| !surface.is_empty())
}

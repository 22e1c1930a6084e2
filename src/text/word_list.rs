//! The words of a vocabulary file, in the forms that other tools and spreadsheets write.

mod cells;
mod columns;

use serde_json::Value;

use super::Text;
use crate::{Error, Result};

/// A word as the file has it.
pub(super) struct Listed {
    pub word: String,
    /// Its line in the file, which is not known in a JSON document.
    pub line: Option<u64>,
}

/// The words in the order of the file, or of a JSON object's ids. Some may be blank.
pub(super) fn read(text: Text) -> Result<Vec<Listed>> {
    let mut text = text.field("");
    let mut lines = Vec::new();
    let mut line = String::new();
    while text.read_line(&mut line)? {
        if !line.trim().is_empty() {
            let word = line.trim_ascii_end().to_string();
            lines.push(Listed { word, line: Some(text.line_number()) });
        }
    }
    if text.follows_first_rules() {
        return Ok(lines);
    }
    let mut words = match json_words(&lines) {
        Some(words) => words.map_err(|cause| Error::content(text.name(), cause))?,
        None => columns::words(lines, text.name())?,
    };
    drop_toolkit_symbols(&mut words);
    Ok(words)
}

/// `None` unless the lines are a JSON document. A list of words may well start with `[PAD]` or `{`.
fn json_words(lines: &[Listed]) -> Option<Result<Vec<Listed>, String>> {
    let first = lines.first()?.word.trim_start();
    if !first.starts_with(['{', '[']) {
        return None;
    }
    let document = lines.iter().map(|line| line.word.as_str()).collect::<Vec<_>>().join("\n");
    match serde_json::from_str(&document) {
        Ok(value) => {
            let expected = "is JSON, but neither a list of words nor an object that gives each word a number";
            let listed = |word: &str| Listed { word: word.to_string(), line: None };
            let words = words_in_json(&value).ok_or(expected.to_string());
            Some(words.map(|words| words.into_iter().map(listed).collect()))
        }
        Err(error) => {
            // It was meant as JSON only if a quoted string follows the bracket.
            let first_key = document.trim_start()[1..].trim_start().lines().next().unwrap_or_default();
            let starts_as_json = first_key.starts_with('"') && first_key.matches('"').count() >= 2;
            starts_as_json.then(|| Err(format!("is not valid JSON: {error}")))
        }
    }
}

/// The words of an array, of an object from words to numbers or from ids to words, or of a `vocab` that is
/// one of those.
fn words_in_json(value: &Value) -> Option<Vec<&str>> {
    match value {
        // An entry may be a word with its score.
        Value::Array(entries) => entries.iter().map(|entry| entry.get(0).unwrap_or(entry).as_str()).collect(),
        Value::Object(ids) if ids.values().all(Value::is_number) => {
            let mut words: Vec<&str> = ids.keys().map(String::as_str).collect();
            // Scores, which are not whole numbers, leave the order as it is.
            words.sort_by_cached_key(|&word| ids[word].as_i64());
            Some(words)
        }
        Value::Object(words) if words.keys().all(|id| id.parse::<u64>().is_ok()) => {
            let mut ids: Vec<&String> = words.keys().collect();
            ids.sort_by_cached_key(|id| id.parse::<u64>().ok());
            ids.into_iter().map(|id| words[id].as_str()).collect()
        }
        // Hugging Face's `tokenizer.json` has its words under `model.vocab`.
        _ => words_in_json(value.pointer("/model/vocab").or(value.get("vocab"))?),
    }
}

/// Leaves out what stands for no word: Kaldi's empty and disambiguation symbols, and fairseq's padding.
fn drop_toolkit_symbols(words: &mut Vec<Listed>) {
    let is_numbered = |word: &str, prefix: &str| {
        word.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let is_kaldi = words.iter().any(|listed| listed.word == "<eps>");
    words.retain(|Listed { word, .. }| {
        let is_kaldi_symbol = is_kaldi && (word == "<eps>" || is_numbered(word, "#"));
        !is_kaldi_symbol && !is_numbered(word, "madeupword")
    });
}

//! JSON lines: one object a line, with the text in one of its fields.

use serde_json::{Map, Value};

use crate::error::excerpt;

pub(super) const DEFAULT_FIELD: &str = "text";

type Record = Map<String, Value>;

/// Whether a file of this name holds JSON lines.
pub(super) fn is_named_as_records(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let endings = [".gz", ".xz", ".bz2", ".zst", ".zstd"];
    let unpacked = endings.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    [".jsonl", ".ndjson", ".json"].iter().any(|ending| unpacked.ends_with(ending))
}

/// Whether `line` is a JSON object with some text in it.
pub(super) fn is_record(line: &str) -> bool {
    let may_be_text = |value: &Value| value.is_string() || value.is_object() || value.is_array();
    line.trim_start().starts_with('{') && parse(line).is_ok_and(|record| record.values().any(may_be_text))
}

/// The text in `field` of the record in `line`, with LF between its lines and none after the last.
pub(super) fn text_of(line: &str, field: &str) -> Result<String, String> {
    let mut record = parse(line).map_err(|error| describe_syntax(line, &error))?;
    let mut text = match find(&mut record, field).map(Value::take) {
        Some(Value::String(text)) => text,
        Some(Value::Array(words)) if words.iter().all(Value::is_string) => {
            words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
        }
        Some(other) => {
            return Err(format!(
                "the field {field:?} holds {}, which is not text",
                excerpt(&other.to_string())
            ));
        }
        None => {
            let names: Vec<String> = record.keys().take(12).map(|name| excerpt(name)).collect();
            return Err(format!(
                "this JSON record has no field {field:?}; name the one with the text with --field (it has {})",
                if names.is_empty() { "none".to_string() } else { names.join(", ") }
            ));
        }
    };
    if memchr::memchr2(b'\r', 0, text.as_bytes()).is_some() {
        text = text.replace("\r\n", "\n").replace('\0', " ");
    }
    if text.ends_with('\n') {
        text.pop();
    }
    Ok(text)
}

/// A name that the record lacks may be a path, such as `translation.en`.
fn find<'a>(record: &'a mut Record, field: &str) -> Option<&'a mut Value> {
    if record.contains_key(field) {
        return record.get_mut(field);
    }
    let (outer, inner) = field.split_once('.')?;
    find(record.get_mut(outer)?.as_object_mut()?, inner)
}

fn describe_syntax(line: &str, error: &serde_json::Error) -> String {
    let line = line.trim();
    if line == "{" || line.starts_with('[') {
        return "is one JSON document, not one object a line; `jq -c '.[]'` makes those from an array".into();
    }
    if !line.starts_with('{') {
        return format!(
            "expected a JSON object, but found {}; for plain text, pass --field ''",
            excerpt(line)
        );
    }
    // The parser's own line number is always 1.
    format!("is not valid JSON: {}", error.to_string().replace(" at line 1 column ", " at column "))
}

fn parse(line: &str) -> serde_json::Result<Record> {
    serde_json::from_str(line).or_else(|error| serde_json::from_str(&standardized(line)).map_err(|_| error))
}

/// `line` without what Python's `json` writes beyond the standard: `NaN`, `Infinity` and half a surrogate pair.
fn standardized(line: &str) -> String {
    let surrogate = |text: &str| {
        let code = u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
        (0xd800..0xe000).contains(&code).then_some(code)
    };
    const ESCAPE_BYTES: usize = "\\ud800".len();

    let mut standard = String::with_capacity(line.len());
    let mut rest = line;
    let mut is_in_string = false;
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        let mut replacement = None;
        if character == '"' {
            is_in_string = !is_in_string;
        } else if !is_in_string {
            if let Some(name) = ["NaN", "Infinity", "-Infinity"].iter().find(|&name| rest.starts_with(name)) {
                length = name.len();
                replacement = Some("null");
            }
        } else if let Some(first) = surrogate(rest) {
            let is_pair =
                first < 0xdc00 && surrogate(&rest[ESCAPE_BYTES..]).is_some_and(|code| code >= 0xdc00);
            length = if is_pair { 2 * ESCAPE_BYTES } else { ESCAPE_BYTES };
            replacement = (!is_pair).then_some("\u{fffd}");
        } else if rest.starts_with("\\\"") || rest.starts_with("\\\\") {
            length = 2;
        }
        standard.push_str(replacement.unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    standard
}

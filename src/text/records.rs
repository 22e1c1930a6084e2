//! JSON lines: one object a line, with the text in one of its fields.

use std::ops::Range;

use serde_json::{Map, Value};

use crate::{
    Message,
    error::excerpt,
    message::{message, term},
};

pub(super) const DEFAULT_FIELD: &str = "text";

type Record = Map<String, Value>;

/// Whether a file of this name holds JSON lines.
pub(super) fn is_named_as_records(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let endings = [".gz", ".xz", ".bz2", ".zst", ".zstd"];
    let unpacked = endings.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    [".jsonl", ".ndjson", ".json"].iter().any(|ending| unpacked.ends_with(ending))
}

/// Whether `text` starts as an object does, or an array of objects, or one with a string on each line.
pub(super) fn starts_as_json(text: &str) -> bool {
    let text = text.trim_start();
    let starts_with_string = |rest: &str| rest.starts_with([' ', '\t']) && rest.trim_start().starts_with('"');
    if text.strip_prefix("[\n").is_some_and(starts_with_string) {
        return true;
    }
    let object = text.strip_prefix('[').unwrap_or(text).trim_start();
    let key = object.strip_prefix('{').and_then(|rest| rest.trim_start().strip_prefix('"'));
    key.and_then(|key| key.split_once('"')).is_some_and(|(_, rest)| rest.trim_start().starts_with(':'))
}

/// Makes a line of an n-best list from the record in `line`, whose text is `text`. It puts the record's id
/// and a tab in front, unless the text has an id already.
pub(super) fn with_id(line: &str, text: String) -> String {
    let id = match parse(line).ok().as_ref().and_then(|record| record.get("id")) {
        Some(Value::String(id)) => id.replace(char::is_whitespace, "_"),
        Some(Value::Number(id)) => id.to_string(),
        _ => return text,
    };
    let has_id = text.contains("|||") || text.split_whitespace().next() == Some(&id);
    if has_id { text } else { format!("{id}\t{text}") }
}

/// The text in `field` of the record in `line`, with LF between its lines and none after the last.
pub(super) fn text_of(line: &str, field: &str) -> Result<String, Message> {
    let value = match parse(line) {
        Ok(Value::Object(mut record)) => match find(&mut record, field) {
            Some(value) => value.take(),
            None => return Err(describe_missing(&record, field)),
        },
        Ok(text @ Value::String(_)) => text,
        other => return Err(describe_syntax(line, other.err())),
    };
    let mut text = match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        Value::Array(words) if words.iter().all(Value::is_string) => {
            words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
        }
        other => {
            let value = excerpt(&other.to_string());
            return Err(message!("the field {field:?} holds {value}, which is not text"));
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

/// The value of `field`. If the record has no such key, it is tried as a path, such as `translation.en` or
/// `messages.0.content`.
fn find<'a>(record: &'a mut Record, field: &str) -> Option<&'a mut Value> {
    if record.contains_key(field) {
        return record.get_mut(field);
    }
    let (outer, inner) = field.split_once('.')?;
    // A JSON pointer has `/` between its keys, and escapes `~` and `/` within them.
    let escaped = inner.replace('~', "~0").replace('/', "~1");
    let pointer = format!("/{}", escaped.replace('.', "/"));
    record.get_mut(outer)?.pointer_mut(&pointer)
}

fn describe_missing(record: &Record, field: &str) -> Message {
    const MOST_NAMES_SHOWN: usize = 12;
    let names: Vec<String> = record.keys().take(MOST_NAMES_SHOWN).map(|name| excerpt(name)).collect();
    let names = if names.is_empty() { "none".to_string() } else { names.join(", ") };
    let cause = message!(
        "this JSON record has no field {field:?}; name the one with the text with {} (it has {names})",
        term("Text::field", "--field", "field")
    );
    match record.iter().find(|(_, value)| value.is_array()) {
        Some((name, _)) => {
            let name = excerpt(name);
            message!("{}, or make records of a list with `jq -c '.[{name}][]'`", cause)
        }
        None => cause,
    }
}

fn describe_syntax(line: &str, error: Option<serde_json::Error>) -> Message {
    let line = line.trim();
    if line.starts_with('[') {
        return "is one JSON document, not one record a line; `jq -c '.[]'` makes those from an array".into();
    }
    let Some(error) = error.filter(|_| line.starts_with('{')) else {
        let found = excerpt(line);
        return message!(
            "expected a JSON object, but found {found}; `jq -R .` makes records of plain text, \
             or if every text of the command is plain, pass {}",
            term("Text::field(\"\")", "--field ''", "field=\"\"")
        );
    };
    // The parser's own line number is always 1.
    let cause =
        format!("is not valid JSON: {}", error.to_string().replace(" at line 1 column ", " at column "));
    if error.is_eof() {
        message!("{cause}; if records span lines, `jq -c .` puts each on one")
    } else {
        cause.into()
    }
}

/// Parses standard JSON, or failing that its [`standardized`] form. An error is that of the line as it was
/// written.
fn parse(line: &str) -> serde_json::Result<Value> {
    serde_json::from_str(line).or_else(|error| serde_json::from_str(&standardized(line)).map_err(|_| error))
}

/// The UTF-16 code units that make the first and the second half of a pair.
const HIGH_SURROGATES: Range<u16> = 0xd800..0xdc00;
const LOW_SURROGATES: Range<u16> = 0xdc00..0xe000;
const ESCAPE_BYTES: usize = "\\ud800".len();

/// The code unit of the `\u` escape that `text` starts with, if that is half of a surrogate pair.
fn leading_surrogate(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4)?;
    let code = u16::from_str_radix(digits, 16).ok()?;
    (HIGH_SURROGATES.contains(&code) || LOW_SURROGATES.contains(&code)).then_some(code)
}

/// `line` without what is often written beyond the standard: `NaN`, `Infinity`, half a surrogate pair, a raw
/// tab.
fn standardized(line: &str) -> String {
    let mut standard = String::with_capacity(line.len());
    let mut rest = line;
    let mut is_in_string = false;
    while let Some(character) = rest.chars().next() {
        // The bytes to move past, and what is written in their place if they are not standard.
        let mut length = character.len_utf8();
        let mut replacement = None;
        if character == '"' {
            is_in_string = !is_in_string;
        } else if !is_in_string {
            if let Some(name) = ["NaN", "Infinity", "-Infinity"].iter().find(|&name| rest.starts_with(name)) {
                length = name.len();
                replacement = Some("null");
            }
        } else if character == '\t' {
            replacement = Some("\\t");
        } else if let Some(first) = leading_surrogate(rest) {
            let second = leading_surrogate(&rest[ESCAPE_BYTES..]);
            let is_pair =
                HIGH_SURROGATES.contains(&first) && second.is_some_and(|code| LOW_SURROGATES.contains(&code));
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

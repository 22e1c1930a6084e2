//! JSON lines: one object a line, with the text in one of its fields.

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
    if text
        .strip_prefix("[\n")
        .is_some_and(|rest| rest.starts_with([' ', '\t']) && rest.trim_start().starts_with('"'))
    {
        return true;
    }
    let object = text.strip_prefix('[').unwrap_or(text).trim_start();
    let key = object.strip_prefix('{').and_then(|rest| rest.trim_start().strip_prefix('"'));
    key.and_then(|key| key.split_once('"')).is_some_and(|(_, rest)| rest.trim_start().starts_with(':'))
}

/// `text`, which is that of the record in `line`, as a line of an n-best list: after the record's id and a
/// tab, unless it has an id of its own.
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

/// A name that the record lacks may be a path, such as `translation.en` or `messages.0.content`.
fn find<'a>(record: &'a mut Record, field: &str) -> Option<&'a mut Value> {
    if record.contains_key(field) {
        return record.get_mut(field);
    }
    let (outer, inner) = field.split_once('.')?;
    let pointer = format!("/{}", inner.replace('~', "~0").replace('/', "~1").replace('.', "/"));
    record.get_mut(outer)?.pointer_mut(&pointer)
}

fn describe_missing(record: &Record, field: &str) -> Message {
    let names: Vec<String> = record.keys().take(12).map(|name| excerpt(name)).collect();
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

fn parse(line: &str) -> serde_json::Result<Value> {
    serde_json::from_str(line).or_else(|error| serde_json::from_str(&standardized(line)).map_err(|_| error))
}

/// `line` without what is often written beyond the standard: `NaN`, `Infinity`, half a surrogate pair, a raw tab.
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
        } else if character == '\t' {
            replacement = Some("\\t");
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

//! Cutting a line of a vocabulary file into cells.

use csv_core::ReadFieldResult;

const BLANKS: [char; 2] = [' ', '\t'];

/// A way in which a line may be cut.
pub(super) enum Splitter {
    /// `cat: 4`, which is Marian's.
    Yaml,
    Csv(char, Box<csv_core::Reader>),
    /// `cat 4`, as Kaldi and fairseq write it, or `4 cat`, as `uniq -c` does.
    Blanks,
}

impl Splitter {
    /// In the order in which they are tried, since a line of one may also be a line of a later one.
    pub(super) fn all() -> [Self; 5] {
        let csv = |separator: u8| {
            let reader = csv_core::ReaderBuilder::new().delimiter(separator).build();
            Self::Csv(separator.into(), Box::new(reader))
        };
        [Self::Yaml, csv(b';'), csv(b','), csv(b'\t'), Self::Blanks]
    }

    /// A line that holds nothing, such as a comment, has no cells.
    pub(super) fn cells(&mut self, line: &str) -> Vec<String> {
        match self {
            Self::Yaml => yaml_cells(line),
            Self::Csv(separator, _) if line.chars().all(|character| character == *separator) => Vec::new(),
            // A quote that is not closed is a part of its word, as SentencePiece writes it.
            Self::Csv(separator, reader) => quoted_cells(reader, line)
                .unwrap_or_else(|| line.split(*separator).map(String::from).collect()),
            Self::Blanks => {
                let line = line.strip_suffix(" #fairseq:overwrite").unwrap_or(line);
                let mut cells: Vec<String> =
                    line.split(BLANKS).filter(|cell| !cell.is_empty()).map(String::from).collect();
                // The word may itself be a space.
                if cells.len() == 1 && line.starts_with(BLANKS) {
                    cells.insert(0, String::new());
                }
                cells
            }
        }
    }
}

/// The cells of a CSV line that has quotes in pairs, if it has several cells. The caller keeps one `reader`
/// for all the lines, as it is slow to build.
fn quoted_cells(reader: &mut csv_core::Reader, line: &str) -> Option<Vec<String>> {
    let quotes = line.matches('"').count();
    if quotes == 0 || quotes % 2 == 1 {
        return None;
    }
    reader.reset();
    let mut cells = Vec::new();
    let mut rest = line.as_bytes();
    // No cell is longer than its line.
    let mut cell = vec![0; line.len()];
    let mut cell_len = 0;
    loop {
        // Once `rest` is empty, the reader takes that for the end of the line.
        let (result, read, written) = reader.read_field(rest, &mut cell[cell_len..]);
        rest = &rest[read..];
        cell_len += written;
        match result {
            ReadFieldResult::InputEmpty => {}
            ReadFieldResult::Field { record_end } => {
                cells.push(String::from_utf8_lossy(&cell[..cell_len]).into_owned());
                cell_len = 0;
                if record_end {
                    return (cells.len() > 1).then_some(cells);
                }
            }
            ReadFieldResult::OutputFull | ReadFieldResult::End => return None,
        }
    }
}

fn yaml_cells(line: &str) -> Vec<String> {
    if matches!(line, "---" | "...") || line.starts_with("# ") || line.starts_with("%YAML") {
        return Vec::new();
    }
    let entry = line.rsplit_once(": ").and_then(|(key, value)| Some((yaml_string(key)?, value)));
    match entry {
        Some((word, value)) => vec![word, value.split(" #").next().unwrap_or_default().to_string()],
        None if line.starts_with('#') => Vec::new(),
        None => vec![line.to_string()],
    }
}

/// The text of a key, without its quotes and escapes. A double-quoted key is rewritten as JSON, and parsed as
/// that.
fn yaml_string(key: &str) -> Option<String> {
    /// The escapes that JSON lacks.
    const ESCAPES: [(&str, &str); 9] = [
        ("\\x", "\\u00"),
        ("\\0", "\\u0000"),
        ("\\a", "\\u0007"),
        ("\\v", "\\u000b"),
        ("\\e", "\\u001b"),
        ("\\N", "\\u0085"),
        ("\\_", "\\u00a0"),
        ("\\L", "\\u2028"),
        ("\\P", "\\u2029"),
    ];
    if let Some(inner) = key.strip_prefix('\'').and_then(|key| key.strip_suffix('\'')) {
        return Some(inner.replace("''", "'"));
    }
    if !key.starts_with('"') {
        return Some(key.into());
    }
    // Escaped backslashes go first, so that none is taken for the start of another escape.
    let mut json = key.replace("\\\\", "\\u005c");
    for (escape, standard) in ESCAPES {
        json = json.replace(escape, standard);
    }
    // PyYAML writes an emoji as `\U0001F600`.
    while let Some(at) = json.find("\\U") {
        let end = at + "\\U0001F600".len();
        let digits = json.get(at + "\\U".len()..end)?;
        let code = u32::from_str_radix(digits, 16).ok()?;
        let character = char::from_u32(code).filter(|character| !character.is_ascii())?;
        json.replace_range(at..end, character.encode_utf8(&mut [0; 4]));
    }
    serde_json::from_str(&json).ok()
}

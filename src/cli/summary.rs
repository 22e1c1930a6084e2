//! Printing a result: as JSON with every digit, or as aligned lines for a person.

use serde::Serialize;
use serde_json::{Value, json};

use super::Out;
use crate::Result;

pub fn print(out: &mut Out, result: &impl Serialize, as_json: bool) -> Result<()> {
    if as_json { out.json(result) } else { print_lines(out, &json!(result)) }
}

/// Prints a line for each field of `object` that has a value, and for those of the objects inside it.
pub fn print_lines(out: &mut Out, object: &Value) -> Result<()> {
    for (key, value) in object.as_object().into_iter().flatten() {
        let shown = match value {
            Value::Null => continue,
            Value::Object(_) => {
                print_lines(out, value)?;
                continue;
            }
            Value::String(text) => text.escape_debug().to_string(),
            Value::Number(number) if number.is_f64() => figure(number.as_f64().unwrap_or_default()),
            _ => value.to_string(),
        };
        let name = key.replace('_', " ");
        out.line(format_args!("{name:<26} {shown}"))?;
    }
    Ok(())
}

/// A measurement, with the digits that a person would quote.
fn figure(number: f64) -> String {
    let size = number.abs();
    let is_tiny = size > 0.0 && size < 1e-5;
    if is_tiny || size >= 1e15 {
        format!("{number:.3e}")
    } else if size >= 1000.0 {
        format!("{number:.0}")
    } else if size >= 10.0 {
        format!("{number:.2}")
    } else {
        // Four significant digits. Reading them back drops the exponent and any zeros at the end.
        let rounded: f64 = format!("{number:.3e}").parse().unwrap_or(number);
        rounded.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::figure;

    #[test]
    fn figures_have_the_digits_that_matter() {
        let numbers =
            [35674.7447, -171234.56, 122.5349, 1.97351, 0.123456, 0.00030000001, 0.9, 0.0, 2.5e20, 3.11e-7];
        let expected =
            ["35675", "-171235", "122.53", "1.974", "0.1235", "0.0003", "0.9", "0", "2.500e20", "3.110e-7"];
        assert_eq!(numbers.map(figure), expected);
    }
}

//! Numbers and tables as text.

use std::io::{self, Write};

use comfy_table::{CellAlignment, presets};

/// Three digits and an SI prefix, to be followed by a unit.
pub(super) fn si(value: f64) -> String {
    const PREFIXES: [&str; 8] = ["n", "µ", "m", "", "k", "M", "G", "T"];
    if value.abs() < 1e-9 {
        return "0 ".into();
    }
    // From 999.5, three digits round up to the next power of ten.
    let power_of_ten = (value.abs() / 0.9995).log10().floor();
    let thousands = (power_of_ten / 3.0).floor().clamp(-3.0, 4.0);
    let scaled = value / 1000f64.powf(thousands);
    let decimals = (2.0 + 3.0 * thousands - power_of_ten).clamp(0.0, 2.0) as usize;
    format!("{scaled:.decimals$} {}", PREFIXES[(thousands + 3.0) as usize])
}

pub(super) fn time(seconds: f64) -> String {
    si(seconds) + "s"
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub(super) fn times(ratio: f64) -> String {
    format!("{ratio:.2}×")
}

/// A column's title, and the side that its cells keep to.
#[derive(Clone, Copy)]
pub(super) enum Column<'a> {
    Left(&'a str),
    Right(&'a str),
}

/// A row may have fewer cells than there are columns.
pub(super) fn write_table(
    out: &mut dyn Write,
    columns: &[Column<'_>],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let titles = columns.iter().map(|&(Column::Left(title) | Column::Right(title))| title);
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(titles).add_rows(rows);
    for (cells, column) in table.column_iter_mut().zip(columns) {
        cells.set_padding((2, 0));
        if let Column::Right(_) = column {
            cells.set_cell_alignment(CellAlignment::Right);
        }
    }
    writeln!(out, "{}", table.trim_fmt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_three_digits_even_if_it_rounds_up() {
        assert_eq!([999.4, 999.7, 9.999e6, 1.234e-5].map(si), ["999 ", "1.00 k", "10.0 M", "12.3 µ"]);
    }
}

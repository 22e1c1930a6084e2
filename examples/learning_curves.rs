//! Draws several runs' `--log` files in one chart, each named after its file:
//!
//! ```sh
//! cargo run --release --example learning_curves -- curves.svg sampled.jsonl cd.jsonl
//! ```

use std::{error::Error, fs, path::PathBuf};

use frbm::{CurvePoint, Existing};

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (chart, logs) = paths.split_first().ok_or("usage: learning_curves CHART.svg LOG...")?;
    frbm::check_output(chart, Existing::Refuse, &[])?;
    let mut runs = Vec::new();
    for log in logs {
        let text = fs::read_to_string(log).map_err(frbm::Error::io(log))?;
        let curve: Vec<CurvePoint> = text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let name = log.file_stem().unwrap_or_default().to_string_lossy();
        runs.push((name, curve));
    }
    let runs: Vec<_> = runs.iter().map(|(name, curve)| (name.as_ref(), curve.as_slice())).collect();
    Ok(frbm::plot::learning_curves(&runs).save(chart)?)
}

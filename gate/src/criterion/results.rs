//! Reads the files that criterion saves.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use walkdir::WalkDir;

use crate::interval::typical;
use crate::lab::{Amount, Timing};

/// Where each of criterion's kinds of `Throughput` has its count, and what that counts.
const THROUGHPUTS: [(&str, &str); 5] = [
    ("/Elements", "elements"),
    ("/ElementsAndBytes/elements", "elements"),
    ("/Bytes", "bytes"),
    ("/BytesDecimal", "bytes"),
    ("/Bits", "bits"),
];

/// One benchmark's `benchmark.json`, with its samples.
#[derive(Debug, Deserialize)]
pub struct Saved {
    #[serde(rename = "full_id")]
    pub id: String,
    pub title: String,
    #[serde(default)]
    throughput: Value,
    #[serde(skip)]
    samples: Samples,
}

/// `sample.json`: each sample's iterations, and the nanoseconds that they took together.
#[derive(Debug, Default, Deserialize)]
struct Samples {
    iters: Vec<f64>,
    times: Vec<f64>,
}

/// Every result under `directory`.
pub fn read_all(directory: &Path) -> Result<Vec<Saved>> {
    let mut results = Vec::new();
    for entry in WalkDir::new(directory).into_iter().flatten() {
        if entry.path().ends_with("new/benchmark.json") {
            let mut saved: Saved = read_json(entry.path())?;
            saved.samples = read_json(&entry.path().with_file_name("sample.json"))?;
            results.push(saved);
        }
    }
    Ok(results)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let cannot_read =
        || format!("cannot read criterion's {}", path.file_name().unwrap_or_default().display());
    serde_json::from_slice(&fs::read(path).with_context(cannot_read)?).with_context(cannot_read)
}

impl Saved {
    pub fn timing(&self) -> Result<Timing> {
        let samples = self.samples.times.iter().zip(&self.samples.iters);
        let times: Vec<f64> = samples.map(|(time, iterations)| time / iterations).collect();
        let are_usable = times.iter().all(|time| time.is_finite() && *time > 0.0);
        ensure!(are_usable && !times.is_empty(), "criterion's samples hold no usable time");
        Ok(Timing { nanoseconds: typical(&times), amount: self.amount().unwrap_or_default() })
    }

    fn amount(&self) -> Option<Amount> {
        THROUGHPUTS.into_iter().find_map(|(place, unit)| {
            let count = self.throughput.pointer(place)?.as_f64()?;
            (count > 0.0).then_some(Amount { count, unit })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_SAMPLE: &str = r#"{"iters": [1], "times": [1]}"#;

    fn timing_of(throughput: &str, samples: &str) -> Result<Timing> {
        let home = tempfile::tempdir()?;
        let new = home.path().join("a/new");
        fs::create_dir_all(&new)?;
        let benchmark = format!(r#"{{"full_id": "a", "title": "a", "throughput": {throughput}}}"#);
        fs::write(new.join("benchmark.json"), benchmark)?;
        fs::write(new.join("sample.json"), samples)?;
        read_all(home.path())?[0].timing()
    }

    #[test]
    fn disturbed_samples_do_not_count() {
        let samples = r#"{"iters": [1,2,3,4,5,6,7,8,9,10], "times": [9,20,30,400,500,600,700,80,900,1000]}"#;
        assert_eq!(timing_of("null", samples).unwrap().nanoseconds, 10.0);
    }

    #[test]
    fn unusable_results_are_errors() {
        for samples in ["{", r#"{"iters": [], "times": []}"#, r#"{"iters": [0], "times": [1]}"#] {
            assert!(timing_of("null", samples).is_err(), "{samples}");
        }
    }

    #[test]
    fn a_declared_throughput_is_read() {
        let amount = |throughput| timing_of(throughput, ONE_SAMPLE).unwrap().amount;
        assert_eq!(amount(r#"{"Bytes": 64}"#), Amount { count: 64.0, unit: "bytes" });
        assert_eq!(amount(r#"{"ElementsAndBytes": {"elements": 2, "bytes": 8}}"#).count, 2.0);
        for nothing in ["null", r#"{"Elements": 0}"#, r#"{"Unheard": 1}"#] {
            assert_eq!(amount(nothing), Amount::default());
        }
    }
}

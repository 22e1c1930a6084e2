//! The thresholds file.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

/// The name under which the file is looked for.
pub const FILE_NAME: &str = "perf-gate.toml";

/// A slowdown in percent, above zero.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Percent(f64);

impl Percent {
    /// The ratio of times that this slowdown stands for.
    pub fn ratio(self) -> f64 {
        1.0 + self.0 / 100.0
    }
}

impl Default for Percent {
    fn default() -> Self {
        Self(5.0)
    }
}

impl TryFrom<f64> for Percent {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        if value.is_finite() && value > 0.0 {
            Ok(Self(value))
        } else {
            Err(format!("expected a percentage above 0, such as 5, but found {value}"))
        }
    }
}

/// A slowdown made on purpose.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    pub benchmark: String,
    pub percent: Percent,
    pub reason: String,
}

/// What to gate and how strictly. The default gates every benchmark at 5%.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub threshold_percent: Percent,
    /// What a run without a filter times; everything if absent.
    pub benchmarks: Option<Vec<String>>,
    /// Neither timed nor missed.
    pub skip: Vec<String>,
    pub thresholds: BTreeMap<String, Percent>,
    pub accepted: Vec<Accepted>,
}

impl Config {
    /// Reads the file; an error names it, the line and the cause.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&bytes).with_context(|| path.display().to_string())
    }

    /// Parses the file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            anyhow!("line {line} is not UTF-8; save the file as UTF-8")
        })?;
        Ok(toml::from_str(text)?)
    }

    /// The ratio of times by which a benchmark may get slower.
    pub fn threshold(&self, benchmark: &str) -> f64 {
        self.thresholds.get(benchmark).unwrap_or(&self.threshold_percent).ratio()
    }

    /// The slowdowns of a benchmark that this file accepts and `base` did not. One that the base had accepted
    /// is in the base's times, and allowing it again would hide a second slowdown.
    pub fn accepted_since(&self, base: &Self, benchmark: &str) -> Vec<&Accepted> {
        let is_new = |entry: &&Accepted| entry.benchmark == benchmark && !base.accepted.contains(entry);
        self.accepted.iter().filter(is_new).collect()
    }

    /// Every benchmark that the file expects to exist.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let accepted = self.accepted.iter().map(|entry| &entry.benchmark);
        self.benchmarks.iter().flatten().chain(self.thresholds.keys()).chain(accepted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "threshold-percent = 4\n[thresholds]\n\"a/b\" = 7.5\n\
                        [[accepted]]\nbenchmark = \"a/b\"\npercent = 20\nreason = \"exact now\"\n";

    #[test]
    fn windows_files_read_the_same() {
        let windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
        assert_eq!(Config::parse(windows.as_bytes()).unwrap(), Config::parse(FILE.as_bytes()).unwrap());
    }

    #[test]
    fn errors_name_the_line_and_the_cause() {
        let cases: [(&[u8], &str); 5] = [
            (b"\nthreshold = 5", "unknown field `threshold`"),
            (b"\nthreshold-percent = -1", "above 0"),
            (b"\nthreshold-percent = nan", "above 0"),
            (b"\n[[accepted]]\nbenchmark = 'a'\npercent = 9", "missing field `reason`"),
            (b"\n# caf\xe9", "UTF-8"),
        ];
        for (file, cause) in cases {
            let message = Config::parse(file).unwrap_err().to_string();
            assert!(message.contains("line 2") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn an_accepted_slowdown_expires_once_the_base_has_it() {
        let config = Config::parse(FILE.as_bytes()).unwrap();
        assert_eq!(config.accepted_since(&Config::default(), "a/b").len(), 1);
        assert!(config.accepted_since(&Config::default(), "other").is_empty());
        assert!(config.accepted_since(&config, "a/b").is_empty());
    }
}

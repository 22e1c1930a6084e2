//! A profile against one that was saved as JSON.
//!
//! The two ran at different times, so this finds changes of several percent. The perf gate finds smaller ones.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Profile;
use crate::{Error, Result};

/// Two processes differ by about this much in any case, since their data lie at other addresses.
const LEAST_NOISE: f64 = 0.05;

/// What a comparison reads of `frbm bench --json`. What an earlier version did not write is optional.
#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct SavedProfile {
    version: Option<String>,
    commit: Option<String>,
    date: Option<String>,
    machine: Map<String, Value>,
    limits: SavedLimits,
    shape: Map<String, Value>,
    kernels: Vec<SavedRow>,
    tasks: Vec<SavedRow>,
    #[serde(default)]
    splits: Vec<SavedSplit>,
    thread_sweep: Vec<SavedRow>,
    isa_sweep: Vec<SavedRow>,
    size_sweep: Vec<SavedRow>,
}

#[derive(Clone, Debug, Deserialize)]
struct SavedLimits {
    multiply_adds: f64,
}

#[derive(Clone, Debug, Deserialize)]
struct SavedRow {
    name: String,
    isa: String,
    threads: usize,
    vocabulary: usize,
    spread: f64,
    unit: String,
    per_second: f64,
    core_speed: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
struct SavedSplit {
    name: String,
    seconds: f64,
    spread: f64,
    kernels: Vec<SavedKernelTime>,
}

#[derive(Clone, Debug, Deserialize)]
struct SavedKernelTime {
    name: String,
    seconds: f64,
    error_seconds: f64,
}

/// How a profile differs from an earlier one.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The earlier one's version, commit and date, as far as it recorded them.
    pub against: String,
    /// How the machines, the instruction levels and the shapes differ.
    pub differences: Vec<String>,
    /// How much faster this core did multiply-adds: 0.1 for a tenth.
    pub drift: f64,
    /// The rows that both have, from the most slowed to the most sped up.
    pub changes: Vec<Change>,
    /// The rows that only the earlier one has.
    pub only_before: Vec<String>,
    /// The rows that only this one has.
    pub only_now: Vec<String>,
}

/// A row that both profiles have.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// The workload, with its place in a sweep or the kernel of its split.
    pub name: String,
    /// What `before` and `now` count.
    pub unit: String,
    /// The earlier figure.
    pub before: f64,
    /// This one.
    pub now: f64,
    /// Above one if it is faster now.
    pub speedup: f64,
    /// The share by which noise alone could make either faster than the other.
    pub noise: f64,
    /// Whether it moved by more than that.
    pub beyond_noise: bool,
}

/// One figure of a profile.
struct Figure {
    name: String,
    value: f64,
    /// [`SECONDS`], or else a throughput's.
    unit: String,
    /// As a share of the value.
    noise: f64,
}

const SECONDS: &str = "s";

impl SavedProfile {
    /// Reads a file that `frbm bench --json` wrote.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(Error::io(path))?;
        // A byte order mark overrides the encoding. PowerShell's `>` writes UTF-16 with one.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        serde_json::from_str(&text).map_err(|cause| {
            Error::content(path.display(), format!("this is not the output of frbm bench --json: {cause}"))
        })
    }

    /// How `now` differs from this.
    pub fn compare(&self, now: &Profile) -> Comparison {
        // One way of reading a profile then serves both.
        let now = serde_json::to_value(now).and_then(serde_json::from_value);
        self.compare_saved(&now.expect("a profile has all that is read of one"))
    }

    fn compare_saved(&self, now: &Self) -> Comparison {
        let differences = [differences(&self.machine, &now.machine), differences(&self.shape, &now.shape)];
        let core_ratio = now.limits.multiply_adds / self.limits.multiply_adds;
        // Between machines or levels, a change of speed is what the user is looking at, and no noise.
        let is_same_core = ["cpu", "isa"].iter().all(|&key| self.machine.get(key) == now.machine.get(key));
        let common_noise = LEAST_NOISE + if is_same_core { gap(core_ratio) } else { 0.0 };

        let mut unmatched = self.figures();
        let mut changes = Vec::new();
        let mut only_now = Vec::new();
        for figure in now.figures() {
            match unmatched.iter().position(|before| before.name == figure.name && before.unit == figure.unit)
            {
                Some(place) => changes.extend(Change::between(unmatched.remove(place), figure, common_noise)),
                None => only_now.push(figure.name),
            }
        }
        changes.sort_by(|a, b| a.speedup.total_cmp(&b.speedup));
        Comparison {
            against: self.origin(),
            differences: differences.concat(),
            drift: core_ratio - 1.0,
            changes,
            only_before: unmatched.into_iter().map(|figure| figure.name).collect(),
            only_now,
        }
    }

    fn origin(&self) -> String {
        let Some(version) = &self.version else {
            return "a version that recorded no commit or date, and whose workloads may differ".into();
        };
        let known = [Some(version), self.commit.as_ref(), self.date.as_ref()];
        format!("frbm {}", known.into_iter().flatten().cloned().collect::<Vec<_>>().join(", "))
    }

    fn figures(&self) -> Vec<Figure> {
        // Only beside kernels is the core's speed probed. Any other row may have met the worst of that.
        let slowest_core = self.kernels.iter().filter_map(|row| row.core_speed).fold(1.0, f64::min);
        let slowing = |core_speed: Option<f64>| core_speed.unwrap_or(slowest_core).recip() - 1.0;
        let mut figures = Vec::new();
        let mut add_rows = |rows: &[SavedRow], place: fn(&SavedRow) -> String| {
            figures.extend(rows.iter().map(|row| Figure {
                name: format!("{}{}", row.name, place(row)),
                value: row.per_second,
                unit: format!("{}/s", row.unit),
                noise: row.spread + slowing(row.core_speed),
            }));
        };
        add_rows(&self.kernels, |_| String::new());
        add_rows(&self.tasks, |_| String::new());
        add_rows(&self.thread_sweep, |row| format!(", threads {}", row.threads));
        add_rows(&self.isa_sweep, |row| format!(", {}", row.isa));
        add_rows(&self.size_sweep, |row| format!(", V {}", row.vocabulary));
        for split in &self.splits {
            let time = |name, value, noise| Figure { name, value, unit: SECONDS.into(), noise };
            let noise = split.spread + slowing(None);
            figures.push(time(format!("{} on one thread", split.name), split.seconds, noise));
            figures.extend(split.kernels.iter().map(|kernel| {
                // A kernel that few samples found, or none, may have taken as long as its error.
                let seconds = kernel.seconds.max(kernel.error_seconds);
                let noise = noise + kernel.error_seconds / seconds;
                time(format!("{} in {}", kernel.name, split.name), seconds, noise)
            }));
        }
        figures
    }
}

impl Change {
    /// `None` unless both figures are above zero.
    fn between(before: Figure, now: Figure, common_noise: f64) -> Option<Self> {
        let ratio = now.value / before.value;
        let speedup = if now.unit == SECONDS { ratio.recip() } else { ratio };
        let noise = common_noise + before.noise + now.noise;
        (before.value > 0.0 && now.value > 0.0).then(|| Self {
            name: now.name,
            unit: now.unit,
            before: before.value,
            now: now.value,
            speedup,
            noise,
            beyond_noise: gap(ratio) > noise,
        })
    }
}

/// The share by which the larger of two figures exceeds the smaller, given their ratio either way round.
fn gap(ratio: f64) -> f64 {
    ratio.max(ratio.recip()) - 1.0
}

/// Each key that both have, with another value.
fn differences(before: &Map<String, Value>, now: &Map<String, Value>) -> Vec<String> {
    let difference = |(key, value): (&String, &Value)| {
        let earlier = before.get(key).filter(|&earlier| earlier != value)?;
        Some(format!("{key} was {earlier}, and is {value}"))
    };
    now.iter().filter_map(difference).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// With only the keys that the first release wrote. Each kernel has its name, throughput and spread.
    fn profile(isa: &str, multiply_adds: f64, kernels: &[(&str, f64, f64)]) -> SavedProfile {
        let row = |&(name, per_second, spread): &(&str, f64, f64)| {
            json!({
                "name": name, "isa": isa, "threads": 1, "vocabulary": 10,
                "spread": spread, "unit": "MAC", "per_second": per_second,
            })
        };
        let profile = json!({
            "machine": {"cpu": "a CPU", "isa": isa}, "limits": {"multiply_adds": multiply_adds}, "shape": {},
            "kernels": kernels.iter().map(row).collect::<Vec<_>>(),
            "tasks": [], "phases": [], "thread_sweep": [], "isa_sweep": [], "size_sweep": [],
        });
        serde_json::from_value(profile).unwrap()
    }

    fn moved(comparison: &Comparison) -> Vec<(&str, f64)> {
        let moved = comparison.changes.iter().filter(|change| change.beyond_noise);
        moved.map(|change| (change.name.as_str(), change.speedup)).collect()
    }

    #[test]
    fn a_change_must_pass_both_spreads() {
        let before = [("up", 8.0, 0.0), ("down", 8.0, 0.0), ("noisy", 8.0, 0.2), ("gone", 8.0, 0.0)];
        let now = [("up", 10.0, 0.0), ("down", 4.0, 0.0), ("noisy", 10.0, 0.1), ("new", 8.0, 0.0)];
        let comparison = profile("avx2", 1.0, &before).compare_saved(&profile("avx2", 1.0, &now));
        assert_eq!(moved(&comparison), [("down", 0.5), ("up", 1.25)]);
        assert_eq!([comparison.only_before, comparison.only_now], [["gone"], ["new"]]);
        assert!(comparison.differences.is_empty());
    }

    #[test]
    fn a_faster_clock_is_noise_but_another_level_is_not() {
        let before = profile("avx2", 1.0, &[("dot", 8.0, 0.0)]);
        let at = |isa| before.compare_saved(&profile(isa, 1.25, &[("dot", 10.0, 0.0)]));
        assert_eq!(moved(&at("avx2")), []);
        assert_eq!(moved(&at("avx512")), [("dot", 1.25)]);
        assert_eq!(at("avx512").differences, [r#"isa was "avx2", and is "avx512""#]);
    }

    #[test]
    fn a_slower_clock_is_noise_too() {
        let before = profile("avx2", 1.0, &[("dot", 8.0, 0.0)]);
        assert_eq!(moved(&before.compare_saved(&profile("avx2", 0.5, &[("dot", 4.0, 0.0)]))), []);
    }

    #[test]
    fn a_core_that_was_slowed_for_one_row_is_noise_in_that_row() {
        let before = profile("avx2", 1.0, &[("slowed", 8.0, 0.0), ("slower", 8.0, 0.0)]);
        let mut now = profile("avx2", 1.0, &[("slowed", 4.0, 0.0), ("slower", 4.0, 0.0)]);
        now.kernels[0].core_speed = Some(0.5);
        now.kernels[1].core_speed = Some(1.0);
        assert_eq!(moved(&before.compare_saved(&now)), [("slower", 0.5)]);
    }

    #[test]
    fn a_kernel_that_takes_longer_in_a_split_is_slower() {
        let with_split = |seconds| {
            let kernel =
                |name: &str, seconds| SavedKernelTime { name: name.into(), seconds, error_seconds: 0.1 };
            let kernels = vec![kernel("dot", seconds), kernel("unseen", 0.0)];
            let splits = vec![SavedSplit { name: "eval".into(), seconds: 9.0, spread: 0.0, kernels }];
            SavedProfile { splits, ..profile("avx2", 1.0, &[]) }
        };
        assert_eq!(moved(&with_split(2.0).compare_saved(&with_split(4.0))), [("dot in eval", 0.5)]);
        // Even if no sample found it before.
        assert_eq!(moved(&with_split(0.0).compare_saved(&with_split(0.8))), [("dot in eval", 0.125)]);
        assert_eq!(moved(&with_split(0.01).compare_saved(&with_split(0.2))), []);
    }
}

//! A profile as one CSV table: a section's name, and then the fields of a [`Measurement`].

use std::io::{self, Write};

use crate::bench::{KernelTime, Measurement, Profile, Scaling, Split};
use serde::Serialize;

use super::Section;

#[derive(Serialize)]
struct FirstColumn<'a> {
    section: &'a str,
}

pub(super) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let mut write_rows = |section: &str, rows: &[Measurement]| {
        rows.iter().try_for_each(|row| csv.serialize((FirstColumn { section }, row)))
    };
    for section in Section::all_of(profile) {
        write_rows(section.name, section.rows)?;
    }
    for step in &profile.scaling {
        write_rows(step.name, &scaling_rows(profile, step))?;
    }
    for split in &profile.splits {
        write_rows(&format!("{} by kernel", split.name), &split_rows(profile, split))?;
    }
    csv.flush()
}

/// A row for each kind of task on one thread. For each number of cores there is one named `predicted`, and one
/// named `measured` if it was. Their `speedup` is over one thread.
fn scaling_rows(profile: &Profile, step: &Scaling) -> Vec<Measurement> {
    let row = |name, threads, seconds: f64, speedup| Measurement {
        name,
        isa: profile.machine.isa,
        threads,
        vocabulary: step.shape.words,
        seconds,
        unit: "tokens",
        per_second: step.settings.batch as f64 / seconds,
        speedup,
        ..Measurement::default()
    };
    let mut rows: Vec<Measurement> =
        step.tasks.iter().map(|task| row(task.name, 1, task.seconds, None)).collect();
    for on in &step.cores {
        rows.extend(
            on.measured.map(|speedup| row("measured", on.cores, step.seconds / speedup, Some(speedup))),
        );
        let Some(predicted) = &on.predicted else { continue };
        rows.push(row("predicted", on.cores, predicted.seconds, Some(predicted.speedup)));
        if predicted.barriers > 0.0 {
            let barriers = row("predicted barriers", on.cores, predicted.barriers, None);
            let per_second = step.barriers as f64 / predicted.barriers;
            rows.push(Measurement { unit: "barriers", per_second, ..barriers });
        }
    }
    rows
}

/// A row for each kernel that a sample found, in the split's order, and one for the time outside them.
fn split_rows(profile: &Profile, split: &Split) -> Vec<Measurement> {
    let outside = Measurement {
        name: "outside the kernels",
        isa: profile.machine.isa,
        threads: 1,
        vocabulary: profile.shape.vocabulary,
        seconds: split.outside_seconds,
        spread: split.spread,
        noisy: split.noisy,
        ..Measurement::default()
    };
    let row = |kernel: &KernelTime| Measurement {
        name: kernel.name,
        seconds: kernel.seconds,
        unit: "calls",
        per_second: kernel.calls / kernel.seconds,
        bytes: Some(kernel.bytes as usize),
        limit: Some(kernel.limit),
        percent_of_limit: Some(100.0 * kernel.limit_seconds / kernel.seconds),
        operation: Some(kernel.operation),
        operations_per_second: Some(kernel.operations / kernel.seconds),
        ..outside.clone()
    };
    split.kernels.iter().filter(|kernel| kernel.seconds > 0.0).map(row).chain([outside.clone()]).collect()
}

//! A profile as one CSV table.

use std::io::{self, Write};

use crate::bench::{Measurement, Profile};
use serde::Serialize;

use super::sections;

#[derive(Serialize)]
struct Section<'a> {
    section: &'a str,
}

/// A step's rows are in a section of its name: one for each kind of task on one thread, and for each number
/// of cores one named `predicted`, and one named `measured` if it was. Their `speedup` is over one thread.
pub(super) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    for (section, rows) in sections(profile) {
        rows.iter().try_for_each(|row| csv.serialize((Section { section }, row)))?;
    }
    for step in &profile.scaling {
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
        rows.iter().try_for_each(|row| csv.serialize((Section { section: step.name }, row)))?;
    }
    csv.flush()
}

//! A profile as tables to read.

use std::io::{self, Write};

use crate::{
    Shape,
    bench::{Prediction, Profile, Scaling, Sizes},
};

use super::sections;

/// Three digits and an SI prefix.
fn si(value: f64) -> String {
    if value.abs() < 1e-9 {
        return "0 ".into();
    }
    let power = (value.abs().log10() / 3.0).floor().clamp(-3.0, 4.0);
    let (scaled, prefix) =
        (value / 1000f64.powf(power), ["n", "µ", "m", "", "k", "M", "G", "T"][(power + 3.0) as usize]);
    format!(
        "{scaled:.decimals$} {prefix}",
        decimals = (2.0 - scaled.abs().log10().floor()).clamp(0.0, 2.0) as usize
    )
}

pub(super) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let Profile { machine, limits, shape, .. } = profile;
    let caches: Vec<String> =
        machine.caches.iter().map(|cache| format!(", L{} {} KiB", cache.level, cache.kib)).collect();
    let byte_dot = if machine.byte_dot { "with" } else { "without" };
    writeln!(
        out,
        "{}{}; {} threads; level {}, {byte_dot} the byte dot product",
        machine.cpu,
        caches.concat(),
        machine.threads,
        machine.isa
    )?;
    let rates =
        [limits.multiply_adds, limits.adds_and_multiplies, limits.byte_multiply_adds, limits.memory_bytes];
    let [fma, add_multiply, bytes, memory] = rates.map(si);
    writeln!(
        out,
        "One core, a second: FMA {fma}, add+multiply {add_multiply}, byte MAC {bytes}, memory {memory}B"
    )?;
    let Sizes { vocabulary, features, hidden, context, batch, .. } = shape;
    writeln!(out, "V {vocabulary}, D {features}, H {hidden}, n {context}, batch {batch}")?;

    for (section, rows) in sections(profile).into_iter().filter(|(_, rows)| !rows.is_empty()) {
        write!(out, "\n{section:<20}{:>9}{:>10}{:>8}  {:<18}", "", "median", "spread", "throughput")?;
        if rows[0].limit.is_some() {
            write!(out, "{:>8}  {:<18}{:>9}{:>10}", "GFLOP/s", "of the limit", "speed-up", "max error")?;
        }
        writeln!(out)?;
        for row in rows {
            let varied = match section {
                "thread sweep" => row.threads.to_string(),
                "level sweep" => row.isa.to_string(),
                "size sweep" => format!("V {}", row.vocabulary),
                _ => String::new(),
            };
            let (median, throughput) =
                (si(row.seconds) + "s", format!("{} {}/s", si(row.per_second), row.unit));
            write!(
                out,
                "{:<20}{varied:>9}{median:>10}{:>7.1}%  {throughput:<18}",
                row.name,
                100.0 * row.spread
            )?;
            if let (Some(gflops), Some(percent), Some(limit), Some(speedup), Some(error)) =
                (row.gflops, row.percent_of_limit, row.limit, row.speedup, row.max_error)
            {
                write!(out, "{gflops:>8.1}  {percent:>3.0}% {limit:<13}{speedup:>8.2}×{error:>10.1e}")?;
            }
            writeln!(out)?;
        }
    }
    profile.scaling.iter().try_for_each(|step| write_scaling(out, step))?;
    match profile.scaling.iter().find(|step| step.links.is_some()) {
        Some(step) => writeln!(
            out,
            "\nA prediction lays one thread's tasks out on simulated cores. A barrier's cost grows with the \
             logarithm of the cores.\nIt leaves out {}.",
            step.left_out
        ),
        None => Ok(()),
    }
}

fn time(seconds: f64) -> String {
    si(seconds) + "s"
}

fn write_scaling(out: &mut dyn Write, step: &Scaling) -> io::Result<()> {
    let Shape { words, features, hidden, context, .. } = step.shape;
    let settings = &step.settings;
    let optimizer = format!("{:?}", settings.optimizer).to_lowercase();
    writeln!(
        out,
        "\n{}: V {words}, D {features}, H {hidden}, n {context}, batch {}, shards {}, {optimizer}",
        step.name, settings.batch, settings.shards
    )?;
    writeln!(
        out,
        "{} a step on one thread, with {} barriers; from {} rounds of {} steps",
        time(step.seconds),
        step.barriers,
        step.rounds,
        step.steps
    )?;
    writeln!(out, "  {:<18}{:>6}{:>10}{:>8}{:>10}", "task", "count", "a step", "share", "longest")?;
    for task in &step.tasks {
        let share = 100.0 * task.seconds / step.seconds;
        let longest = time(task.longest_seconds);
        writeln!(
            out,
            "  {:<18}{:>6}{:>10}{share:>7.2}%{longest:>10}",
            task.name,
            task.count,
            time(task.seconds)
        )?;
    }
    write_traffic(out, step)?;
    write_speedups(out, step)
}

fn write_traffic(out: &mut dyn Write, step: &Scaling) -> io::Result<()> {
    let Some(links) = step.links else {
        return writeln!(
            out,
            "  No prediction: it takes two free cores to measure what working together costs."
        );
    };

    writeln!(out, "  {:<26}{:>8}", "bytes between cores", "a step")?;
    for flow in &step.traffic {
        let each = if flow.per_core { " for each core" } else { "" };
        writeln!(out, "  {:<26}{:>7}B{each}", flow.name, si(flow.bytes as f64))?;
    }
    writeln!(
        out,
        "  On {} cores a barrier takes {}, and a megabyte that crosses adds {} to read and {} to write.",
        links.cores,
        time(links.barrier_seconds),
        time(1e6 * links.read_seconds_per_byte),
        time(1e6 * links.write_seconds_per_byte)
    )
}

fn write_speedups(out: &mut dyn Write, step: &Scaling) -> io::Result<()> {
    if step.cores.is_empty() {
        return Ok(());
    }
    let columns =
        ["measured", "predicted", "a step =", "work", "+ idle", "+ traffic", "+ barriers", "+ serial"];
    writeln!(out, "  cores{}   by phase", columns.map(|column| format!("{column:>11}")).concat())?;
    for row in &step.cores {
        let measured = row.measured.map_or(String::new(), |speedup| format!("{speedup:.2}×"));
        let Some(Prediction { speedup, seconds, work, idle, traffic, barriers, serial, phases }) =
            row.predicted.clone()
        else {
            writeln!(out, "  {:>5}{measured:>11}", row.cores)?;
            continue;
        };
        let parts =
            [seconds, work, idle, traffic, barriers, serial].map(|part| format!("{:>11}", time(part)));
        let phases: Vec<String> = phases.iter().copied().map(time).collect();
        writeln!(
            out,
            "  {:>5}{measured:>11}{speedup:>10.2}×{}   {}",
            row.cores,
            parts.concat(),
            phases.join(", ")
        )?;
    }
    Ok(())
}

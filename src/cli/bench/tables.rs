//! A profile as tables to read. The splits come last, as they say what to work on.

use std::io::{self, Write};

use crate::bench::{KernelTime, Measurement, NOISY_SPREAD, Profile, SLOWED_CORE, Split};

use super::{
    Section,
    layout::{
        Column::{Left, Right},
        percent, si, time, times, write_table,
    },
    scaling_tables,
};

/// A kernel with less than this share of a split's time has no row of its own.
const SMALLEST_SHARE: f64 = 0.01;
/// A time whose sampling error is more than this share of it is too rough to hold against a limit.
const ROUGHEST_TIME: f64 = 0.25;

pub(super) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    write_machine(out, profile)?;
    let mut sections = Section::all_of(profile).into_iter().filter(|section| !section.rows.is_empty());
    sections.try_for_each(|section| write_section(out, &section))?;
    write_key(out, profile)?;
    scaling_tables::write(out, &profile.scaling)?;
    profile.splits.iter().try_for_each(|split| write_split(out, split))?;
    if !profile.splits.is_empty() {
        writeln!(
            out,
            "\nKernels are ranked by what reaching their limit would save. ± is twice the sampling error, and ? marks \
             too few samples.\nA limit assumes that a call's data are in the nearest cache that holds them, so a \
             saving is the most to hope for."
        )?;
    }
    Ok(())
}

fn write_machine(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let commit = profile.commit.as_ref().map_or(String::new(), |commit| format!(" ({commit})"));
    writeln!(out, "frbm {}{commit}, {}, {} threads", profile.version, profile.date, profile.machine.threads)?;
    writeln!(out, "{}", profile.heading())?;
    let [operations, levels] = profile.limits.named();
    let list = |limits: &[(&str, f64)], unit: &str| {
        limits.iter().map(|&(name, rate)| format!("{name} {}{unit}", si(rate))).collect::<Vec<_>>().join(", ")
    };
    writeln!(out, "One core does, a second: {}", list(&operations, ""))?;
    writeln!(out, "It reads, a second: {}", list(&levels, "B"))
}

fn write_section(out: &mut dyn Write, section: &Section<'_>) -> io::Result<()> {
    let mut columns = vec![Left(section.name), Right("median"), Right("spread"), Left("throughput")];
    if section.rows[0].limit.is_some() {
        columns.extend([
            Right("core"),
            Left("of its limit"),
            Right("error"),
            Right("speed-up"),
            Left("over the baseline"),
        ]);
    }
    let cells = |row: &Measurement| {
        let mut cells = vec![
            (section.label)(row),
            time(row.seconds),
            spread(row.spread, row.noisy),
            format!("{} {}/s", si(row.per_second), row.unit),
        ];
        cells.extend(kernel_cells(row).into_iter().flatten());
        cells
    };
    writeln!(out)?;
    write_table(out, &columns, section.rows.iter().map(cells))
}

fn spread(spread: f64, is_noisy: bool) -> String {
    format!("{}{}", if is_noisy { "noisy " } else { "" }, percent(spread))
}

fn kernel_cells(row: &Measurement) -> Option<[String; 5]> {
    let footnote = if row.error_note.is_some() { "*" } else { "" };
    Some([
        format!("{:.0}%", 100.0 * row.core_speed?),
        format!("{:>3.0}% {}", row.percent_of_limit?, row.limit?),
        format!("{footnote}{:.1e}", row.max_error?),
        times(row.speedup?),
        row.baseline?.into(),
    ])
}

fn write_key(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    if profile.kernels.is_empty() && profile.tasks.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "\nThe spread is the interquartile range of the rounds' times, over their median. Above {}% a row is noisy.",
        100.0 * NOISY_SPREAD
    )?;
    if !profile.kernels.is_empty() {
        writeln!(
            out,
            "So is a kernel's if the core meanwhile ran below {}% of its best. Its error is the largest against f64.",
            100.0 * SLOWED_CORE
        )?;
    }
    profile.kernels.iter().filter_map(|row| row.error_note).try_for_each(|note| writeln!(out, "* {note}"))
}

fn write_split(out: &mut dyn Write, split: &Split) -> io::Result<()> {
    writeln!(
        out,
        "\n{} by kernel: {} on one thread, spread {}; from {} samples",
        split.name,
        time(split.seconds),
        spread(split.spread, split.noisy),
        split.samples
    )?;
    if split.has_too_few_samples() {
        writeln!(out, "  That is too few samples to go by. Try a larger --millis, or larger sizes.")?;
    }
    let share = |seconds: f64| percent(seconds / split.seconds);
    let (large, small): (Vec<&KernelTime>, Vec<&KernelTime>) =
        split.kernels.iter().partition(|kernel| kernel.seconds >= SMALLEST_SHARE * split.seconds);
    let kernel_row = |kernel: &KernelTime| {
        let of_limit = if kernel.error_seconds > ROUGHEST_TIME * kernel.seconds {
            "   ?".into()
        } else {
            format!("{:>3.0}%", 100.0 * kernel.limit_seconds / kernel.seconds)
        };
        vec![
            kernel.name.into(),
            time(kernel.seconds),
            share(kernel.seconds),
            share(kernel.error_seconds),
            share(kernel.saving_seconds),
            format!("{of_limit} {}", kernel.limit),
            format!("{:.0}", kernel.calls.ceil()),
            format!("{} {}", si(kernel.operations), kernel.operation),
            si(kernel.bytes) + "B",
        ]
    };
    let mut rows: Vec<Vec<String>> = large.into_iter().map(kernel_row).collect();
    if !small.is_empty() {
        let seconds = small.iter().map(|kernel| kernel.seconds).sum();
        let saving = small.iter().map(|kernel| kernel.saving_seconds).sum();
        let name = format!("{} under {}% each", small.len(), 100.0 * SMALLEST_SHARE);
        rows.push(vec![name, time(seconds), share(seconds), String::new(), share(saving)]);
    }
    rows.push(vec!["outside the kernels".into(), time(split.outside_seconds), share(split.outside_seconds)]);
    let columns = [
        Left("kernel"),
        Right("time"),
        Right("share"),
        Right("±"),
        Right("could save"),
        Left("of its limit"),
        Right("calls"),
        Left("operations"),
        Right("bytes"),
    ];
    write_table(out, &columns, rows)
}

//! How training steps scale, as tables to read.

use std::io::{self, Write};

use crate::{
    Shape,
    bench::{Prediction, Scaling, Speedup, TaskTime, Traffic},
};

use super::layout::{
    Column::{Left, Right},
    percent, si, time, times, write_table,
};

pub(super) fn write(out: &mut dyn Write, steps: &[Scaling]) -> io::Result<()> {
    for step in steps {
        write_tasks(out, step)?;
        write_traffic(out, step)?;
        write_speedups(out, step)?;
    }
    let Some(predicted) = steps.iter().find(|step| step.links.is_some()) else { return Ok(()) };
    writeln!(
        out,
        "\nA prediction lays one thread's tasks out on simulated cores. A barrier's cost grows with the \
         logarithm of the cores.\nIt leaves out {}.",
        predicted.left_out
    )
}

fn write_tasks(out: &mut dyn Write, step: &Scaling) -> io::Result<()> {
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
    let cells = |task: &TaskTime| {
        let share = percent(task.seconds / step.seconds);
        vec![task.name.into(), task.count.to_string(), time(task.seconds), share, time(task.longest_seconds)]
    };
    let columns = [Left("task"), Right("count"), Right("a step"), Right("share"), Right("longest")];
    write_table(out, &columns, step.tasks.iter().map(cells))
}

fn write_traffic(out: &mut dyn Write, step: &Scaling) -> io::Result<()> {
    let Some(links) = step.links else {
        return writeln!(
            out,
            "  No prediction: it takes two free cores to measure what working together costs."
        );
    };
    let cells = |flow: &Traffic| {
        let each = if flow.per_core { "for each core" } else { "" };
        vec![flow.name.into(), si(flow.bytes as f64) + "B", each.into()]
    };
    write_table(
        out,
        &[Left("bytes between cores"), Right("a step"), Left("")],
        step.traffic.iter().map(cells),
    )?;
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
    let cells = |row: &Speedup| {
        let mut cells = vec![row.cores.to_string(), row.measured.map(times).unwrap_or_default()];
        if let Some(Prediction { speedup, seconds, work, idle, traffic, barriers, serial, phases }) =
            &row.predicted
        {
            cells.push(times(*speedup));
            cells.extend([seconds, work, idle, traffic, barriers, serial].map(|&part| time(part)));
            cells.push(phases.iter().copied().map(time).collect::<Vec<_>>().join(", "));
        }
        cells
    };
    let numbers = [
        "cores",
        "measured",
        "predicted",
        "a step =",
        "work",
        "+ idle",
        "+ traffic",
        "+ barriers",
        "+ serial",
    ];
    let columns = [&numbers.map(Right)[..], &[Left("by phase")]].concat();
    write_table(out, &columns, step.cores.iter().map(cells))
}

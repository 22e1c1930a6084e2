//! `frbm bench`.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use frbm::{
    Existing, Model, Result,
    bench::{Measurement, Profile, Profiler, Sizes, Subject},
};

use crate::{Global, Out};

#[derive(clap::Args)]
pub struct Bench {
    /// Named sizes, which the size flags override
    #[arg(long, default_value = "small", value_parser = Sizes::NAMED.map(|(name, _)| name), conflicts_with = "model")]
    shape: String,
    /// Take the sizes, and an FRBM's weights, from a model file
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// Words, V
    #[arg(long, value_name = "V", alias = "vocab")]
    vocabulary: Option<usize>,
    /// Features, D
    #[arg(long, value_name = "D")]
    features: Option<usize>,
    /// Hidden units, H
    #[arg(long, value_name = "H")]
    hidden: Option<usize>,
    /// Context words, n
    #[arg(long, value_name = "N")]
    context: Option<usize>,
    /// Tokens in a batch
    #[arg(long, value_name = "B")]
    batch: Option<usize>,
    /// Run only these workloads
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Skip the sweeps over threads, instruction levels and sizes
    #[arg(long)]
    no_sweeps: bool,
    /// Milliseconds for each measurement
    #[arg(long, value_name = "MS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=600_000))]
    millis: u64,
    /// Print JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV
    #[arg(long)]
    csv: bool,
    /// Draw the roofline and the sweeps
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Replace the plot if it exists
    #[arg(long, requires = "plot")]
    overwrite: bool,
}

impl Bench {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let inputs: Vec<_> = self.model.as_deref().into_iter().collect();
        let existing = if self.overwrite { Existing::Overwrite } else { Existing::Refuse };
        self.plot.iter().try_for_each(|path| frbm::check_output(path, existing, &inputs))?;
        let model = self.model.as_ref().map(Model::load).transpose()?;
        let named = Sizes::NAMED
            .into_iter()
            .find(|(name, _)| *name == self.shape)
            .map_or(Sizes::SMALL, |(_, sizes)| sizes);
        let base = model.as_ref().map_or(named, |model| Sizes::of(model.shape()));
        let sizes = Sizes {
            vocabulary: self.vocabulary.unwrap_or(base.vocabulary),
            features: self.features.unwrap_or(base.features),
            hidden: self.hidden.unwrap_or(base.hidden),
            context: self.context.unwrap_or(base.context),
            batch: self.batch.unwrap_or(base.batch),
        };
        let profiler = Profiler {
            isa: global.isa,
            only: self.only,
            sweeps: !self.no_sweeps,
            budget: Duration::from_millis(self.millis),
        };
        let spinner = indicatif::ProgressBar::new_spinner();
        let profile = profiler
            .run(&Subject::new(sizes, model)?, |name| spinner.set_message(format!("measuring {name}")));
        spinner.finish_and_clear();

        let profile = profile?;
        self.plot.iter().try_for_each(|path| profile.figure().save(path))?;
        match (self.json, self.csv) {
            (true, _) => out.json(&profile),
            (_, true) => out.with(|out| write_csv(out, &profile)),
            _ => out.with(|out| write_tables(out, &profile)),
        }
    }
}

fn sections(profile: &Profile) -> [(&'static str, &[Measurement]); 5] {
    [
        ("kernels", &profile.kernels),
        ("tasks", &profile.tasks),
        ("thread sweep", &profile.thread_sweep),
        ("level sweep", &profile.isa_sweep),
        ("size sweep", &profile.size_sweep),
    ]
}

fn write_csv(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Section<'a> {
        section: &'a str,
    }
    let mut csv = csv::Writer::from_writer(out);
    for (section, rows) in sections(profile) {
        rows.iter().try_for_each(|row| csv.serialize((Section { section }, row)))?;
    }
    let (isa, threads, vocabulary) = (profile.machine.isa, profile.machine.threads, profile.shape.vocabulary);
    for (step, phase) in
        profile.phases.iter().flat_map(|step| step.phases.iter().map(move |phase| (step, phase)))
    {
        let (seconds, per_second) = (phase.seconds, profile.shape.batch as f64 / phase.seconds);
        let row = Measurement {
            name: phase.name,
            isa,
            threads,
            vocabulary,
            seconds,
            unit: "tokens",
            per_second,
            ..Measurement::default()
        };
        csv.serialize((Section { section: step.name }, row))?;
    }
    csv.flush()
}

/// Three digits and an SI prefix.
fn si(value: f64) -> String {
    let power = (value.log10() / 3.0).floor().clamp(-3.0, 4.0);
    let (scaled, prefix) =
        (value / 1000f64.powf(power), ["n", "µ", "m", "", "k", "M", "G", "T"][(power + 3.0) as usize]);
    format!(
        "{scaled:.decimals$} {prefix}",
        decimals = (2.0 - scaled.log10().floor()).clamp(0.0, 2.0) as usize
    )
}

fn write_tables(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let Profile { machine, limits, shape, .. } = profile;
    let caches: Vec<String> =
        machine.caches.iter().map(|cache| format!(", L{} {} KiB", cache.level, cache.kib)).collect();
    writeln!(out, "{}{}; {} threads; level {}", machine.cpu, caches.concat(), machine.threads, machine.isa)?;
    let rates =
        [limits.multiply_adds, limits.adds_and_multiplies, limits.byte_multiply_adds, limits.memory_bytes];
    let [fma, add_multiply, bytes, memory] = rates.map(si);
    writeln!(
        out,
        "One core, a second: FMA {fma}, add+multiply {add_multiply}, byte MAC {bytes}, memory {memory}B"
    )?;
    let Sizes { vocabulary, features, hidden, context, batch } = shape;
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
    for step in &profile.phases {
        writeln!(
            out,
            "\n{} by phase: {}s a step; an empty join takes {}s",
            step.name,
            si(step.seconds),
            si(step.join_seconds)
        )?;
        let total = ("all phases", step.phases.iter().map(|phase| phase.seconds).sum::<f64>());
        for (name, seconds) in step.phases.iter().map(|phase| (phase.name, phase.seconds)).chain([total]) {
            writeln!(out, "{name:<29}{:>9}s{:>7.1}%", si(seconds), 100.0 * seconds / step.seconds)?;
        }
    }
    Ok(())
}

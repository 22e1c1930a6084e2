//! `frbm bench`.

mod comparison_table;
mod csv_rows;
mod layout;
mod scaling_tables;
mod tables;

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use crate::{
    Error, Existing, Model, Optimizer, Options, Preset, Result,
    bench::{Comparison, Measurement, Profile, Profiler, SavedProfile, Sizes, Subject},
};

use super::{Global, Out};

/// The name of [`Sizes::of_default_model`].
const DEFAULT_SHAPE: &str = "default";

fn shape_names() -> Vec<&'static str> {
    [DEFAULT_SHAPE].into_iter().chain(Sizes::NAMED.map(|(name, _)| name)).collect()
}

#[derive(clap::Args)]
pub struct Bench {
    /// Named sizes, which the size flags override. The default ones are what training chooses for the Penn Treebank
    #[arg(long, default_value = DEFAULT_SHAPE, value_parser = shape_names(), conflicts_with = "model")]
    shape: String,
    /// Take the sizes, the batch, the shards and an FRBM's weights from a model file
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
    /// Tokens in a step
    #[arg(long, value_name = "B")]
    batch: Option<usize>,
    /// Shards in a step
    #[arg(long, value_name = "N")]
    shards: Option<usize>,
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
    /// Show what has changed since an earlier run's --json
    #[arg(long, value_name = "OLD.json", conflicts_with = "csv")]
    compare: Option<PathBuf>,
    /// Draw the roofline, the splits by kernel, the steps' scaling and the sweeps
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Replace the plot if it exists
    #[arg(long, requires = "plot")]
    overwrite: bool,
    #[command(flatten)]
    own_run: OwnRun,
}

/// The options of `frbm train` that change what a step costs, beyond the sizes.
#[derive(clap::Args)]
#[command(next_help_heading = "The step of your own run")]
struct OwnRun {
    /// Time only the step that `frbm train` would take on this text; --only names other steps
    #[arg(long, value_name = "TEXT", num_args = 1.., conflicts_with_all = ["shape", "model", "vocabulary"])]
    text: Vec<PathBuf>,
    /// A set of defaults, which other options override
    #[arg(long, requires = "text")]
    preset: Option<Preset>,
    /// Keep the words that occur at least N times
    #[arg(long, value_name = "N", requires = "text")]
    min_count: Option<u64>,
    /// Keep at most V words
    #[arg(long, value_name = "V", requires = "text")]
    max_vocab: Option<usize>,
    /// Candidate words of the sampled estimators
    #[arg(long, value_name = "K", requires = "text")]
    candidates: Option<usize>,
    /// How gradients become updates
    #[arg(long, value_name = "NAME", requires = "text")]
    optimizer: Option<Optimizer>,
    /// Split raw prose into sentences and words
    #[arg(long, requires = "text")]
    tokenize: bool,
    /// Lower-case the text
    #[arg(long, requires = "text")]
    lowercase: bool,
    /// Carry context and state across lines
    #[arg(long, requires = "text")]
    continuous: bool,
}

impl Bench {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let inputs = self.model.iter().chain(&self.compare).chain(&self.own_run.text);
        let inputs: Vec<&Path> = inputs.map(PathBuf::as_path).collect();
        let existing = Existing::from_overwrite(self.overwrite);
        self.plot.iter().try_for_each(|path| crate::check_output(path, existing, &inputs))?;
        let earlier = self.compare.as_deref().map(SavedProfile::load).transpose()?;

        let spinner = indicatif::ProgressBar::new_spinner();
        let profile = self.profile(global, |name| spinner.set_message(format!("measuring {name}")));
        spinner.finish_and_clear();

        let profile = Profile { commit: COMMIT.get().copied(), ..profile? };
        let comparison = earlier.map(|earlier| earlier.compare(&profile));
        self.plot.iter().try_for_each(|path| profile.figure().save(path))?;
        if self.json {
            out.json(&Report { profile, comparison })
        } else if self.csv {
            out.with(|out| csv_rows::write(out, &profile))
        } else {
            out.with(|out| tables::write(out, &profile))?;
            out.with(|out| {
                comparison.iter().try_for_each(|comparison| comparison_table::write(out, comparison))
            })
        }
    }

    fn profile(&self, global: &Global, progress: impl Fn(&str)) -> Result<Profile> {
        let profiler = Profiler {
            isa: global.isa,
            only: self.only.clone(),
            sweeps: !self.no_sweeps,
            budget: Duration::from_millis(self.millis),
        };
        let texts = &self.own_run.text;
        if texts.is_empty() {
            return profiler.run(&self.subject()?, progress);
        }
        if self.only.len() > 1 && texts.iter().any(|path| path == Path::new("-")) {
            return Err(Error::Invalid("standard input can be read only once, so name one step".into()));
        }
        let open = || texts.iter().map(|path| global.open(path)).collect();
        profiler.run_on_text(open, &self.options(), progress)
    }

    fn subject(&self) -> Result<Subject> {
        let model = self.model.as_ref().map(Model::load).transpose()?;
        let named = Sizes::NAMED.into_iter().find(|(name, _)| *name == self.shape);
        let base = match (&model, named) {
            (Some(model), _) => Sizes::of_model(model),
            (None, Some((_, sizes))) => sizes,
            (None, None) => Sizes::of_default_model()?,
        };
        let sizes = Sizes {
            vocabulary: self.vocabulary.unwrap_or(base.vocabulary),
            features: self.features.unwrap_or(base.features),
            hidden: self.hidden.unwrap_or(base.hidden),
            context: self.context.unwrap_or(base.context),
            ..base.with_step(self.batch, self.shards)
        };
        Subject::new(sizes, model)
    }

    fn options(&self) -> Options {
        let run = &self.own_run;
        Options {
            features: self.features,
            hidden: self.hidden,
            context: self.context,
            batch: self.batch,
            shards: self.shards,
            preset: run.preset,
            min_count: run.min_count,
            max_vocab: run.max_vocab,
            candidates: run.candidates,
            optimizer: run.optimizer,
            tokenize: run.tokenize,
            lowercase: run.lowercase,
            continuous: run.continuous,
            ..Options::default()
        }
    }
}

static COMMIT: OnceLock<&str> = OnceLock::new();

/// Tells `frbm bench` which commit the program was built from.
pub fn record_commit(commit: &'static str) {
    COMMIT.get_or_init(|| commit);
}

/// What `--json` prints.
#[derive(serde::Serialize)]
struct Report {
    #[serde(flatten)]
    profile: Profile,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<Comparison>,
}

/// One of a profile's lists of measurements.
struct Section<'a> {
    name: &'static str,
    rows: &'a [Measurement],
    /// What tells a row from the others.
    label: fn(&Measurement) -> String,
}

impl<'a> Section<'a> {
    fn all_of(profile: &'a Profile) -> [Self; 5] {
        let section = |name, rows, label| Self { name, rows, label };
        [
            section("kernels", &profile.kernels, |row| row.name.into()),
            section("tasks", &profile.tasks, |row| row.name.into()),
            section("thread sweep", &profile.thread_sweep, |row| format!("{}, {}", row.name, row.threads)),
            section("level sweep", &profile.isa_sweep, |row| format!("{}, {}", row.name, row.isa)),
            section("size sweep", &profile.size_sweep, |row| format!("{}, V {}", row.name, row.vocabulary)),
        ]
    }
}

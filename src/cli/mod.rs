//! The `frbm` program: options in, results out. Results go to standard output, progress to standard error.
//!
//! A command is a struct of its flags, with a `run` method, in a file of its name.

mod bench;
mod eval;
mod export;
mod features;
mod fit_normalizer;
mod generate;
mod global;
mod info;
mod neighbors;
mod out;
mod predict;
mod progress;
mod rescore;
mod score;
mod scoring;
mod signals;
mod summary;
mod tokenize;
mod train;
mod unknown_note;
mod waiting;

use std::{
    ffi::OsString,
    io::{self, Write},
};

pub use bench::record_commit;
use clap::{CommandFactory, Parser, Subcommand};
use global::Global;
use out::{Out, note};

use crate::{Error, Interface, Result, usable_threads};

/// The exit status after Ctrl-C, as shells report it.
const INTERRUPTED: u8 = 130;

/// Train and use factored RBM language models, fast, on a CPU
#[derive(Parser)]
#[command(
    name = "frbm",
    version,
    max_term_width = 110,
    after_help = "Example:\n  frbm train text.txt -o model.safetensors\n  frbm eval model.safetensors test.txt"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model on text, one sentence a line
    #[command(after_help = "Examples:\n  frbm train train.txt --valid valid.txt -o model.safetensors\n  \
        frbm train novel.txt --tokenize --lowercase --min-count 2 -o novel.safetensors")]
    Train(Box<train::Train>),
    /// Measure a text's perplexity
    #[command(after_help = "Example:\n  frbm eval model.safetensors test.txt --mix 3gram.arpa.gz")]
    Eval(eval::Eval),
    /// Print each line's log10 probability
    #[command(after_help = "Example:\n  echo 'the market fell' | frbm score model.safetensors --json")]
    Score(score::Score),
    /// Score a Moses, Marian or Kaldi n-best list, in natural logs
    #[command(after_help = "Example:\n  frbm rescore model.safetensors nbest.txt > rescored.txt")]
    Rescore(rescore::Rescore),
    /// Write text as a model reads it, a sentence a line
    #[command(after_help = "Examples:\n  frbm tokenize novel.txt --model novel.safetensors\n  \
        frbm tokenize novel.txt --tokenize --lowercase --drop-punctuation")]
    Tokenize(tokenize::Tokenize),
    /// Print the likeliest next words, with their probabilities
    #[command(after_help = "Example:\n  frbm predict model.safetensors 'the stock' --top 5")]
    Predict(predict::Predict),
    /// Continue a prompt
    #[command(
        after_help = "Example:\n  frbm generate model.safetensors --prompt 'the company' --top-p 0.9 --seed 7"
    )]
    Generate(generate::Generate),
    /// Print the nearest words by the cosine of their embeddings
    #[command(
        visible_alias = "neighbours",
        after_help = "Example:\n  frbm neighbors model.safetensors monday"
    )]
    Neighbors(neighbors::Neighbors),
    /// Write the embeddings as word2vec text
    #[command(after_help = "Example:\n  frbm export model.safetensors -o vectors.txt")]
    Export(export::Export),
    /// Write each token's hidden probabilities or free energy as a NumPy file
    #[command(after_help = "Example:\n  frbm features model.safetensors text.txt -o hidden.npy")]
    Features(features::Features),
    /// Add a fitted normaliser to a model that has none, or whose weights were edited
    #[command(
        visible_alias = "fit-normaliser",
        after_help = "Example:\n  frbm fit-normalizer old.safetensors train.txt -o new.safetensors"
    )]
    FitNormalizer(fit_normalizer::FitNormalizer),
    /// Describe a model and how it was trained
    #[command(after_help = "Example:\n  frbm info model.safetensors")]
    Info(info::Info),
    /// Measure the kernels and the trainer against this machine's limits
    #[command(after_help = "Example:\n  frbm bench --shape paper --plot profile.svg")]
    Bench(bench::Bench),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(frbm completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        match self {
            Self::Train(command) => command.run(global, out),
            Self::Eval(command) => command.run(global, out),
            Self::Score(command) => command.run(global, out),
            Self::Rescore(command) => command.run(global, out),
            Self::Tokenize(command) => command.run(global, out),
            Self::Predict(command) => command.run(global, out),
            Self::Generate(command) => command.run(global, out),
            Self::Neighbors(command) => command.run(out),
            Self::Export(command) => command.run(out),
            Self::Features(command) => command.run(global, out),
            Self::FitNormalizer(command) => command.run(global, out),
            Self::Info(command) => command.run(out),
            Self::Bench(command) => command.run(global, out),
            Self::Completions { shell } => {
                // The generator panics if a write fails, so it writes to memory.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "frbm", &mut script);
                out.with(|out| out.write_all(&script))
            }
        }
    }
}

/// Runs the program, and returns its exit status. The first of `arguments` is the program's name.
///
/// It acts as the whole process: it takes over the calling thread and the signals, and may exit.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let cli = Cli::parse_from(scoring::without_greedy_cache(arguments));
    let outcome = run(cli);
    // After an error, part of a line may be left. Rust would write it on exit, but Python does not.
    io::stdout().flush().ok();
    match outcome {
        Ok(()) => 0,
        // The reader has all that it wants, as with `| head`.
        Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => 0,
        Err(error) => {
            note(format_args!("error: {}", error.worded(Interface::CommandLine)));
            if matches!(error, Error::Interrupted(_)) { INTERRUPTED } else { 1 }
        }
    }
}

fn run(Cli { command, global }: Cli) -> Result<()> {
    // Zero lets rayon take every core.
    let threads = global.threads.map_or(0, |asked| usable_threads(asked.into()));
    // The command runs on this thread. Under `ulimit -v` another may get no heap of its own, and then
    // spends a page on each word of a vocabulary.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build();
    let pool = pool.map_err(|error| Error::memory(format!("cannot start the threads: {error}")))?;
    let mut out = Out::new();
    pool.install(|| command.run(&global, &mut out))?;
    out.flush()
}

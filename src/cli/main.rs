//! The `frbm` program: options in, results out. Results go to standard output, progress to standard error.

mod apply;
mod bench;
mod curve_files;
mod derive;
mod progress;
mod tokenize;
mod train;
mod waiting;

use std::{
    io::{self, BufWriter, Write},
    path::Path,
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use frbm::{Encoding, Error, Existing, Interface, Isa, Result, Text};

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

#[derive(clap::Args)]
#[command(next_help_heading = "Every command")]
struct Global {
    /// Threads, up to the cores that this process may use [default: all of those]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=frbm::limits::THREADS as i64))]
    threads: Option<u16>,
    /// The instruction level: auto, portable, avx2 or avx512. Add -no-dot to do without VNNI or SDOT
    #[arg(long, global = true, value_name = "LEVEL", default_value = "auto")]
    isa: Isa,
    /// The encoding of text without a byte-order mark: any WHATWG label
    #[arg(long, global = true, value_name = "LABEL", default_value = "utf-8")]
    encoding: Encoding,
    /// Read each text as JSON lines, from this field [default: text, for those that look like JSON lines]
    #[arg(long, global = true, value_name = "NAME")]
    field: Option<String>,
}

impl Global {
    fn open(&self, path: &Path) -> Result<Text> {
        let text = Text::open(path)?.encoding(self.encoding);
        Ok(match &self.field {
            Some(name) => text.field(name),
            None => text,
        })
    }
}

#[derive(Subcommand)]
enum Command {
    /// Train a model on text, one sentence a line
    #[command(after_help = "Examples:\n  frbm train train.txt --valid valid.txt -o model.safetensors\n  \
        frbm train novel.txt --tokenize --lowercase --min-count 2 -o novel.safetensors")]
    Train(Box<train::Train>),
    /// Measure a text's perplexity
    #[command(after_help = "Example:\n  frbm eval model.safetensors test.txt --mix 3gram.arpa.gz")]
    Eval(apply::Eval),
    /// Print each line's log10 probability
    #[command(after_help = "Example:\n  echo 'the market fell' | frbm score model.safetensors --json")]
    Score(apply::Score),
    /// Score a Moses, Marian or Kaldi n-best list, in natural logs
    #[command(after_help = "Example:\n  frbm rescore model.safetensors nbest.txt > rescored.txt")]
    Rescore(apply::Rescore),
    /// Write text as a model reads it, a sentence a line
    #[command(after_help = "Examples:\n  frbm tokenize novel.txt --model novel.safetensors\n  \
        frbm tokenize novel.txt --tokenize --lowercase --drop-punctuation")]
    Tokenize(tokenize::Tokenize),
    /// Print the likeliest next words, with their probabilities
    #[command(after_help = "Example:\n  frbm predict model.safetensors 'the stock' --top 5")]
    Predict(apply::Predict),
    /// Continue a prompt
    #[command(
        after_help = "Example:\n  frbm generate model.safetensors --prompt 'the company' --top-p 0.9 --seed 7"
    )]
    Generate(apply::Generate),
    /// Print the nearest words by the cosine of their embeddings
    #[command(
        visible_alias = "neighbours",
        after_help = "Example:\n  frbm neighbors model.safetensors monday"
    )]
    Neighbors(apply::Neighbors),
    /// Write the embeddings as word2vec text
    #[command(after_help = "Example:\n  frbm export model.safetensors -o vectors.txt")]
    Export(apply::Export),
    /// Write each token's hidden probabilities or free energy as a NumPy file
    #[command(after_help = "Example:\n  frbm features model.safetensors text.txt -o hidden.npy")]
    Features(derive::Features),
    /// Add a fitted normaliser to a model that has none, or whose weights were edited
    #[command(
        visible_alias = "fit-normaliser",
        after_help = "Example:\n  frbm fit-normalizer old.safetensors train.txt -o new.safetensors"
    )]
    FitNormalizer(derive::FitNormalizer),
    /// Describe a model and how it was trained
    #[command(after_help = "Example:\n  frbm info model.safetensors")]
    Info(apply::Info),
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

/// Standard output, with errors that name it.
struct Out(BufWriter<io::Stdout>);

impl Out {
    fn with(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        write(&mut self.0).map_err(Error::io("<stdout>"))
    }

    fn line(&mut self, line: impl std::fmt::Display) -> Result<()> {
        self.with(|out| writeln!(out, "{line}"))
    }

    fn json(&mut self, value: &impl serde::Serialize) -> Result<()> {
        self.with(|out| {
            serde_json::to_writer(&mut *out, value).map_err(io::Error::from).and_then(|()| writeln!(out))
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.with(|out| out.flush())
    }
}

/// What `--overwrite` says of an output that is there already.
fn existing(overwrite: bool) -> Existing {
    if overwrite { Existing::Overwrite } else { Existing::Refuse }
}

/// Writes a line to standard error. Losing it must not lose a run, so a failure is ignored.
fn note(line: impl std::fmt::Display) {
    writeln!(io::stderr(), "{line}").ok();
}

fn run(Cli { command, global }: Cli) -> Result<()> {
    // The command runs on this thread. Under `ulimit -v` another may get no heap of its own, and then
    // spends a page on each word of a vocabulary.
    let threads = global.threads.map_or(0, |asked| frbm::usable_threads(asked.into()));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build();
    let pool = pool.map_err(|error| Error::Memory(format!("cannot start the threads: {error}").into()))?;
    let out = &mut Out(BufWriter::with_capacity(1 << 16, io::stdout()));
    pool.install(|| match command {
        Command::Train(command) => command.run(&global, out),
        Command::Eval(command) => command.run(&global, out),
        Command::Score(command) => command.run(&global, out),
        Command::Rescore(command) => command.run(&global, out),
        Command::Tokenize(command) => command.run(&global, out),
        Command::Predict(command) => command.run(&global, out),
        Command::Generate(command) => command.run(&global, out),
        Command::Neighbors(command) => command.run(out),
        Command::Export(command) => command.run(out),
        Command::Features(command) => command.run(&global, out),
        Command::FitNormalizer(command) => command.run(&global, out),
        Command::Info(command) => command.run(out),
        Command::Bench(command) => command.run(&global, out),
        Command::Completions { shell } => {
            // The generator panics if a write fails, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "frbm", &mut script);
            out.with(|out| out.write_all(&script))
        }
    })?;
    out.flush()
}

fn main() -> ExitCode {
    match run(Cli::parse_from(apply::without_greedy_cache(std::env::args_os().collect()))) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as with `| head`.
        Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("error: {}", error.worded(Interface::CommandLine)));
            ExitCode::from(if matches!(error, Error::Interrupted(_)) { 130 } else { 1 })
        }
    }
}

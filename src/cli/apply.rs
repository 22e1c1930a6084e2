//! The commands that use a trained model.

use std::{
    ffi::OsString,
    io::Write,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use clap::Args;
use frbm::{
    Boundaries, Error, Generation, Interface, Model, NbestFormat, Ngram, Normalizer, Result, Scored, Scorer,
    Unknown,
};
use serde_json::{Value, json};

use crate::{Global, Out, existing, note, waiting::Watch};

/// A model, perhaps mixed with an n-gram model.
#[derive(Args)]
struct Mixed {
    /// The model file
    model: PathBuf,
    /// Average probabilities with this back-off n-gram model
    #[arg(long, value_name = "ARPA")]
    mix: Option<PathBuf>,
    /// The n-gram model's share [default: 0.5]
    #[arg(long, value_name = "X", requires = "mix")]
    mix_weight: Option<f64>,
    /// Fit the n-gram model's share on this held-out text
    #[arg(long, value_name = "TEXT", requires = "mix", conflicts_with = "mix_weight")]
    mix_fit: Option<PathBuf>,
}

impl Mixed {
    /// `configure` comes before the mixture, whose weight is fitted to the scores that it leads to.
    fn load(&self, global: &Global, configure: impl FnOnce(&mut Scorer) -> Result<()>) -> Result<Scorer> {
        let mut scorer = Scorer::try_with_isa(Model::load(&self.model)?, global.isa)?;
        configure(&mut scorer)?;
        if let Some(arpa) = &self.mix {
            scorer.mix(Ngram::read_arpa(global.open(arpa)?.field(""))?, self.mix_weight.unwrap_or(0.5))?;
        }
        if let Some(held_out) = &self.mix_fit {
            let text = global.open(held_out)?;
            let mut unknown_note = UnknownNote::watch(&mut scorer, text.name());
            let weight = Watch::new(&scorer, &text).run(|| scorer.fit_mix_weight(text))?;
            note(format_args!("fitted mix weight: {weight:.4}"));
            unknown_note.at_the_end(&scorer);
        }
        Ok(scorer)
    }
}

/// A model that gives probabilities to whole texts.
#[derive(Args)]
struct Scoring {
    #[command(flatten)]
    model: Mixed,
    /// What a word outside the vocabulary costs
    #[arg(long, value_name = "COST", default_value = "spelling")]
    unknown: Unknown,
    /// How scores become probabilities
    #[arg(long, alias = "normaliser", value_name = "KIND", default_value = "exact")]
    normalizer: Normalizer,
}

#[derive(Args, Clone, Copy, Default)]
struct Cached {
    /// Mix in a cache of the last tokens [default: as many as its weight was fitted for]
    #[arg(long, value_name = "TOKENS")]
    cache: Option<Option<usize>>,
}

/// Moves a `--cache` that no number follows to the end, where it cannot take a file's name for its value.
pub fn without_greedy_cache(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let options = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    let is_number = |argument: &OsString| argument.to_str().is_some_and(|text| text.parse::<f64>().is_ok());
    let is_bare = |pair: &[OsString]| pair[0] == "--cache" && !is_number(&pair[1]);
    if let Some(at) = arguments[..options].windows(2).position(is_bare) {
        arguments[at..options].rotate_left(1);
    }
    arguments
}

impl Scoring {
    fn load(&self, global: &Global, Cached { cache }: Cached) -> Result<Scorer> {
        let of_model = |error: Error| {
            Error::Invalid(format!(
                "{}: {}",
                self.model.model.display(),
                error.worded(Interface::CommandLine)
            ))
        };
        self.model.load(global, |scorer| {
            scorer.set_unknown(self.unknown);
            scorer.set_normalizer(self.normalizer).map_err(of_model)?;
            scorer.set_cache(cache.map(|tokens| tokens.unwrap_or(scorer.model().cache_settings().tokens)))
        })
    }
}

/// Says on standard error, once, that much of an input is unknown to the model.
struct UnknownNote {
    input: String,
    is_said: bool,
}

impl UnknownNote {
    fn watch(scorer: &mut Scorer, input: &str) -> Self {
        scorer.count_unknown_words();
        Self { input: input.to_string(), is_said: false }
    }

    /// A pipe may stay open for days, so the note comes as soon as there are words enough to judge by.
    fn on_the_way(&mut self, scorer: &Scorer) {
        self.say(scorer, 1000);
    }

    fn at_the_end(&mut self, scorer: &Scorer) {
        self.say(scorer, 1);
    }

    fn say(&mut self, scorer: &Scorer, least_words: u64) {
        if !self.is_said
            && let Some(text) = scorer.unknown_words_note(least_words)
        {
            note(format_args!("note: {}: {}", self.input, text.worded(Interface::CommandLine)));
            self.is_said = true;
        }
    }
}

/// Prints a JSON object as it is, or as aligned lines of its leaves.
pub fn print_object(out: &mut Out, object: &impl serde::Serialize, as_json: bool) -> Result<()> {
    fn leaves(out: &mut Out, key: &str, value: &Value) -> Result<()> {
        let key = key.replace('_', " ");
        match value {
            Value::Null => Ok(()),
            Value::Object(fields) => fields.iter().try_for_each(|(key, value)| leaves(out, key, value)),
            Value::String(text) => out.line(format_args!("{key:<27}{}", text.escape_debug())),
            _ => match value.as_f64().filter(|_| value.is_f64()) {
                Some(number) if number.abs() < 1.0 => out.line(format_args!("{key:<27}{}", number as f32)),
                Some(number) if number.abs() >= 1e15 => out.line(format_args!("{key:<27}{number:.4e}")),
                Some(number) => out.line(format_args!("{key:<27}{number:.4}")),
                None => out.line(format_args!("{key:<27}{value}")),
            },
        }
    }
    if as_json { out.json(object) } else { leaves(out, "", &json!(object)) }
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    model: Scoring,
    /// The text, or - for standard input
    text: PathBuf,
    #[command(flatten)]
    layout: frbm::Layout,
    #[command(flatten)]
    cached: Cached,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Eval {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let text = global.open(&self.text)?.layout(self.layout);
        let mut scorer = self.model.load(global, self.cached)?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, text.name());
        let evaluation = Watch::new(&scorer, &text).run(|| scorer.evaluate(text))?;
        unknown_note.at_the_end(&scorer);
        print_object(out, &evaluation, self.json)
    }
}

#[derive(Args)]
pub struct Score {
    #[command(flatten)]
    model: Scoring,
    /// The text, or - for standard input
    #[arg(default_value = "-")]
    text: PathBuf,
    #[command(flatten)]
    cached: Cached,
    /// Print JSON for each line: its tokens with their log10 probabilities, its OOVs and its perplexity
    #[arg(long)]
    json: bool,
    /// Lines do not start sentences: the words before them are taken to be average ones
    #[arg(long)]
    no_bos: bool,
    /// Lines do not end sentences: </s> is scored only where it is written
    #[arg(long)]
    no_eos: bool,
}

impl Score {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let text = global.open(&self.text)?;
        let mut scorer = self.model.load(global, self.cached)?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, text.name());
        if !self.json && std::io::IsTerminal::is_terminal(&std::io::stdout()) {
            note("log10 probability of each line:");
        }
        let mut stream = scorer.stream(Boundaries { bos: !self.no_bos, eos: !self.no_eos });
        let score_batch = |_, lines: &[String]| {
            if self.json {
                let mut json = JsonLines::default();
                stream.score_each(lines, |scored| out.with(|out| json.write(out, scored)))?;
            } else {
                stream
                    .totals(lines)?
                    .iter()
                    .try_for_each(|line| out.line(format_args!("{:.6}", line.log10)))?;
            }
            unknown_note.on_the_way(&scorer);
            out.flush()
        };
        Watch::new(&scorer, &text).run(|| text.for_batches(score_batch))?;
        unknown_note.at_the_end(&scorer);
        Ok(())
    }
}

/// Writes each line as a [`frbm::Sentence`] with its OOVs and perplexity, a token at a time, so that a long line is never held whole.
#[derive(Default)]
struct JsonLines {
    is_inside_line: bool,
    oovs: usize,
}

/// A [`frbm::TokenScore`] that borrows its word.
#[derive(serde::Serialize)]
struct JsonToken<'a> {
    word: &'a str,
    log10: f64,
    oov: bool,
}

impl JsonLines {
    fn write(&mut self, out: &mut dyn Write, scored: Scored<'_>) -> std::io::Result<()> {
        let is_first = !std::mem::replace(&mut self.is_inside_line, true);
        if is_first {
            out.write_all(br#"{"tokens":["#)?;
        }
        match scored {
            Scored::Token { word, log10, oov } => {
                if !is_first {
                    out.write_all(b",")?;
                }
                self.oovs += usize::from(oov);
                Ok(serde_json::to_writer(out, &JsonToken { word, log10, oov })?)
            }
            Scored::Line(line) => {
                let oovs = std::mem::take(self).oovs;
                let log10 = json!(line.log10);
                let perplexity = json!(line.perplexity());
                writeln!(out, r#"],"log10":{log10},"oovs":{oovs},"perplexity":{perplexity}}}"#)
            }
        }
    }
}

#[derive(Args)]
pub struct Rescore {
    #[command(flatten)]
    model: Scoring,
    /// The n-best list, or - for standard input
    #[arg(default_value = "-")]
    list: PathBuf,
    /// The list's layout [default: moses if its first line has |||, else kaldi]
    #[arg(long)]
    format: Option<NbestFormat>,
}

impl Rescore {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let list = global.open(&self.list)?;
        let mut scorer = self.model.load(global, Cached::default())?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, list.name());
        Watch::new(&scorer, &list).run(|| scorer.rescore(list, self.format, &mut out.0))?;
        unknown_note.at_the_end(&scorer);
        Ok(())
    }
}

/// Answers each query, or each line of standard input if there is none.
fn for_queries(
    global: &Global,
    queries: &[String],
    out: &mut Out,
    mut answer: impl FnMut(&str, &mut Out) -> Result<()>,
) -> Result<()> {
    let mut each = |queries: &[String]| {
        queries.iter().try_for_each(|query| answer(query, out)).and_then(|()| out.flush())
    };
    if queries.is_empty() || queries == ["-"] {
        global.open(Path::new("-"))?.for_batches(|_, lines| each(lines))
    } else {
        each(queries)
    }
}

#[derive(Args)]
pub struct Predict {
    #[command(flatten)]
    model: Mixed,
    /// The start of a sentence [default: each line of standard input]
    context: Vec<String>,
    /// How many words to print
    #[arg(short = 'k', long, alias = "top-k", value_name = "K", default_value_t = 10)]
    top: usize,
    /// Print JSON for each context
    #[arg(long)]
    json: bool,
}

impl Predict {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let mut scorer = self.model.load(global, |_| Ok(()))?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, "the context");
        let characters = !scorer.model().shape().kind.has_embeddings();
        let context = (!self.context.is_empty()).then(|| self.context.join(" "));
        for_queries(global, context.as_slice(), out, |context, out| {
            let predictions = scorer.predict(context, self.top)?;
            unknown_note.on_the_way(&scorer);
            if self.json {
                return out.json(&json!({ "context": context, "predictions": predictions }));
            }
            out.line("word\tprobability\tlog10")?;
            predictions.iter().try_for_each(|next| {
                // Quoted, so that a space or a line break shows.
                let word = if characters { format!("{:?}", next.word) } else { next.word.clone() };
                out.line(format_args!("{word}\t{:.8}\t{:.6}", next.probability, next.log10))
            })
        })?;
        unknown_note.at_the_end(&scorer);
        Ok(())
    }
}

#[derive(Args)]
pub struct Generate {
    /// The model file
    model: PathBuf,
    #[command(flatten)]
    generation: Generation,
    /// With --greedy and a character model, print each step's input window and predicted window
    #[arg(long, requires = "greedy")]
    trace: bool,
}

impl Generate {
    pub fn run(self, global: &Global, out: &mut Out) -> Result<()> {
        let mut scorer = Scorer::try_with_isa(Model::load(&self.model)?, global.isa)?;
        let mut unknown_note = UnknownNote::watch(&mut scorer, "the prompt");
        if self.trace && scorer.model().shape().kind.has_embeddings() {
            return Err(Error::Invalid(
                "--trace shows a character model's windows, and this is a word model".into(),
            ));
        }
        let mut written = Ok(());
        let text = scorer.generate_observed(&self.generation, |step| {
            if let Some(step) = step.filter(|_| self.trace) {
                written = out.line(format_args!("{:?} -> {:?}", step.input, step.predicted));
            }
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        unknown_note.at_the_end(&scorer);
        written.and_then(|()| out.line(text?))
    }
}

#[derive(Args)]
pub struct Neighbors {
    /// The model file
    model: PathBuf,
    /// The word
    word: String,
    /// How many words to print
    #[arg(short = 'k', long, alias = "top-k", value_name = "K", default_value_t = 10)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Neighbors {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let neighbors = Model::load(&self.model)?.neighbors(&self.word, self.top)?;
        if self.json {
            return out.json(&json!({ "word": self.word, "neighbors": neighbors }));
        }
        neighbors.iter().try_for_each(|near| out.line(format_args!("{}\t{:.6}", near.word, near.cosine)))
    }
}

#[derive(Args)]
pub struct Export {
    /// The model file
    model: PathBuf,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    overwrite: bool,
}

impl Export {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let model = Model::load(&self.model)?;
        model.embeddings()?;
        let Some(path) = self.output.filter(|path| path != Path::new("-")) else {
            return out.with(|out| model.write_word2vec(out));
        };
        frbm::check_output(&path, existing(self.overwrite), &[&self.model])?;
        frbm::write_atomically(&path, |out| model.write_word2vec(out))
    }
}

#[derive(Args)]
pub struct Info {
    /// The model file
    model: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Info {
    pub fn run(self, out: &mut Out) -> Result<()> {
        print_object(out, &Model::load(&self.model)?.info(), self.json)
    }
}

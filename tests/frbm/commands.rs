//! The commands that use a trained model.

use std::{
    f64::consts::LN_10,
    io::{BufRead, BufReader},
};

use crate::{
    assert_close, assert_mentions,
    oracle::{Oracle, cosine},
    program::{Folder, json_lines, number},
    runs::{chain, chain_words},
    weights::{KINDS, Weights},
};

fn folder() -> Folder {
    Folder::with_model(&Weights::tiny("temporal"))
}

#[test]
fn score_gives_a_line_for_each_line_and_eval_skips_blank_ones() {
    let folder = folder().with("text", "a z\n\n \nb");
    let weights = Weights::tiny("temporal");
    let lines = json_lines(&folder.ok("score model text --json"));
    let plain: String = lines.iter().map(|line| format!("{:.6}\n", number(&line["log10"]))).collect();
    assert_eq!(folder.ok("score model text"), plain);
    assert_eq!(lines.len(), 4);
    assert_close(number(&lines[1]["log10"]), Oracle::new(&weights).step("</s>").log10, 1e-5);
    let tokens = lines[0]["tokens"]
        .as_array()
        .unwrap()
        .iter()
        .map(|token| format!("{} {}", token["word"], token["oov"]));
    assert_eq!(tokens.collect::<Vec<_>>(), [r#""a" false"#, r#""z" true"#, r#""</s>" false"#]);

    let evaluation = folder.json("eval model text");
    let log10 = number(&lines[0]["log10"]) + number(&lines[3]["log10"]);
    assert!(evaluation["tokens"] == 5 && evaluation["oovs"] == 1, "{evaluation}");
    assert_close(number(&evaluation["perplexity"]), 10f64.powf(-log10 / 5.0), 1e-9);
    let known = log10 - number(&lines[0]["tokens"][1]["log10"]);
    assert_close(number(&evaluation["perplexity_excluding_oovs"]), 10f64.powf(-known / 4.0), 1e-9);
}

#[test]
fn score_answers_a_line_before_the_next_and_as_it_would_in_a_file() {
    let text = format!("\n{}", chain(30, 40, 1));
    for kind in KINDS {
        let words =
            if kind == "char-rbm" { ["w", "1", "\n"].map(String::from).to_vec() } else { chain_words(25) };
        let folder = Folder::with_model(&Weights::random(kind, &words, [3, 5, 17]).with("continuous", true))
            .with("text", &text);
        let mut program = folder.converse("score model --json");
        for (line, expected) in text.lines().zip(folder.ok("score model text --json").lines()) {
            assert_eq!(program.ask(&format!("{line}\n")), expected);
        }
        program.finish();
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let folder = Folder::with_model(&Weights::random("frbm", &chain_words(3000), [1, 16, 2]))
        .with("text", chain(9, 30_000, 1));
    for command in ["score model text --json", "rescore model text", "export model"] {
        let mut child = folder.spawn(command);
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    }
}

#[test]
fn fragments_have_no_start_or_no_end() {
    let folder = Folder::with_model(&Weights::tiny("frbm"));
    let tokens = |flags: &str, line: &str| {
        let scored = json_lines(&folder.feed(&format!("score model --json {flags}"), line));
        scored[0]["tokens"].as_array().unwrap().clone()
    };
    assert_eq!(tokens("--no-eos", "a b"), tokens("", "a b")[..2]);
    assert_ne!(tokens("--no-bos", "a b")[..2], tokens("", "a b")[..2]);
    assert_eq!(tokens("--no-bos", "a b")[2], tokens("", "a b")[2]);
    // Markers that are written count, as in KenLM.
    assert_eq!(tokens("--no-bos --no-eos", "<s> a b </s>"), tokens("", "a b"));
    assert_eq!(tokens("--no-eos", "</s>"), tokens("", "\n"));
    assert_eq!(tokens("--no-eos", "a </s> b"), tokens("", "a </s> b")[..3]);
    assert_eq!(folder.feed("score model --no-bos --no-eos", "\n"), "0.000000\n");
}

#[test]
fn rescore_reads_moses_and_kaldi_lists() {
    let folder = folder();
    let scorer = Weights::tiny("temporal").scorer();
    let [full, empty] = ["a b", ""].map(|line| scorer.score(line).unwrap().log10 * LN_10);
    assert_eq!(
        folder
            .feed("rescore model", "0 ||| a b  ||| LM0= -1 ||| -2\r\n\n0 |||  ||| LM0= -3 ||| -4 ||| 0-0\n"),
        format!(
            "0 ||| a b  ||| LM0= -1 FRBM0= {full:.6} ||| -2\n0 |||  ||| LM0= -3 FRBM0= {empty:.6} ||| -4 ||| 0-0\n"
        )
    );
    assert_eq!(
        folder.feed("rescore model", "u-1\ta b\nu-2\n"),
        format!("u-1 {:.6}\nu-2 {:.6}\n", -full, -empty)
    );

    folder.write("list", "0 ||| a ||| x= 1 ||| 1\n0 ||| b\n");
    folder.fails("rescore model list", &["list:2:", "id ||| hypothesis"]);
    for line in ["Title |||||| |||", "||| a ||| x= 1 ||| 1"] {
        folder.write("title", line);
        folder.fails("rescore model title", &["title:1:", "id ||| hypothesis"]);
    }
    folder.fails("rescore model list --format kaldi", &["list:1:", "Kaldi"]);
}

#[test]
fn predict_lists_the_likeliest_words_first() {
    let folder = folder();
    let weights = Weights::tiny("temporal");
    let after_a = |word: &String| Oracle::new(&weights).text(&format!("a {word}"))[1].log10;
    let mut expected: Vec<_> = weights.words.iter().map(|word| (after_a(word), word)).collect();
    expected.sort_by(|a, b| b.0.total_cmp(&a.0));
    let table = folder.ok("predict model a --top 3");
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split('\t').collect()).collect();
    assert!(rows.len() == 4 && rows[0] == ["word", "probability", "log10"], "{table}");
    for (row, (log10, word)) in rows[1..].iter().zip(expected) {
        assert_eq!(row[0], word);
        assert_close(row[1].parse().unwrap(), 10f64.powf(log10), 1e-5);
        assert_close(row[2].parse().unwrap(), log10, 1e-5);
    }
    assert_eq!(folder.feed("predict model --top 3", "a\na\n"), table.repeat(2));
}

#[test]
fn generate_follows_its_seed_and_its_filters() {
    let folder = folder();
    let generate = |flags: &str| folder.ok(&format!("generate model --prompt 'a z' --length 30 {flags}"));
    let sampled = generate("--seed 5");
    assert!(sampled.starts_with("a z") && sampled == generate("--seed 5") && sampled != generate("--seed 6"));
    // The prompt's two words and thirty more, where each line break but the last stands for a `</s>`.
    let sentence_ends = sampled.matches('\n').count() - 1;
    assert_eq!(sampled.split_whitespace().count() + sentence_ends, 32);
    for narrow in ["--top-k 1", "--top-p 0.001", "--temperature 1e-9"] {
        assert_eq!(generate(narrow), generate("--greedy"));
    }
    assert_eq!(folder.ok("generate model").lines().count(), 1);
    for (bad, cause) in [
        ("--temperature 0", "temperature"),
        ("--top-k 0", "top-k"),
        ("--top-p 2", "top-p"),
        ("--greedy --trace", "character"),
    ] {
        folder.fails(&format!("generate model {bad}"), &[cause]);
    }
}

#[test]
fn sampling_follows_the_models_probabilities() {
    let scorer = Weights::tiny("frbm").scaled("", 3.0).scorer();
    let draw = |seed| {
        scorer.generate(&frbm::Generation { prompt: "b".into(), length: Some(1), seed, ..Default::default() })
    };
    let draws: Vec<String> =
        crate::runs::on_threads(1, || (0..3000).map(|seed| draw(seed).unwrap()).collect());
    let mut predictions = scorer.predict("b", 6).unwrap();
    predictions.retain(|next| next.word != "<unk>");
    let total: f64 = predictions.iter().map(|next| next.probability).sum();
    for next in predictions {
        let text = format!("b {}", next.word).replace(" </s>", "\n");
        let share = draws.iter().filter(|&draw| *draw == text).count() as f64 / draws.len() as f64;
        assert_close(share, next.probability / total, 0.035);
    }
}

#[test]
fn export_and_neighbors_give_the_embeddings() {
    let folder = folder();
    let weights = Weights::tiny("temporal");
    let rows = || weights.words.iter().zip(weights.tensors["embeddings"].values.chunks(3));
    let expected: String =
        rows().map(|(word, row)| format!("{word} {} {} {}\n", row[0], row[1], row[2])).collect();
    assert_eq!(folder.ok("export model"), format!("6 3\n{expected}"));
    folder.ok("export model -o vectors");
    assert_eq!(folder.read_text("vectors"), folder.ok("export model"));

    let vectors: Vec<Vec<f64>> =
        rows().map(|(_, row)| row.iter().map(|&value| value.into()).collect()).collect();
    let cosines = vectors.iter().map(|row| cosine(row, &vectors[0]));
    let mut nearest: Vec<_> = cosines.zip(&weights.words).skip(1).collect();
    nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
    let found = folder.json("neighbors model a --top 3")["neighbors"].as_array().unwrap().clone();
    assert_eq!(found.len(), 3);
    for (found, (cosine, word)) in found.iter().zip(nearest) {
        assert_eq!(found["word"], **word);
        assert_close(number(&found["cosine"]), cosine, 1e-5);
    }
    let huge = weights.clone().scaled("embeddings", 2f32.powi(100)).load().unwrap();
    assert_eq!(huge.neighbors("a", 3).unwrap(), weights.load().unwrap().neighbors("a", 3).unwrap());
    folder.fails("neighbors model zebra", &["zebra", "vocabulary"]);
}

#[test]
fn bench_replaces_a_plot_only_when_told_to() {
    let folder = Folder::new().with("notes", "mine");
    let bench = "bench --only log-sum-exp --no-sweeps --millis 1 --vocabulary 50 --batch 8 --plot notes";
    folder.fails(bench, &["notes:", "--overwrite"]);
    assert_eq!(folder.read_text("notes"), "mine");
    folder.ok(&format!("{bench} --overwrite"));
    assert!(folder.read_text("notes").starts_with("<svg"));
}

#[test]
fn every_command_has_an_example_and_completions() {
    let folder = Folder::new();
    let help = folder.ok("--help");
    let listed =
        help.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed
        .filter_map(|line| line[2..].split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.len() >= 10, "{help}");
    for command in &commands {
        let help = folder.ok(&format!("{command} --help"));
        assert_mentions(help.split_once("Example").expect(command).1, &[&format!("frbm {command}")]);
        assert_mentions(help, &["--threads", "--isa"]);
    }
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(folder.ok(&format!("completions {shell}")), &commands);
    }
    assert_eq!(folder.ok("--version"), format!("frbm {}\n", env!("CARGO_PKG_VERSION")));
}

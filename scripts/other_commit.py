"""The commit section of compare-peers: whole training runs beside those of another commit."""

import argparse
import math
import statistics
from dataclasses import dataclass
from pathlib import Path

import get_ptb
from measuring import measure, output, table

CHECKOUT = Path(__file__).resolve().parent.parent
# Each row's corpus and options.
ROWS = {
    "default": ("ptb", []),
    "fast": ("ptb", ["--preset", "fast"]),
    "novels": ("novels", ["--min-count", "3", "--preset", "fast"]),
    "cd": ("ptb", ["--estimator", "cd", "--epochs", "6"]),
    "temporal": ("ptb", ["--model", "temporal", "--continuous"]),
    "char-rbm": ("shakespeare", ["--model", "char-rbm"]),
}
CORPORA = ["ptb", "novels", "shakespeare"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the commit section").add_argument
    add("--base", metavar="COMMIT", help="the commit to compare with, or a program built from it")
    add("--row", dest="rows", action="append", choices=ROWS, help="repeatable (default: all that have text)")
    for corpus in CORPORA:
        add(
            f"--{corpus}",
            type=Path,
            metavar="FOLDER",
            help="has train.txt, test.txt and perhaps valid.txt, plain or .gz",
        )


def check_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if not args.base:
        parser.error("commit needs --base")
    has_text = [row for row, (corpus, _) in ROWS.items() if corpus == "ptb" or getattr(args, corpus)]
    args.rows = args.rows or has_text
    for row in args.rows:
        if row not in has_text:
            parser.error(f"--row {row} needs --{ROWS[row][0]} FOLDER")
    for folder in filter(None, (getattr(args, corpus) for corpus in CORPORA)):
        if missing := {"train", "test"} - splits(folder).keys():
            parser.error(f"{folder} has no {min(missing)}.txt, plain or .gz")


def splits(folder: Path) -> dict[str, Path]:
    paths = {
        (split, folder / f"{split}.txt{suffix}")
        for split in ["train", "valid", "test"]
        for suffix in ["", ".gz"]
    }
    return {split: path for split, path in sorted(paths) if path.is_file()}


def build(commit: str, scratch: Path) -> Path:
    """Builds a commit's program from a copy in `scratch`, so that the checkout stays as it is."""
    source = scratch / "base"
    archive = scratch / "base.tar"
    source.mkdir()
    output("git", "-C", CHECKOUT, "archive", "--output", archive, "--end-of-options", commit)
    output("tar", "-xf", archive, "-C", source)
    target = source / "target"
    place = ["--manifest-path", source / "Cargo.toml", "--target-dir", target]
    output("cargo", "build", "--release", "--locked", "-p", "frbm", *place)
    return target / "release" / "frbm"


@dataclass
class Contestant:
    program: Path
    model: Path

    def training_seconds(self, texts: dict[str, Path], options: list[str]) -> float:
        valid = ["--valid", texts["valid"]] if "valid" in texts else []
        files = [texts["train"], *valid, "-o", self.model, "--overwrite"]
        return measure(self.program, "train", *files, *options, "--quiet", "--json")["process_seconds"]

    def quality(self, test: Path, in_bits: bool) -> str:
        # Commits without the flag always give each unknown word the whole probability of <unk>.
        has_flag = "--unknown" in output(self.program, "eval", "--help")
        unknown = ["--unknown", "class"] if has_flag else []
        perplexity = measure(self.program, "eval", self.model, test, *unknown, "--json")["perplexity"]
        return f"{math.log2(perplexity):.3f} bits" if in_bits else f"{perplexity:.1f}"


def compare_row(row: str, level: str, pair: list[Contestant], args: argparse.Namespace) -> list[str]:
    corpus, options = ROWS[row]
    folder = getattr(args, corpus)
    texts = splits(folder) if folder else get_ptb.fetch()
    times: list[list[float]] = [[], []]
    for repeat in range(args.repeats):
        # They take turns to go first, so that a drift in the machine's speed falls on both.
        for who in [repeat % 2, 1 - repeat % 2]:
            times[who].append(pair[who].training_seconds(texts, [*options, "--isa", level]))
    ours, theirs = map(statistics.median, times)
    qualities = [contestant.quality(texts["test"], "char-rbm" in options) for contestant in pair]
    flags = f"`{' '.join(options)}`" if options else "no flags"
    return [f"{corpus}, {flags}", level, *qualities, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]


def compare(program: Path, args: argparse.Namespace, scratch: Path) -> None:
    base = Path(args.base).resolve() if Path(args.base).is_file() else build(args.base, scratch)
    pair = [Contestant(program, scratch / "ours.safetensors"), Contestant(base, scratch / "base.safetensors")]
    levels = args.levels or default_levels(program)
    rows = [compare_row(row, level, pair, args) for row in args.rows for level in levels]
    header = ["Run", "Level", "Test perplexity", "The base's", "Seconds", "The base's", "Share of its time"]
    table(f"Whole training runs beside {args.base}, medians of {args.repeats}", header, rows)


def default_levels(program: Path) -> list[str]:
    """The machine's best level, and AVX2 too if that is a lower one."""
    quick = ["--only", "log-sum-exp", "--no-sweeps", "--millis", 1]
    best = measure(program, "bench", *quick, "--json")["machine"]["isa"]
    return ["avx2", best] if best == "avx512" else [best]

"""The lstm section of compare-peers: how long a tuned LSTM needs to reach the temporal FRBM's perplexity.

Both do best when their rate falls to zero just as the time runs out. So every point is a run of its own,
and none is a moment in a longer one.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import get_ptb
from measuring import measure, output, table
from other_commit import CHECKOUT, splits

TEMPORAL = ["--model", "temporal", "--continuous"]
# These only fill in frbm's curve. The LSTM chases the run with no more flags.
SHORTER_RUNS = [["--epochs", "1"], ["--preset", "fast"]]
MULTIPLES = [1.0, 1.5, 2.0, 3.0, 5.0, 8.0]


@dataclass
class Run:
    name: str
    seconds: float
    tokens: int
    validation: float
    test: float

    def log_line(self) -> str:
        """A point of a learning curve, of which the plot reads the time and the perplexity."""
        unused = {"step": 0, "epoch": 0, "learning_rate": 0}
        point = {"tokens": self.tokens, "seconds": self.seconds, "validation_perplexity": self.validation}
        return json.dumps(unused | point) + "\n"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the lstm section, which takes --ptb too").add_argument
    add(
        "--times",
        dest="multiples",
        type=multiple,
        action="append",
        metavar="N",
        help="give the LSTM N times frbm's time; repeatable, and it stops once it has frbm's validation "
        f"perplexity (default: {', '.join(f'{n:g}' for n in MULTIPLES)})",
    )
    add("--plot", type=new_file, metavar="FILE.svg", help="draw validation perplexity against time for both")


def multiple(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def new_file(name: str) -> Path:
    path = Path(name).resolve()
    if path.exists() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{name} exists already, or its folder does not")
    return path


def run_frbm(program: Path, texts: dict[str, Path], options: list[str], scratch: Path) -> Run:
    """Its whole process is timed, with reading, validation and saving."""
    model = scratch / "temporal.safetensors"
    files = [texts["train"], "--valid", texts["valid"], "-o", model, "--overwrite"]
    report = measure(program, "train", *files, *TEMPORAL, *options, "--quiet", "--json")
    validation, test = (
        measure(program, "eval", model, texts[split], "--unknown", "class", "--json")["perplexity"]
        for split in ["valid", "test"]
    )
    name = f"frbm `{' '.join(TEMPORAL + options)}`"
    return Run(name, report["process_seconds"], report["tokens"], validation, test)


def run_lstm(python: Path, texts: dict[str, Path], seconds: float) -> Run:
    """Only its steps are timed."""
    script = CHECKOUT / "scripts" / "peer_lstm.py"
    result = measure(python, script, texts["train"], texts["valid"], texts["test"], "--seconds", seconds)
    return Run(f"LSTM, {result['epochs']:.1f} epochs", seconds, result["tokens"], *result["perplexities"])


def draw(plot: Path, curves: dict[str, list[Run]], scratch: Path) -> None:
    logs = [scratch / f"{name}.jsonl" for name in curves]
    for log, runs in zip(logs, curves.values(), strict=True):
        log.write_text("".join(run.log_line() for run in runs))
    example = ["--manifest-path", CHECKOUT / "Cargo.toml", "--example", "learning_curves"]
    output("cargo", "run", "--locked", *example, "--", plot, *logs)


def compare(program: Path, python: Path, args: argparse.Namespace, scratch: Path) -> None:
    texts = splits(args.ptb) if args.ptb else get_ptb.fetch()
    if missing := {"train", "valid", "test"} - texts.keys():
        raise ValueError(f"{args.ptb} has no {min(missing)}.txt, plain or .gz")
    ours = [run_frbm(program, texts, options, scratch) for options in [*SHORTER_RUNS, []]]
    goal = ours[-1]
    theirs = []
    for times in sorted(args.multiples or MULTIPLES):
        theirs.append(run_lstm(python, texts, times * goal.seconds))
        if theirs[-1].validation <= goal.validation:
            break

    verdict = "reached" if theirs[-1].validation <= goal.validation else "had not reached"
    title = f"The LSTM {verdict} frbm's validation perplexity in {times:g}× its time; one run each"
    rows = [
        [run.name, f"{run.seconds:.1f}", f"{run.seconds / goal.seconds:.2f}×"]
        + [f"{run.validation:.1f}", f"{run.test:.1f}"]
        for run in ours + theirs
    ]
    table(title, ["Run", "Seconds", "Over frbm's", "Validation perplexity", "Test perplexity"], rows)
    if args.plot:
        draw(args.plot, {"frbm": ours, "LSTM": theirs}, scratch)

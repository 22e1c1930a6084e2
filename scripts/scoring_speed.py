"""The `scoring` and `arpa` sections of compare-peers: frbm beside KenLM's programs and Python module."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from measuring import Result, measure, output, table

SCRIPTS = Path(__file__).resolve().parent
SECTIONS = {"scoring", "arpa"}
MEGABYTE = 1e6


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arpa", type=Path, help="of scoring and arpa: an n-gram model of --model's text")
    parser.add_argument("--kenlm", type=Path, help="the folder of KenLM's query and build_binary")


def check_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if not (args.model and args.arpa and args.kenlm):
        parser.error("scoring and arpa need --model, --arpa and --kenlm")
    if "scoring" in args.sections and not args.test:
        parser.error("scoring needs --test, a plain text of millions of tokens")
    for path in [args.arpa, args.kenlm / "query", args.kenlm / "build_binary"]:
        if not path.is_file():
            parser.error(f"no such file: {path}")


def pinned(cores: int, *command: object) -> list[str]:
    cpus = sorted(os.sched_getaffinity(0))[:cores]
    return ["taskset", "--cpu-list", ",".join(map(str, cpus)), *map(str, command)]


def cost(command: list[str], text: Path) -> Cost:
    """Of a whole process that reads `text` on its standard input, and whose output is thrown away."""
    print("+", *command, "<", text, file=sys.stderr)
    with text.open("rb") as source, tempfile.TemporaryFile() as messages:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdin=source, stdout=subprocess.DEVNULL, stderr=messages)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            messages.seek(0)
            sys.stderr.buffer.write(messages.read())
            raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(seconds, 1024 * usage.ru_maxrss)


def median_costs(jobs: dict[str, Callable[[], Cost]], repeats: int) -> dict[str, Cost]:
    """The jobs take turns, so that a slow spell of the machine falls on them all."""
    rounds = [{name: job() for name, job in jobs.items()} for _ in range(repeats)]
    return {
        name: Cost(
            statistics.median(costs[name].seconds for costs in rounds),
            statistics.median(costs[name].peak_bytes for costs in rounds),
        )
        for name in jobs
    }


def job(cores: int, text: Path, *command: object) -> Callable[[], Cost]:
    return lambda: cost(pinned(cores, *command), text)


def first_line(args: argparse.Namespace, scratch: Path) -> Path:
    path = scratch / "first-line.txt"
    with args.test.open("rb") as text:
        path.write_bytes(text.readline())
    return path


def scoring(program: Path, args: argparse.Namespace, scratch: Path) -> None:
    python = args.venv / "bin" / "python"
    if not python.exists() or subprocess.run([python, "-c", "import frbm, kenlm"]).returncode:
        raise ValueError(f"scoring needs `pip install ./python kenlm` in {args.venv}")
    binary = scratch / "ngram.bin"
    output(args.kenlm / "build_binary", args.arpa, binary)
    query = [args.kenlm / "query", binary]
    fitted = ["--normalizer", "fitted"]
    tokens = measure(program, "eval", args.model, args.test, *fitted, "--json")["tokens"]
    core_counts = range(1, min(2, len(os.sched_getaffinity(0))) + 1)

    # KenLM's query has one thread, and by default also prints every word's score.
    jobs = {
        "KenLM `query -v summary`": job(1, args.test, *query, "-v", "summary"),
        "KenLM `query -v sentence`": job(1, args.test, *query, "-v", "sentence"),
    }
    for command in ["eval", "score"]:
        for cores in core_counts:
            run = job(cores, args.test, program, command, args.model, args.test, *fitted)
            jobs[f"`frbm {command}`, {cores} core(s)"] = run
    for cores in core_counts:
        arguments = ["batch", args.model, args.test]
        jobs[f"Python's `score_batch`, {cores} core(s)"] = python_job(cores, python, *arguments)
    costs = median_costs(jobs, args.repeats)
    quickest = min(each.seconds for name, each in costs.items() if name.startswith("KenLM"))
    rows = [
        [name, f"{tokens / each.seconds:,.0f}", f"{quickest / each.seconds:.2f}×", megabytes(each)]
        for name, each in costs.items()
    ]
    title = f"{args.test.name}, {tokens:,} tokens, fitted normaliser, with loading"
    table(title, ["Program", "Tokens a second", "Over KenLM's best", "Peak memory, MB"], rows)

    first_sentence(program, args, first_line(args, scratch), query)
    calls(python, args, binary)


def python_job(cores: int, python: Path, *arguments: object) -> Callable[[], Cost]:
    """Its time is from before the model is loaded, and so leaves out the interpreter's start."""
    return lambda: Cost(**from_python(cores, python, *arguments))


def from_python(cores: int, python: Path, *arguments: object) -> Result:
    return json.loads(output(*pinned(cores, python, SCRIPTS / "scoring_from_python.py", *arguments)))


def megabytes(each: Cost) -> str:
    return f"{each.peak_bytes / MEGABYTE:,.0f}"


def first_sentence(program: Path, args: argparse.Namespace, line: Path, query: list[Path]) -> None:
    jobs = {
        "KenLM `query`": job(1, line, *query),
        "KenLM `query -l lazy`": job(1, line, *query, "-l", "lazy"),
    }
    for normalizer in ["exact", "fitted"]:
        run = job(1, line, program, "score", args.model, line, "--normalizer", normalizer)
        jobs[f"`frbm score`, {normalizer}"] = run
    costs = median_costs(jobs, 3 * args.repeats)
    rows = [[name, f"{1000 * each.seconds:.0f}", megabytes(each)] for name, each in costs.items()]
    table("One sentence on one core, with the files cached", ["Program", "ms", "Peak memory, MB"], rows)


def calls(python: Path, args: argparse.Namespace, binary: Path) -> None:
    runs = [from_python(1, python, "calls", args.model, args.test, binary) for _ in range(args.repeats)]
    rows = []
    for name in runs[0]:
        ours = statistics.median(run[name]["frbm"] for run in runs)
        theirs = statistics.median(run[name]["kenlm"] for run in runs)
        rows.append([name, f"{1e6 * ours:.2f}", f"{1e6 * theirs:.2f}", f"{ours / theirs:.2f}×"])
    table("One call from Python, with its loop", ["Call", "frbm, µs", "KenLM, µs", "Over KenLM's"], rows)


def announced_ngrams(arpa: Path) -> int:
    total = 0
    with arpa.open("rb") as lines:
        for line in lines:
            if line.startswith(b"\\1-grams:"):
                return total
            if line.startswith(b"ngram "):
                total += int(line.partition(b"=")[2])
    raise ValueError(f"{arpa} is not a plain ARPA file")


def arpa(program: Path, args: argparse.Namespace, scratch: Path) -> None:
    ngrams = announced_ngrams(args.arpa)
    line = scratch / "blank-line.txt"
    line.write_text("\n")
    alone = [program, "score", args.model, line]
    jobs = {
        "KenLM `build_binary`": job(1, line, args.kenlm / "build_binary", args.arpa, scratch / "built.bin"),
        "KenLM `query`, which writes nothing": job(1, line, args.kenlm / "query", args.arpa),
        "`frbm score --mix`": job(1, line, *alone, "--mix", args.arpa),
        "`frbm score` without it": job(1, line, *alone),
    }
    rows = [
        [name, f"{each.seconds:.1f}", megabytes(each), f"{each.peak_bytes / ngrams:.1f}"]
        for name, each in median_costs(jobs, args.repeats).items()
    ]
    title = f"Loading {args.arpa.name}, {ngrams:,} n-grams, on one core"
    table(title, ["Program", "Seconds", "Peak memory, MB", "Bytes an n-gram"], rows)

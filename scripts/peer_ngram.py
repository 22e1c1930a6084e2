#!/usr/bin/env python3
"""Score a text under KenLM's Kneser-Ney model, on the vocabulary of an frbm model file.

KenLM is built once from PyPI's source package, inside the current Python environment. That needs
CMake, a C++ compiler and Boost (program_options, system, thread, test).
Prints one JSON object with the tokens, the perplexity and the seconds of training and of scoring.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Container
from pathlib import Path
from typing import IO

from corpus import sentences
from safetensors import safe_open

KENLM = "kenlm==0.3.0"
PROGRAMS = ["lmplz", "query"]


def run(*command: object, stdin: IO[str] | None = None) -> str:
    """A command's output; its chatter is shown only if it fails."""
    done = subprocess.run([str(word) for word in command], stdin=stdin, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}error: {command[0]} failed")
    return done.stdout


def build_kenlm(scratch: Path) -> Path:
    """The directory that holds KenLM's programs."""
    home = Path(sys.prefix) / "kenlm"
    if all((home / program).is_file() for program in PROGRAMS):
        return home
    if not shutil.which("cmake"):
        sys.exit("error: building KenLM needs CMake, a C++ compiler and Boost")
    print("Building KenLM", file=sys.stderr)
    run(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=kenlm", "--dest", scratch, KENLM)
    run("tar", "-xf", next(scratch.glob("kenlm-*.tar.gz")), "-C", scratch)
    source, build = next(scratch.glob("kenlm-*/CMakeLists.txt")).parent, scratch / "build"
    run(
        "cmake", "-S", source, "-B", build, "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"
    )
    run("cmake", "--build", build, "--parallel", min(os.cpu_count() or 1, 8), "--target", *PROGRAMS)
    home.mkdir(exist_ok=True)
    for program in PROGRAMS:
        shutil.copy(build / "bin" / program, home)
    return home


def rewrite(source: Path, destination: Path, vocabulary: Container[str], stand_in: str) -> None:
    with destination.open("w", encoding="utf-8") as text:
        for words in sentences(source):
            print(*(word if word in vocabulary else stand_in for word in words), file=text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["model", "train", "test"]:
        parser.add_argument(name, type=Path)
    parser.add_argument("--order", type=int, default=5)
    args = parser.parse_args()
    with safe_open(args.model, "np") as file:
        vocabulary = set(bytes(file.get_tensor("vocabulary")).decode().split("\n"))
    vocabulary -= {"<unk>", "<s>", "</s>"}
    # KenLM never counts its own <unk>, whereas frbm learns that word like any other.
    stand_in = "<other>"
    while stand_in in vocabulary:
        stand_in += "_"

    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        kenlm = build_kenlm(scratch)
        train, test, arpa = scratch / "train", scratch / "test", scratch / "arpa"
        rewrite(args.train, train, vocabulary, stand_in)
        rewrite(args.test, test, vocabulary, stand_in)
        began = time.perf_counter()
        # A closed vocabulary can leave no word seen once, and then the discounts need the fallback.
        options = ["--order", args.order, "--memory=1G", "--discount_fallback", "--temp_prefix", scratch]
        run(kenlm / "lmplz", *options, "--text", train, "--arpa", arpa)
        trained = time.perf_counter()
        with test.open() as text:
            summary = run(kenlm / "query", "-v", "summary", arpa, stdin=text)
        scored = time.perf_counter()
    fields = dict(line.split(":\t", 1) for line in summary.splitlines() if ":\t" in line)
    result = {
        "tokens": int(fields["Tokens"]),
        "perplexity": float(fields["Perplexity including OOVs"]),
        "train_seconds": trained - began,
        "eval_seconds": scored - trained,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Rescore a speech recogniser's n-best lists, and print the word error rate before and after.

A hypothesis gets: the decoder's score + weight * (its natural log probability + bonus * its words).
The weight and the bonus are tuned on one set, and then pick the best hypotheses of another.

A set is three files, plain or gzipped, whose lines each start with a key:
  NBEST   UTTERANCE-1 the first hypothesis
  SCORES  UTTERANCE-1 -5.597                (the decoder's log score; higher is better)
  REFS    UTTERANCE what was said
It needs `pip install jiwer`.
"""

import argparse
import functools
import gzip
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TypeVar

import frbm
import jiwer
import numpy as np
from numpy.typing import NDArray

# Decoders scale their scores very differently, so the weights span three orders of magnitude.
WEIGHTS = np.geomspace(0.01, 10, 61)
BONUSES = np.arange(-2, 10.1, 0.25)

Value = TypeVar("Value")
Floats = NDArray[np.float64]
LanguageModel = Callable[[list[str]], Iterable[float]]
"""Gives each sentence's log10 probability."""


@dataclass
class Lists:
    """Arrays with a row for each utterance and a column for each of its hypotheses."""

    decoder: Floats
    """Minus infinity where an utterance has fewer hypotheses than the others."""
    ln_probabilities: Floats
    words: Floats
    errors: Floats
    reference_words: int

    def error_rate(self, weight: float, bonus: float) -> float:
        totals = self.decoder + weight * (self.ln_probabilities + bonus * self.words)
        best = totals.argmax(axis=1, keepdims=True)
        return float(np.take_along_axis(self.errors, best, axis=1).sum()) / self.reference_words


def read_table(path: Path, parse: Callable[[str], Value]) -> dict[str, Value]:
    """The rest of each line, by its first word."""
    table = {}
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                key, *rest = line.decode("utf-8-sig").split() or [""]
                if key in table:
                    raise ValueError(f"repeats the key {key}")
                if key:
                    table[key] = parse(" ".join(rest))
            except ValueError as cause:
                raise ValueError(f"{path}:{number}: {cause}") from None
    return table


def finite_number(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(f"the score {text} is not finite")
    return float(text)


def word_errors(reference: str, hypothesis: str) -> int:
    edits = jiwer.process_words(reference.lower(), hypothesis.lower())
    return edits.substitutions + edits.deletions + edits.insertions


def load(nbest: Path, scores: Path, refs: Path, language_model: LanguageModel) -> Lists:
    hypotheses = read_table(nbest, str)
    decoder_scores = read_table(scores, finite_number)
    references = read_table(refs, str)
    keys_by_utterance: dict[str, list[str]] = {utterance: [] for utterance in references}
    for key in hypotheses:
        utterance = key.rpartition("-")[0]
        if utterance not in references:
            raise ValueError(f"{refs}: has no reference for {key}")
        if key not in decoder_scores:
            raise ValueError(f"{scores}: has no score for {key}")
        keys_by_utterance[utterance].append(key)
    for utterance, keys in keys_by_utterance.items():
        if not keys:
            raise ValueError(f"{nbest}: has no hypothesis for {utterance}")
    reference_words = sum(len(reference.split()) for reference in references.values())
    if not reference_words:
        raise ValueError(f"{refs}: has no words")

    log10s = dict(zip(hypotheses, language_model(list(hypotheses.values())), strict=True))
    shape = (len(references), max(map(len, keys_by_utterance.values())))
    lists = Lists(np.full(shape, -np.inf), np.zeros(shape), np.zeros(shape), np.zeros(shape), reference_words)
    for row, (utterance, keys) in enumerate(keys_by_utterance.items()):
        for column, key in enumerate(keys):
            lists.decoder[row, column] = decoder_scores[key]
            lists.ln_probabilities[row, column] = log10s[key] * math.log(10)
            lists.words[row, column] = len(hypotheses[key].split())
            lists.errors[row, column] = word_errors(references[utterance], hypotheses[key])
    return lists


def report(tuning: Lists, test: Lists) -> None:
    choices = [(0.0, 0.0), *product(WEIGHTS.tolist(), BONUSES.tolist())]
    weight, bonus = min(choices, key=lambda choice: tuning.error_rate(*choice))
    print(f"weight {weight:.3g}, bonus {bonus:g}")
    for name, lists in [("tuning", tuning), ("test", test)]:
        before = lists.error_rate(0, 0)
        after = lists.error_rate(weight, bonus)
        print(f"{name}: {before:.2%} word errors before, {after:.2%} after")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    for name in ["--tune", "--test"]:
        parser.add_argument(name, type=Path, nargs=3, required=True, metavar=("NBEST", "SCORES", "REFS"))
    parser.add_argument("--normalizer", choices=["exact", "fitted"], default="exact")
    parser.add_argument("--mix", type=Path, metavar="ARPA", help="an n-gram model to average with")
    args = parser.parse_args()
    model = frbm.Model(args.model, normalizer=args.normalizer, mix=args.mix)

    def score(sentences: list[str]) -> Floats:
        match_case = functools.cache(model.match_case)
        return model.score_batch(" ".join(map(match_case, sentence.split())) for sentence in sentences)

    def load_set(paths: list[Path]) -> Lists:
        nbest, scores, refs = paths
        return load(nbest, scores, refs, score)

    report(load_set(args.tune), load_set(args.test))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")

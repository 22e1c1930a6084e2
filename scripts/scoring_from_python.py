#!/usr/bin/env python3
"""Time frbm's fitted normaliser and KenLM from Python, for compare-peers. Prints one JSON object.

Usage: scoring_from_python.py batch MODEL TEXT
       scoring_from_python.py calls MODEL TEXT KENLM_BINARY
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from itertools import islice

import frbm
import kenlm
import numpy  # noqa: F401  score_batch would import it on the clock.

SENTENCES = 20_000


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def batch(model_path: str, text: str) -> dict[str, float]:
    """What the command line does: load the model, read the file and score it."""
    with open(text, encoding="utf-8") as lines:
        taken = seconds(lambda: frbm.Model(model_path, normalizer="fitted").score_batch(lines))
    return {"seconds": taken, "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}


def calls(model_path: str, text: str, binary: str) -> dict[str, dict[str, float]]:
    """Seconds a call, over too many sentences for either model's data to stay in the CPU's cache."""
    with open(text, encoding="utf-8") as file:
        lines = list(islice(file, SENTENCES))
    sentences = [[*line.split(), "</s>"] for line in lines]
    tokens = sum(map(len, sentences))
    ours = frbm.Model(model_path, normalizer="fitted")
    theirs = kenlm.Model(binary)
    ours.start()

    def advance() -> None:
        for words in sentences:
            state = ours.start()
            for word in words:
                _, state = ours.advance(state, word)

    def base_score(model: kenlm.Model, new_state: Callable[[], kenlm.State]) -> None:
        state, next_state = new_state(), new_state()
        for words in sentences:
            model.BeginSentenceWrite(state)
            for word in words:
                model.BaseScore(state, word, next_state)
                state, next_state = next_state, state

    their_word = seconds(lambda: base_score(theirs, kenlm.State)) / tokens
    return {
        "`advance`, beside `BaseScore`": {"frbm": seconds(advance) / tokens, "kenlm": their_word},
        "`BaseScore`": {"frbm": seconds(lambda: base_score(ours, frbm.State)) / tokens, "kenlm": their_word},
        f"`score`, of {tokens / len(lines):.0f} tokens": {
            "frbm": seconds(lambda: list(map(ours.score, lines))) / len(lines),
            "kenlm": seconds(lambda: list(map(theirs.score, lines))) / len(lines),
        },
    }


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["batch", model_path, text]:
            print(json.dumps(batch(model_path, text)))
        case ["calls", model_path, text, binary]:
            print(json.dumps(calls(model_path, text, binary)))
        case _:
            sys.exit(__doc__)

#!/usr/bin/env python3
"""Score text under a word-model file, straight from the defining equations, in float64.

Usage: oracle.py MODEL.safetensors TEXT
Prints one line per sentence: the log10 probability of each word, then of </s>.
An unknown word gets the whole probability of <unk>, as under `frbm score --unknown class`.
TEXT is clean UTF-8, one sentence a line. Needs numpy and safetensors.
"""

import json
import sys
from collections.abc import Iterator

import numpy as np
from safetensors import safe_open


class Model:
    def __init__(self, path: str) -> None:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["frbm"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}
        self.kind = header["kind"]
        self.continuous = header.get("continuous", False)
        self.words = bytes(tensors.pop("vocabulary")).decode().split("\n")
        self.ids = {word: index for index, word in enumerate(self.words)}
        self.p = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
        self.targets = self.p["embeddings"][:-1]  # the last row is <s>, never predicted
        self.word_term = self.targets @ self.p["feature_bias"] + self.p["word_bias"]
        if self.kind != "lbl":
            self.word_input = self.targets @ self.p["target_weights"]
        self.reset()
        if self.continuous:
            self.start_after_a_sentence()

    def mean_embedding(self, words: list[int], ln_weights: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(ln_weights - np.logaddexp.reduce(ln_weights)) @ self.targets[words])

    def reset(self) -> None:
        order, _, width = self.p["context_weights"].shape
        # The context's embeddings, oldest word first.
        self.context = [self.p["embeddings"][-1]] * order
        self.state: np.ndarray = np.zeros(width)

    def start_after_a_sentence(self) -> None:
        """A continuous model starts after average words, a likely last word and </s>."""
        order, bias = len(self.context), self.p["word_bias"]
        ordinary = [index for word, index in self.ids.items() if word not in ("</s>", "<unk>", "<UNK>")]
        average = [self.mean_embedding(ordinary, bias[ordinary])] * order
        commonest = sorted(ordinary, key=lambda word: -bias[word])[:64]
        ln_ends = []
        for word in commonest:
            self.context = [*average, self.targets[word]][-order:]
            ln_ends.append(next(self.log10_probabilities([])) * np.log(10))
            self.reset()
        last = self.mean_embedding(commonest, bias[commonest] + ln_ends)
        self.context = [*average, last, self.targets[self.ids["</s>"]]][-order:]

    def log10_probabilities(self, sentence: list[str]) -> Iterator[float]:
        p = self.p
        if not self.continuous:
            self.reset()
        for token in [*sentence, "</s>"]:
            word = self.ids.get(token, self.ids["<unk>"])
            drive = np.einsum("id,idh->h", np.array(self.context), p["context_weights"])
            self.context = [*self.context[1:], self.targets[word]]
            if self.kind == "lbl":
                scores = self.word_term + self.targets @ drive
            else:
                drive += p["hidden_bias"]
                if self.kind == "temporal":
                    drive += p["recurrent_weights"] @ self.state
                scores = self.word_term + np.logaddexp(0, drive + self.word_input).sum(1)
                self.state = np.exp(-np.logaddexp(0, -(drive + self.word_input[word])))
            yield (scores[word] - np.logaddexp.reduce(scores)) / np.log(10)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    model = Model(sys.argv[1])
    with open(sys.argv[2], encoding="utf-8") as text:
        for line in text:
            print(*(f"{value:.7f}" for value in model.log10_probabilities(line.split())))

#!/usr/bin/env python3
"""Time the JayRnn character RBM's training recipe in float32 NumPy.

385 visible and 180 hidden units, 1000 epochs of full-batch CD-1 with momentum and Rao-Blackwell.
Prints one JSON object: the seconds of training alone, and the greedy continuation of the text's
first window, which shows that the work was real.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

SYMBOLS = "^ .!?ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
WINDOW, HIDDEN, EPOCHS, RATE, MOMENTUM = 5, 180, 1000, 0.1, 0.5
SLOTS = WINDOW * len(SYMBOLS)
PADDING = " " * (WINDOW - 1)


def sigmoid(x: np.ndarray) -> np.ndarray:
    # Through tanh, which cannot overflow and needs no division.
    return 0.5 * np.tanh(0.5 * x) + 0.5


def one_hot(window: str) -> np.ndarray:
    return np.eye(len(SYMBOLS), dtype=np.float32)[[max(SYMBOLS.find(c), 0) for c in window]].ravel()


def windows(text: str) -> np.ndarray:
    """A row for each character: the window that ends in it."""
    return np.array([one_hot((PADDING + text)[at : at + WINDOW]) for at in range(len(text))])


class Rbm:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.weights = 0.1 * self.rng.standard_normal((SLOTS + HIDDEN, HIDDEN), np.float32)
        self.visible_bias = np.zeros(SLOTS + HIDDEN, np.float32)
        self.hidden_bias = np.zeros(HIDDEN, np.float32)

    def up(self, visible: np.ndarray) -> np.ndarray:
        return sigmoid(visible @ self.weights + self.hidden_bias)

    def down(self, hidden: np.ndarray) -> np.ndarray:
        return sigmoid(hidden @ self.weights.T + self.visible_bias)

    def train(self, text: str) -> None:
        rows = len(text)
        # The data above its reconstruction, so that one product gives the weights' gradient.
        visible = np.zeros((2 * rows, SLOTS + HIDDEN), np.float32)
        data, model = visible[:rows], visible[rows:]
        data[:, :SLOTS] = windows(text)
        parameters = [self.weights, self.visible_bias, self.hidden_bias]
        velocities = [np.zeros_like(parameter) for parameter in parameters]
        scale = np.repeat(np.array([RATE, -RATE], np.float32) / rows, rows)
        for _ in range(EPOCHS):
            hidden = self.up(data)
            model[:] = self.down((self.rng.random(hidden.shape, np.float32) < hidden).astype(np.float32))
            signed = np.concatenate([hidden, self.up(model)]) * scale[:, None]
            steps = [visible.T @ signed, scale @ visible, signed.sum(0)]
            for parameter, velocity, step in zip(parameters, velocities, steps, strict=True):
                velocity *= MOMENTUM
                velocity += step
                parameter += velocity
            data[1:, SLOTS:] = hidden[:-1]

    def continue_greedily(self, text: str, length: int) -> str:
        context = np.zeros(HIDDEN, np.float32)
        for window in windows(text):
            context = self.up(np.concatenate([window, context]))
        while len(text) < length:
            guess = self.down(self.up(np.concatenate([windows(text[-WINDOW:] + "^")[-1], context])))
            text += SYMBOLS[guess[SLOTS - len(SYMBOLS) : SLOTS].argmax()]
            context = self.up(np.concatenate([windows(text[-WINDOW:])[-1], context]))
        return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    text = args.text.read_text(encoding="utf-8-sig").upper()
    if not text:
        parser.error(f"{args.text} is empty")
    rbm = Rbm(args.seed)
    began = time.perf_counter()
    rbm.train(text)
    seconds = time.perf_counter() - began
    print(json.dumps({"seconds": seconds, "recalled": rbm.continue_greedily(text[:WINDOW], len(text))}))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Time PyTorch's ways to a log-sum-exp over each row of a float32 matrix, on one core.

Prints one JSON object: for each way, its elements a second at the row count that suits it best.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial

import torch
from timing import median_seconds

# From one row, where a call's overhead shows, to more than the second-level cache holds.
ROW_COUNTS = [1, 4, 16, 64, 256]


def builtin(scores: torch.Tensor) -> torch.Tensor:
    return scores.logsumexp(1)


def by_hand(scores: torch.Tensor) -> torch.Tensor:
    top = scores.amax(1, keepdim=True)
    return (scores - top).exp_().sum(1).log_() + top[:, 0]


def by_log_softmax(scores: torch.Tensor) -> torch.Tensor:
    return scores[:, 0] - scores.log_softmax(1)[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vocabulary", type=int, default=17_964)
    vocabulary = parser.parse_args().vocabulary
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    ways: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "logsumexp": builtin,
        "by hand": by_hand,
        "log_softmax": by_log_softmax,
        "compiled": torch.compile(builtin, dynamic=False),
    }
    rates = dict.fromkeys(ways, 0.0)
    for rows in ROW_COUNTS:
        scores = 3 * torch.randn(rows, vocabulary)
        for name, way in ways.items():
            torch.testing.assert_close(way(scores), builtin(scores.double()).float(), atol=1e-3, rtol=0)
            rates[name] = max(rates[name], scores.numel() / median_seconds(partial(way, scores), 0.15))
    print(json.dumps({name: round(rate) for name, rate in rates.items()}))


if __name__ == "__main__":
    main()

"""The usual choice for a neural language model: a tied LSTM in PyTorch, trained for a given time.

It has what makes frbm fast, as far as PyTorch offers it: a sampled softmax, narrow numbers, and a rate
that falls to zero as the time runs out. Muon is there too, but gains less than its steps cost. Only the steps
are timed.
State runs on across lines, so compare it with a `--continuous` model. The defaults were tuned on PTB's
validation text.
"""

import argparse
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from corpus import sentences
from torch import Tensor, nn

State = tuple[Tensor, Tensor] | None

WARM_UP_SHARE = 0.02
SCORED_STEPS = 500


def read(path: Path, ids: dict[str, int]) -> Tensor:
    """A text's tokens. New words are added to `ids`."""
    words = (word for sentence in sentences(path) for word in [*sentence, "</s>"])
    return torch.tensor([ids.setdefault(word, len(ids)) for word in words])


def batches(tokens: Tensor, streams: int, steps: int) -> Iterator[Tensor]:
    """Endless steps of parallel streams around the text, each with the token before it in its first row."""
    starts = torch.arange(streams) * (len(tokens) // streams)
    places = torch.arange(steps + 1)[:, None] + starts
    while True:
        yield tokens[places % len(tokens)]
        places += steps


class Lstm(nn.Module):
    def __init__(self, counts: Tensor, units: int, dropout: float) -> None:
        super().__init__()
        self.table = nn.Parameter(0.05 * torch.randn(len(counts), units))
        self.bias = nn.Parameter((counts + 0.5).log())
        self.lstm = nn.LSTM(units, units)
        self.rate = dropout
        # Each word's log chance of being in a step's softmax, once training has begun.
        self.ln_chances = torch.zeros(len(counts))

    def drop(self, values: Tensor) -> Tensor:
        """Each stream keeps its mask through a step, which also makes few random numbers to draw."""
        if not self.training:
            return values
        return values * nn.functional.dropout(torch.ones_like(values[0]), self.rate)

    def hidden(self, embedded: Tensor, state: State) -> tuple[Tensor, State]:
        outputs, (last, cell) = self.lstm(self.drop(embedded), state)
        return self.drop(outputs).flatten(0, 1), (last.detach(), cell.detach())

    def exact_loss(self, text: Tensor, state: State) -> tuple[Tensor, State]:
        hidden, state = self.hidden(self.table[text[:-1]], state)
        scores = nn.functional.linear(hidden, self.table, self.bias)
        return nn.functional.cross_entropy(scores, text[1:].flatten()), state

    def sampled_loss(self, text: Tensor, state: State, inclusion: Tensor) -> tuple[Tensor, State]:
        """The softmax over the step's own words and some others, each corrected for its chance."""
        is_included = torch.rand(len(inclusion)) < inclusion
        is_included[text.flatten()] = True
        words = is_included.nonzero().flatten()
        places = (is_included.cumsum(0) - 1)[text]
        rows = self.table.index_select(0, words)
        hidden, state = self.hidden(nn.functional.embedding(places[:-1], rows), state)
        scores = nn.functional.linear(hidden, rows, self.bias[words] - self.ln_chances[words])
        return nn.functional.cross_entropy(scores, places[1:].flatten()), state


def optimizers(model: Lstm, args: argparse.Namespace) -> list[torch.optim.Optimizer]:
    matrices = [model.lstm.weight_ih_l0, model.lstm.weight_hh_l0]
    biases = [model.bias, model.lstm.bias_ih_l0, model.lstm.bias_hh_l0]
    groups = [{"params": [model.table]}, {"params": biases, "weight_decay": 0.0}]
    of_matrices = {"lr": args.matrix_rate, "weight_decay": args.weight_decay}
    return [
        torch.optim.AdamW(groups, args.rate, weight_decay=args.weight_decay, fused=True),
        torch.optim.Muon(matrices, **of_matrices, momentum=0.9, ns_steps=3, adjust_lr_fn="match_rms_adamw")
        if args.optimizer == "muon"
        else torch.optim.AdamW(matrices, **of_matrices, fused=True),
    ]


def train(model: Lstm, tokens: Tensor, counts: Tensor, args: argparse.Namespace) -> int:
    """Trains for `args.seconds`, and returns the tokens seen."""
    step_tokens = args.streams * args.steps
    smoothed = (counts + 0.5) ** 0.75
    inclusion = (args.candidates * smoothed / smoothed.sum()).clamp(max=1)
    absence = (1 - inclusion) * (-step_tokens * counts / len(tokens)).exp()
    model.ln_chances = (1 - absence).log()

    stepping = optimizers(model, args)
    peaks = [(group, group["lr"]) for optimizer in stepping for group in optimizer.param_groups]
    texts = batches(tokens, args.streams, args.steps)
    state: State = None
    seen = 0
    began = time.perf_counter()
    while (spent := (time.perf_counter() - began) / args.seconds) < 1:
        for group, peak in peaks:
            group["lr"] = peak * min(1 - spent, spent / WARM_UP_SHARE)
        with torch.autocast("cpu", torch.bfloat16, enabled=args.dtype == "bfloat16"):
            if args.candidates:
                loss, state = model.sampled_loss(next(texts), state, inclusion)
            else:
                loss, state = model.exact_loss(next(texts), state)
        model.zero_grad()
        loss.backward()
        for optimizer in stepping:
            optimizer.step()
        seen += step_tokens
    return seen


@torch.no_grad()
def perplexity(model: Lstm, tokens: Tensor, end: int) -> float:
    """Exact, over the whole text as one stream that follows the end of a sentence."""
    model.eval()
    stream = torch.cat([torch.tensor([end]), tokens])[:, None]
    state: State = None
    total = 0.0
    for at in range(0, len(tokens), SCORED_STEPS):
        text = stream[at : at + SCORED_STEPS + 1]
        loss, state = model.exact_loss(text, state)
        total += float(loss) * (len(text) - 1)
    return math.exp(total / len(tokens))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("train", type=Path)
    add("scored", type=Path, nargs="+", help="texts whose perplexities to print")
    add("--seconds", type=float, required=True)
    add("--units", type=int, default=192)
    add("--streams", type=int, default=96)
    add("--steps", type=int, default=16, help="the tokens that the gradient spans")
    add(
        "--candidates",
        type=int,
        default=512,
        help="sampled beside a step's own words; 0 for the exact softmax",
    )
    add("--dropout", type=float, default=0.1)
    add("--rate", type=float, default=0.02)
    add("--matrix-rate", type=float, default=0.012)
    add("--weight-decay", type=float, default=0.1)
    add("--optimizer", choices=["muon", "adamw"], default="adamw", help="of the LSTM's matrices")
    add("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.manual_seed(1)
    torch.set_flush_denormal(True)
    ids: dict[str, int] = {}
    tokens = read(args.train, ids)
    scored = [read(path, ids) for path in args.scored]
    counts = tokens.bincount(minlength=len(ids))
    model = Lstm(counts, args.units, args.dropout)
    seen = train(model, tokens, counts, args)
    perplexities = [perplexity(model, text, ids["</s>"]) for text in scored]
    print(json.dumps({"perplexities": perplexities, "tokens": seen, "epochs": seen / len(tokens)}))


if __name__ == "__main__":
    main()

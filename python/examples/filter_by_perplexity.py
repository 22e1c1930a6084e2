#!/usr/bin/env python3
"""Keep the JSON-lines documents whose perplexity is at most a limit, with datatrove.

It needs `pip install datatrove orjson regex`. This program runs on one machine. For a cluster, give the
same `pipeline(...)` to datatrove's SlurmPipelineExecutor or RayPipelineExecutor, with the model's file
at a path that every node can read.
"""

import argparse
import math
import os
from typing import Any

import frbm
from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.filters.base_filter import BaseFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


class PerplexityFilter(BaseFilter):
    """Drops documents above `limit`, and records each one's perplexity in its metadata."""

    name = "frbm perplexity"

    def __init__(self, model_path: str, limit: float) -> None:
        super().__init__()
        self.model_path = os.path.abspath(model_path)
        self.limit = limit
        self._model: frbm.Model | None = None

    # Not `functools.cached_property`: before Python 3.12 it has a lock, which datatrove's pickler breaks.
    @property
    def model(self) -> frbm.Model:
        """Each task loads its own, on one thread: the executor supplies the parallelism."""
        if self._model is None:
            self._model = frbm.Model(self.model_path, normalizer="fitted", threads=1)
        return self._model

    def __getstate__(self) -> dict[str, Any]:
        """Executors pickle their steps, and the weights need not travel."""
        return vars(self) | {"_model": None}

    def filter(self, doc: Document) -> bool | tuple[bool, str]:
        # The model's own tokens are counted, which are not always those between spaces.
        lines = [line for line in doc.text.splitlines() if line.strip()]
        scores = [log10 for line in lines for log10, _, _ in self.model.full_scores(line)]
        if not scores:
            return False, "empty"
        log10_perplexity = -sum(scores) / len(scores)
        # A very long unknown word can take it beyond the largest float.
        doc.metadata["perplexity"] = 10 ** min(log10_perplexity, 300)
        return log10_perplexity <= math.log10(self.limit) or (False, "perplexity")


def pipeline(model_path: str, limit: float, source: str, destination: str) -> list[Any]:
    return [JsonlReader(source), PerplexityFilter(model_path, limit), JsonlWriter(destination)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("source", help='a folder of JSON-lines files, whose documents have a "text"')
    parser.add_argument("destination", help="the folder for the documents that are kept")
    parser.add_argument("--limit", type=float, required=True, help="the highest perplexity that is kept")
    parser.add_argument("--tasks", type=int, default=1, help="the shares that the files are dealt into")
    parser.add_argument("--workers", type=int, default=-1, help="the tasks that run at once (default: all)")
    parser.add_argument("--logs", help="where datatrove records finished tasks, so that a rerun skips them")
    args = parser.parse_args()
    if not args.limit >= 1:
        parser.error("--limit must be at least 1")
    try:
        # Otherwise each task would fail on its own, with a page of logs.
        frbm.Model(args.model, normalizer="fitted", threads=1)
    except (OSError, ValueError) as error:
        parser.error(f"{args.model}: {error}")
    steps = pipeline(args.model, args.limit, args.source, args.destination)
    # Windows lacks datatrove's usual way to start workers, "forkserver".
    executor = LocalPipelineExecutor(
        steps, tasks=args.tasks, workers=args.workers, logging_dir=args.logs, start_method="spawn"
    )
    executor.run()


if __name__ == "__main__":
    main()

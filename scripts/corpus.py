"""Reads text as frbm does: a sentence a line, plain or gzipped, with blank lines skipped."""

import gzip
from collections.abc import Iterator
from pathlib import Path


def sentences(path: Path) -> Iterator[list[str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as text:
        yield from filter(None, map(str.split, text))

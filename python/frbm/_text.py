"""Paths and iterables of sentences, as text for Rust to read."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]
Sentence: TypeAlias = str | bytes | Iterable[str]
Text: TypeAlias = StrPath | Iterable[os.PathLike[str]] | Iterable[Sentence]

_BLOCK_BYTES = 1 << 19
# What a line counts for beyond its text, so that empty lines fill a block too.
_LINE_OVERHEAD = 8
# The items of an iterable that tell whether it holds paths or sentences.
_INSPECTED = 100
# One word with a slash in it, or anything that ends in an extension.
_FILE_NAME = re.compile(r"\S*[/\\]\S*|.*\S\.[A-Za-z]\w*")


class Source(NamedTuple):
    """One text. `read` gives its next block, and an empty one at the end."""

    name: str
    path: str | None
    encoding: str
    read: Callable[[], bytes]
    field: str | None = None
    keep_blank_lines: bool = False
    sentence_per_line: bool = False


class _Words(str):
    """A sentence that was given as words, and so is no file's name."""


def line(sentence: Sentence, strip: bool = True) -> str:
    """A sentence as one string. With `strip`, a final line break is its end and not a part of it."""
    if isinstance(sentence, bytes):
        sentence = sentence.decode()
    if isinstance(sentence, str):
        return sentence.removesuffix("\n").removesuffix("\r") if strip else sentence
    if isinstance(sentence, Mapping) or not isinstance(sentence, Iterable):
        raise TypeError(f"a sentence is a str or a list of words, not a {type(sentence).__name__}")
    return " ".join(sentence)


def _batches(sentences: Iterable[Sentence]) -> Iterator[list[str]]:
    """The sentences as strings, in lists of a bounded size."""
    batch: list[str] = []
    size = 0
    for sentence in sentences:
        text = line(sentence)
        batch.append(text)
        size += len(text) + _LINE_OVERHEAD
        if size >= _BLOCK_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def file_source(path: StrPath, encoding: str) -> Source:
    name = os.fsdecode(path)
    os.stat(name)  # A missing file fails now, though each is opened only in its turn.
    if os.path.isdir(name):
        advice = "Is a folder; name a file in it, or for several texts, give a list of pathlib.Path"
        raise IsADirectoryError(errno.EISDIR, advice, name)

    def blocks() -> Iterator[bytes]:
        with open(name, "rb", buffering=0) as file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    return _source(name, name, encoding, blocks())


def sources(text: Text, encoding: str, field: str | None = None) -> list[Source]:
    """A source for each path, or one for all the sentences. With `field`, their lines are JSON."""
    return [each._replace(field=field) for each in _plain_sources(text, encoding)]


def _plain_sources(text: Text, encoding: str) -> list[Source]:
    if isinstance(text, str | os.PathLike):
        return [file_source(text, encoding)]
    if isinstance(text, bytes) or not isinstance(text, Iterable):
        raise TypeError(f"expected a path or an iterable of sentences, not a {type(text).__name__}")
    rest: Iterator[Any] = iter(text)
    # Words are joined as they come, as a generator may reuse its list.
    head = [
        item if isinstance(item, str | bytes | os.PathLike) else _Words(line(item))
        for item in islice(rest, _INSPECTED)
    ]
    items: Iterator[Any] = chain(head, rest)
    if any(isinstance(item, os.PathLike) for item in head):
        paths = list(items)
        if not all(isinstance(path, os.PathLike) for path in paths):
            raise TypeError("paths and sentences cannot be mixed; give every file as a pathlib.Path")
        return [file_source(path, encoding) for path in paths]
    names = [item for item in head if isinstance(item, str | bytes) and _names_file(item)]
    if names and 2 * len(names) >= len(head):
        raise TypeError(
            f"the strings of a list are sentences, but {names[0]!r} looks like a file's name; "
            "give files as pathlib.Path, or such sentences as lists of words"
        )
    blocks = ("\n".join([*batch, ""]).encode() for batch in _batches(items))
    return [_source("<sentences>", None, "utf-8", blocks)]


def source(text: Text, encoding: str, field: str | None = None) -> Source:
    """`sources` where only one is allowed."""
    first, *others = sources(text, encoding, field)
    if others:
        raise ValueError(f"only training text may be several files, and here are {1 + len(others)}")
    return first


def _source(name: str, path: str | None, encoding: str, blocks: Iterator[bytes]) -> Source:
    return Source(name, path, encoding, lambda: next(blocks, b""))


def _names_file(text: str | bytes) -> bool:
    if isinstance(text, _Words) or len(text) > 1024:
        return False
    return bool(_FILE_NAME.fullmatch(os.fsdecode(text))) or os.path.isfile(text)

"""A trained model, with the habits of KenLM's."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from ._kenlm import Config
from ._native import Scorer, Stepper
from ._text import Sentence, Source, StrPath, Text, file_source, line, source

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ._native import _Setup

    Format = Literal["moses", "kaldi"] | None


class _Mix(NamedTuple):
    path: str
    encoding: str
    weight: float


class Model(Stepper):
    """A model file, loaded. With `mix`, an ARPA file, probabilities are averaged with that n-gram
    model's, whose share is `mix_weight`, or a half. `encoding` is the ARPA file's.

    A word outside the vocabulary gets the probability of `<unk>` times that of its spelling. With
    `unknown="class"` it gets the whole of `<unk>`'s, as in KenLM.

    `normalizer="fitted"` scores hundreds of times as fast as `"exact"`, and a little off. `cache` mixes
    in a cache of so many recent tokens, or with `True`, of the size that training fitted it for."""

    path: bytes | None = None
    """The absolute path of the file that it came from, in bytes as KenLM has it."""

    report: dict[str, Any] | None = None
    """How training went, if this model came from `train`."""

    _mix: _Mix | None = None
    _unknown: Literal["spelling", "class"] = "spelling"
    _normalizer: Literal["exact", "fitted"] = "exact"
    _cache: int | None = None

    def __init__(
        self,
        path: StrPath,
        config: Config | None = None,
        *,
        threads: int | None = None,
        isa: str = "auto",
        unknown: Literal["spelling", "class"] = "spelling",
        normalizer: Literal["exact", "fitted"] = "exact",
        cache: int | None = None,
        mix: StrPath | None = None,
        mix_weight: float | None = None,
        encoding: str = "utf-8",
    ) -> None:
        if config is not None and not isinstance(config, Config):
            raise TypeError(f"config must be a frbm.Config, not a {type(config).__name__}")
        if mix is not None:
            self._mix = _Mix(os.path.abspath(mix), encoding, 0.5 if mix_weight is None else mix_weight)
        elif mix_weight is not None:
            raise ValueError("mix_weight needs mix")
        self._threads = threads
        self._isa = isa
        self._unknown = unknown
        self._normalizer = normalizer
        self._cache = cache
        self._load(os.fsdecode(path))
        self.path = os.fsencode(os.path.abspath(path))

    def _load(self, file: str | bytes) -> None:
        self._scorer = Scorer.load(file, self._threads, self._isa, self._setup())

    def _setup(self) -> _Setup:
        mix = self._mix
        arpa = (file_source(mix.path, mix.encoding), mix.weight) if mix else None
        return {"unknown": self._unknown, "normalizer": self._normalizer, "cache": self._cache, "mix": arpa}

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle's oldest protocols would try to store the native base class by itself.
        return _unloaded, (type(self),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        cached = ("embeddings", "vocabulary", "_fold")
        state = {name: value for name, value in vars(self).items() if name not in cached}
        return state | {"_scorer": self._scorer.to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "_scorer"})
        self._load(state["_scorer"])

    def __repr__(self) -> str:
        shape = "{kind}, V={vocabulary}, D={features}, H={hidden}, n={context}".format_map(self.info())
        return f"<frbm.Model: {shape}>"

    def __contains__(self, word: str | bytes) -> bool:
        """Whether `word` scores as itself, and not as the unknown word."""
        return self._scorer.knows(word.decode() if isinstance(word, bytes) else word)

    @cached_property
    def order(self) -> int:
        """The context words, plus one for the predicted word."""
        return int(self.info()["context"]) + 1

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The tokens that the model predicts, in the order of their ids."""
        return tuple(self._scorer.vocabulary())

    @cached_property
    def embeddings(self) -> NDArray[np.float32]:
        """A read-only V×D array, with a row for each word of `vocabulary`."""
        table = self._scorer.embeddings()
        table.flags.writeable = False
        return table

    @property
    def unknown(self) -> Literal["spelling", "class"]:
        """What a word outside the vocabulary costs."""
        return self._unknown

    @property
    def normalizer(self) -> Literal["exact", "fitted"]:
        """The normaliser that it scores with."""
        return self._normalizer

    @property
    def mix_weight(self) -> float | None:
        """The n-gram model's share, if there is one."""
        return self._mix.weight if self._mix else None

    def info(self) -> dict[str, Any]:
        """The model's kind and sizes, and the settings that it was trained with."""
        return self._scorer.info()

    def match_case(self, word: str) -> str:
        """`word` in the letter case that nearly all of the model's words have, unless it is known as it is.
        Speech recognisers often write capitals, which a lower-case model would find unknown."""
        return word if word in self else self._fold(word)

    @cached_property
    def _fold(self) -> Callable[[str], str]:
        """What puts a word in the case of nine in ten of the model's words, or leaves it if none is."""
        lower = sum(map(str.islower, self.vocabulary))
        upper = sum(map(str.isupper, self.vocabulary))
        mixed = sum(map(str.istitle, self.vocabulary))
        if max(lower, upper) < 0.9 * (lower + upper + mixed):
            return str
        return str.lower if lower > upper else str.upper

    def score(self, sentence: Sentence, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability. Without `bos`, the words before the sentence are taken to be average
        ones. Without `eos`, `</s>` is scored only where it is written."""
        return self._scorer.score(line(sentence, strip=eos), bool(bos), bool(eos))

    def full_scores(
        self, sentence: Sentence, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each token: its log10 probability, its n-gram's length, and whether it is unknown.
        Nothing backs off, so the length grows to `order` and stays there."""
        scores = self._scorer.token_scores(line(sentence, strip=eos), bool(bos), bool(eos))
        first_length = 2 if bos else 1
        numbered = enumerate(scores, first_length)
        return ((log10, min(length, self.order), oov) for length, (log10, oov) in numbered)

    def perplexity(self, sentence: Sentence) -> float:
        """The perplexity of one sentence, with its `</s>`."""
        return self._scorer.perplexity(line(sentence))

    def score_batch(
        self, sentences: Iterable[Sentence], bos: bool = True, eos: bool = True
    ) -> NDArray[np.float64]:
        """`score` for each sentence, but faster. The iterable is read a batch at a time."""
        if isinstance(sentences, str | bytes | os.PathLike):
            raise TypeError("score_batch takes an iterable of sentences, such as a list or an open file")
        return self._scorer.score_batch(sentences, bool(bos), bool(eos))

    def evaluate(
        self,
        text: Text,
        *,
        encoding: str = "utf-8",
        field: str | None = None,
        keep_blank_lines: bool = False,
        sentence_per_line: bool = False,
    ) -> dict[str, Any]:
        """The perplexity, with the counts behind it, of a file or an iterable of sentences. The
        keywords are the flags of `frbm eval`."""
        return self._scorer.evaluate(_laid_out(text, encoding, field, keep_blank_lines, sentence_per_line))

    def features(
        self,
        text: Text,
        *,
        encoding: str = "utf-8",
        field: str | None = None,
        keep_blank_lines: bool = False,
        sentence_per_line: bool = False,
    ) -> NDArray[np.float32]:
        """A row of the H hidden probabilities for each token that `evaluate` would score, `</s>` too."""
        return self._scorer.features(_laid_out(text, encoding, field, keep_blank_lines, sentence_per_line))

    def free_energies(
        self,
        text: Text,
        *,
        encoding: str = "utf-8",
        field: str | None = None,
        keep_blank_lines: bool = False,
        sentence_per_line: bool = False,
    ) -> NDArray[np.float64]:
        """The free energy of each of the tokens of `features`, in its context."""
        lines = _laid_out(text, encoding, field, keep_blank_lines, sentence_per_line)
        return self._scorer.free_energies(lines)

    def predict(self, context: Sentence = "", k: int = 10) -> list[tuple[str, float]]:
        """The `k` likeliest words after the start of a sentence, with their probabilities."""
        return self._scorer.predict(line(context, strip=False), _count(k))

    def unnormalized_log10(self, context: Sentence, candidates: Iterable[str]) -> list[float]:
        """Each candidate's log10 probability after `context`, plus one unknown constant. The cost
        does not grow with the vocabulary."""
        if isinstance(candidates, str):
            raise TypeError("candidates must be a list of words, not a str")
        return self._scorer.unnormalized_log10(line(context, strip=False), list(candidates))

    def generate(
        self,
        prompt: Sentence = "",
        *,
        length: int | None = None,
        greedy: bool = False,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> str:
        """The prompt and `length` more tokens, or the rest of its sentence. The same seed gives the
        same text, and the default seed is fixed."""
        generation: dict[str, object] = {
            "prompt": line(prompt, strip=False),
            "length": length,
            "greedy": greedy,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "seed": seed,
        }
        return self._scorer.generate(generation)

    def neighbors(self, word: str, k: int = 10) -> list[tuple[str, float]]:
        """The `k` words whose embeddings are nearest to that of `word`, with their cosines."""
        return self._scorer.neighbors(word, _count(k))

    @overload
    def rescore(
        self, nbest: Text, *, format: Format = None, encoding: str = "utf-8", field: str | None = None
    ) -> list[str]: ...

    @overload
    def rescore(
        self,
        nbest: Text,
        output: StrPath,
        *,
        format: Format = None,
        overwrite: bool = False,
        encoding: str = "utf-8",
        field: str | None = None,
    ) -> None: ...

    def rescore(
        self,
        nbest: Text,
        output: StrPath | None = None,
        *,
        format: Format = None,
        overwrite: bool = False,
        encoding: str = "utf-8",
        field: str | None = None,
    ) -> list[str] | None:
        """Rescores a Moses or Kaldi n-best list, a file or an iterable of lines, in natural logs.
        Returns the new lines, or streams them to `output`."""
        lines = self._scorer.rescore(source(nbest, encoding, field), format, output, overwrite)
        return lines.decode().split("\n")[:-1] if output is None else None

    def fit_mix_weight(self, held_out: Text, *, encoding: str = "utf-8", field: str | None = None) -> float:
        """Sets the n-gram model's share to the one that best predicts `held_out`, and returns it."""
        if self._mix is None:
            raise ValueError("there is no n-gram model to fit a weight for; load the model with mix")
        lines = source(held_out, encoding, field)
        self._scorer, weight = self._scorer.with_fitted_mix_weight(self._setup(), lines)
        self._mix = self._mix._replace(weight=weight)
        return weight

    def fit_normalizer(
        self, text: Text, *, encoding: str = "utf-8", field: str | None = None
    ) -> dict[str, Any]:
        """Fits the normaliser of `normalizer="fitted"`, which training does itself, and returns its
        measured error. `text` is the training text, or much like it. `save` keeps the fit."""
        self._scorer = self._scorer.with_fitted_normalizer(self._setup(), source(text, encoding, field))
        return dict(self.info()["normalizer"])

    def save(self, path: StrPath) -> None:
        """Writes the model file, atomically replacing any at `path`. A mixture is not part of it."""
        self._scorer.save(path)

    def export(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Writes the embeddings in word2vec's text format."""
        self._scorer.export(path, overwrite)


def _unloaded(kind: type[Model]) -> Model:
    return kind.__new__(kind)


def _laid_out(
    text: Text, encoding: str, field: str | None, keep_blank_lines: bool, sentence_per_line: bool
) -> Source:
    lines = source(text, encoding, field)
    return lines._replace(keep_blank_lines=keep_blank_lines, sentence_per_line=sentence_per_line)


def _count(k: int) -> int:
    if k < 0:
        raise ValueError(f"k must not be negative, and is {k}")
    return k

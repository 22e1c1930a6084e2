"""Models for the beam searches of speech decoders. It needs the `pyctcdecode` package."""

from bisect import bisect_left
from typing import Any

from pyctcdecode.constants import (
    AVG_TOKEN_LEN,
    DEFAULT_ALPHA,
    DEFAULT_BETA,
    DEFAULT_UNK_LOGP_OFFSET,
    LOG_BASE_CHANGE_FACTOR,
)
from pyctcdecode.language_model import AbstractLanguageModel

from ._model import Model
from ._native import State

__all__ = ["Pyctcdecode"]

_PARAMETERS = ("alpha", "beta", "unk_score_offset", "score_boundary")


class Pyctcdecode(AbstractLanguageModel):
    """A word model as the `language_model` of `pyctcdecode.BeamSearchDecoderCTC`.

    A word adds `alpha` times its natural log probability, and `beta`. With `score_boundary`, an
    utterance is a whole sentence. Words are put in the model's letter case, if it has just one.

    `unk_score_offset` is added to an unknown word's log10 probability, and to the score of an
    unfinished word that begins no known one. By default it is pyctcdecode's, except that a finished
    word which has paid for its spelling pays nothing more."""

    def __init__(
        self,
        model: Model,
        *,
        alpha: float = DEFAULT_ALPHA,
        beta: float = DEFAULT_BETA,
        unk_score_offset: float | None = None,
        score_boundary: bool = True,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a frbm.Model, not a {type(model).__name__}")
        if model.info()["kind"] == "char-rbm":
            raise ValueError("pyctcdecode scores whole words, so it needs a word model")
        self.model = model
        self.alpha = alpha
        self.beta = beta
        self.unk_score_offset = unk_score_offset
        self.score_boundary = score_boundary
        self._sorted_words = sorted(model.vocabulary)
        # The first state fills the fitted normaliser's tables, which forked workers then share.
        self.get_start_state()

    @property
    def order(self) -> int:
        """The words by which the decoder tells histories apart, plus one."""
        return self.model.order

    def reset_params(self, **params: Any) -> None:  # noqa: ANN401
        """Changes those of the constructor's keywords that are given."""
        for name in _PARAMETERS:
            if params.get(name) is not None:
                setattr(self, name, params[name])

    def get_start_state(self) -> State:  # type: ignore[override]
        """The state before an utterance."""
        return self.model.start(bos=self.score_boundary)

    def score(self, prev_state: State, word: str, is_last_word: bool = False) -> tuple[float, State]:
        """What `word` adds to a beam's score, and the state after it, which is before any `</s>`."""
        word = self.model.match_case(word)
        log10, state = self.model.advance(prev_state, word)
        # After a final space the decoder ends the utterance with an empty word.
        bonus = self.beta if word else 0.0
        if word and word not in self.model:
            log10 += self._unknown_word_offset()
        if is_last_word and self.score_boundary:
            log10 += self.model.advance(state, "</s>")[0]
        return self.alpha * log10 * LOG_BASE_CHANGE_FACTOR + bonus, state

    def score_partial_token(self, partial_token: str) -> float:
        """What an unfinished word adds, until it is finished. It only steers the pruning."""
        if self._begins_known_word(partial_token):
            return 0.0
        offset = DEFAULT_UNK_LOGP_OFFSET if self.unk_score_offset is None else self.unk_score_offset
        return offset * max(1.0, len(partial_token) / AVG_TOKEN_LEN)

    def _unknown_word_offset(self) -> float:
        if self.unk_score_offset is not None:
            return self.unk_score_offset
        return 0.0 if self.model.unknown == "spelling" else DEFAULT_UNK_LOGP_OFFSET

    def _begins_known_word(self, beginning: str) -> bool:
        beginning = self.model._fold(beginning)
        at = bisect_left(self._sorted_words, beginning)
        return at < len(self._sorted_words) and self._sorted_words[at].startswith(beginning)

"""Training."""

import os
from collections.abc import Callable
from typing import Any

from . import _native
from ._keywords import to_json
from ._model import Model
from ._text import StrPath, Text, source, sources


def train(
    text: Text,
    *,
    valid: Text | None = None,
    init: Model | StrPath | None = None,
    output: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
    encoding: str = "utf-8",
    field: str | None = None,
    threads: int | None = None,
    isa: str = "auto",
    progress: Callable[[dict[str, Any]], object] | None = None,
    **options: object,
) -> Model:
    """Trains a model, and returns the one that validated best.

    `text` is a path, an iterable of `pathlib.Path`, or an iterable of sentences, each a string or a
    list of words. The strings of a list are always sentences. `options` are the flags of `frbm train`,
    such as `hidden=256` or `preset="fast"`. `progress` is called with each event, as a dict. `init`
    is a model to fine-tune, or its file; it is not changed. `field` names the text in JSON lines.

    With `output`, the model is kept there, and Ctrl-C or an exception in `progress` leaves a checkpoint
    that `resume=True` carries on from. If training diverges after a good round, the `RuntimeError` has
    the best model as its `model`.
    """
    if resume and (overwrite or output is None):
        raise ValueError("resume needs output, and contradicts overwrite")
    if progress is not None and not callable(progress):
        raise TypeError("progress must be callable")
    start = init._scorer if isinstance(init, Model) else None
    settings = to_json(options if start else options | {"init": init})
    texts = sources(text, encoding, field)
    held_out = None if valid is None else source(valid, encoding, field)
    scorer, outcome = _native.train(
        texts, held_out, settings, start, output, overwrite, resume, encoding, threads, isa, progress
    )
    model = Model.__new__(Model)
    model._scorer, model._threads, model._isa = scorer, threads, isa
    if isinstance(outcome, RuntimeError):
        vars(outcome)["model"] = model
        raise outcome
    model.report = outcome
    if output is not None:
        model.path = os.fsencode(os.path.abspath(output))
    return model

"""Training."""

import os
from collections.abc import Callable
from typing import Any

from . import _native
from ._model import Model
from ._text import StrPath, Text, source, sources


def train(
    text: Text,
    *,
    valid: Text | None = None,
    init: Model | StrPath | None = None,
    output: StrPath | None = None,
    log: StrPath | None = None,
    plot: StrPath | None = None,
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

    `log` is a file for the learning curve as JSON lines, and `plot` one for it as SVG.

    With `output`, the model is kept there, and Ctrl-C or an exception in `progress` leaves a checkpoint
    that `resume=True` carries on from. If training diverges after a good round, the `RuntimeError` has
    the best model as its `model`.
    """
    if resume and output is None:
        raise ValueError("`resume=True` needs the `output` of the run to carry on")
    if resume and overwrite:
        raise ValueError("`resume=True` contradicts `overwrite=True`")
    if progress is not None and not callable(progress):
        raise TypeError("progress must be callable")
    scorer, outcome = _native.train(
        texts=sources(text, encoding, field),
        valid=None if valid is None else source(valid, encoding, field),
        # A model's file is one of the library's options, but a model in memory is not.
        options=options if isinstance(init, Model) else options | {"init": init},
        init=init._scorer if isinstance(init, Model) else None,
        output=output,
        log=log,
        plot=plot,
        overwrite=overwrite,
        resume=resume,
        encoding=encoding,
        threads=threads,
        isa=isa,
        progress=progress,
    )
    model = Model.__new__(Model)
    model._scorer = scorer
    model._threads = threads
    model._isa = isa
    if isinstance(outcome, RuntimeError):
        vars(outcome)["model"] = model
        raise outcome
    model.report = outcome
    if output is not None:
        model.path = os.fsencode(os.path.abspath(output))
    return model

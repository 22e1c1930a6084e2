"""Fast CPU training and scoring of factored RBM language models."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._kenlm import ARPALoadComplain, Config, LoadMethod
from ._model import Model
from ._native import VERSION as __version__
from ._native import FrbmWarning, FullScoreReturn, State
from ._train import train

LanguageModel = Model
"""The name in KenLM's example."""

# `decoders` is left out, since importing it needs pyctcdecode.
__all__ = [
    "ARPALoadComplain",
    "Config",
    "FrbmWarning",
    "FullScoreReturn",
    "LanguageModel",
    "LoadMethod",
    "Model",
    "State",
    "__version__",
    "kernels",
    "train",
]

if TYPE_CHECKING:
    from . import decoders as decoders
    from . import kernels
else:
    # Scoring a sentence should not wait for NumPy to be imported.
    def __getattr__(name: str) -> object:
        if name in ("decoders", "kernels"):
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

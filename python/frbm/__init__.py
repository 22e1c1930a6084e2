"""Fast CPU training and exact scoring of factored RBM language models."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._model import Model
from ._native import VERSION as __version__
from ._train import train

__all__ = ["Model", "__version__", "kernels", "train"]

if TYPE_CHECKING:
    from . import kernels
else:
    # Scoring a sentence should not wait for NumPy to be imported.
    def __getattr__(name: str) -> object:
        if name == "kernels":
            return import_module(".kernels", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

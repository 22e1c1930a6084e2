"""The three SIMD kernels, on NumPy arrays.

C-contiguous float32 input is read in place. Any other layout or real dtype is first copied to that.
Results are float32, and do not depend on `threads`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native

__all__ = ["hidden_product", "log_sum_exp", "project"]

_FLOAT32 = np.dtype(np.float32)


def project(
    embeddings: ArrayLike,
    weights: ArrayLike,
    ids: ArrayLike | None = None,
    *,
    threads: int | None = None,
    isa: str = "auto",
) -> NDArray[np.float32]:
    """`embeddings[ids] @ weights` without the gathered copy, or `embeddings @ weights`.

    `embeddings` is V×D, `weights` is D×H, and `ids` are integers from 0 to V − 1 in any shape.
    """
    table = _floats("embeddings", embeddings, 2)
    weights = _floats("weights", weights, 2)
    if table.shape[1] != len(weights):
        raise ValueError(f"embeddings {table.shape} and weights {weights.shape} do not multiply")
    shape = table.shape[:1]
    flat = None
    if ids is not None:
        ids = _array("ids", ids)
        if ids.dtype.kind not in "iu" and ids.size:
            raise TypeError(f"ids must be integers, not {ids.dtype}")
        shape = ids.shape
        flat = ids.astype(np.int64, order="C").ravel()
    out = np.empty((len(table if flat is None else flat), weights.shape[1]), _FLOAT32)
    _native.project(table, weights, flat, out, threads, isa)
    return out.reshape(*shape, weights.shape[1])


def hidden_product(
    drives: ArrayLike,
    inputs: ArrayLike,
    terms: ArrayLike | None = None,
    *,
    threads: int | None = None,
    isa: str = "auto",
) -> NDArray[np.float32]:
    """`out[c, w] = terms[w] + Σ_j (softplus(drives[c, j] + inputs[w, j]) − softplus(drives[c, j]))`.

    `drives` is C×H, `inputs` is V×H, and `terms` has V values, zero by default. What is subtracted is
    the same along a row, so it cancels in a softmax; it keeps scores small enough for float32.
    """
    drives = _floats("drives", drives, 2)
    inputs = _floats("inputs", inputs, 2)
    terms = np.zeros(len(inputs), _FLOAT32) if terms is None else _floats("terms", terms, 1)
    if drives.shape[1] != inputs.shape[1]:
        raise ValueError(f"drives {drives.shape} and inputs {inputs.shape} differ in their hidden size")
    if len(terms) != len(inputs):
        raise ValueError(f"there are {len(terms)} terms for {len(inputs)} rows of inputs")
    out = np.empty((len(drives), len(inputs)), _FLOAT32)
    _native.hidden_product(drives, inputs, terms, out, threads, isa)
    return out


def log_sum_exp(scores: ArrayLike, *, threads: int | None = None, isa: str = "auto") -> NDArray[np.float32]:
    """`ln Σ exp(scores)` over the last axis, without overflow. A vector gives a NumPy scalar."""
    scores = _floats("scores", scores)
    if scores.ndim == 0:
        raise ValueError("scores must have at least one dimension")
    out = np.empty(scores.shape[:-1], _FLOAT32)
    _native.log_sum_exp(scores.reshape(out.size, scores.shape[-1]), out.ravel(), threads, isa)
    return out[()]


def _array(name: str, value: ArrayLike) -> NDArray[Any]:
    if hasattr(value, "recordmask"):
        raise TypeError(f"{name} is a masked array, whose mask would be ignored; pass its filled()")
    return np.asarray(value)


def _floats(name: str, value: ArrayLike, dimensions: int | None = None) -> NDArray[np.float32]:
    array = _array(name, value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if dimensions is not None and array.ndim != dimensions:
        raise ValueError(f"{name} must be {dimensions}-dimensional, but has shape {array.shape}")
    return array.astype(_FLOAT32, order="C", copy=not array.flags.aligned)

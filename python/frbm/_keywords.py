"""Keyword arguments as JSON, from which Rust fills its own option types."""

import json
import numbers
import os


def to_json(keywords: dict[str, object]) -> str:
    """Leaves out those that are None, so that they take their defaults."""
    return json.dumps({name: _plain(name, value) for name, value in keywords.items() if value is not None})


def _plain(name: str, value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    if not isinstance(value, str | numbers.Real):
        raise TypeError(f"{name} cannot be a {type(value).__name__}")
    if isinstance(value, float) and not abs(value) < float("inf"):
        raise ValueError(f"{name} must be finite, not {value}")
    return value

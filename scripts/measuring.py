"""Running the contestants of compare-peers, and printing their results."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any

# These would hold NumPy's BLAS to kernels or block sizes that it did not choose.
BLAS_OVERRIDES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}

Result = dict[str, Any]


def output(*command: object, variables: Mapping[str, str] | None = None) -> str:
    """What a command prints, with `variables` added to its environment."""
    words = [str(word) for word in command]
    print("+", *words, file=sys.stderr)
    environment = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
    environment.update(variables or {})
    return subprocess.run(words, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def measure(*command: object, variables: Mapping[str, str] | None = None) -> Result:
    """The JSON object that a command prints, with its whole time added as "process_seconds"."""
    began = time.perf_counter()
    printed = output(*command, variables=variables)
    return {"process_seconds": time.perf_counter() - began, **json.loads(printed)}


def table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    lines = ["| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]]
    print(f"### {title}", "", *lines, "", sep="\n", flush=True)

"""Threads, worker processes and Ctrl-C. The timeouts only turn a hang into a failure."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import frbm
import numpy as np
import pytest

inherited: list[frbm.Model] = []


def work(models: list[frbm.Model]) -> list[float]:
    models = [*models, *inherited, frbm.train(["a b c"] * 50, hidden=4, epochs=1)]
    large = np.ones((1000, 1000), np.float32)
    return [frbm.kernels.log_sum_exp(large)[0], *(model.score("the cat sat") for model in models)]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.forks), "spawn"])
def test_workers(method: str, model: frbm.Model, mixed: frbm.Model) -> None:
    inherited[:] = [model, mixed] if method == "fork" else []
    expected = work([model, mixed])
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(work, [[model, mixed]] * 2).get(timeout=60) == [expected] * 2


def use_fitted(path: Path) -> list[float]:
    """Every call that may stay on its caller's thread, on a model that has scored nothing."""
    scores = []
    for call in [
        lambda model: model.score("the zebra sat"),
        lambda model: model.score("a " * 1024),
        lambda model: model.score("the cat " * 2000),
        lambda model: model.perplexity("the cat"),
        lambda model: model.advance(model.start(), "the")[0],
        lambda model: model.advance_batch([model.start(False)] * 5000, ["cat"] * 5000)[-1][0],
    ]:
        scores.append(call(frbm.Model(path, normalizer="fitted")))
    return scores


@pytest.mark.forks
def test_short_calls_survive_a_fork(data: Path, tiny: dict, tmp_path: Path) -> None:
    frbm.train(data / "train.txt", model="temporal", continuous=True, output=tmp_path / "model", **tiny)
    expected = use_fitted(tmp_path / "model")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(use_fitted, [tmp_path / "model"]).get(timeout=60) == expected


def test_threads_share_a_model(model: frbm.Model, lines: list[str]) -> None:
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.score, lines * 10)) == model.score_batch(lines * 10).tolist()


# The signal comes from a Python thread, so it is sent only if the call releases the GIL.
INTERRUPTED = """
import itertools, signal, sys, threading, warnings, frbm
warnings.simplefilter("ignore", frbm.FrbmWarning)
signal.signal(signal.SIGINT, signal.default_int_handler)
model, endless = frbm.Model("model.safetensors", threads=1), itertools.repeat("the cat sat")
model.score_batch(["a"])
ctrl_c = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
started = lambda event: event["event"] == "started" and ctrl_c.start()
try:
    {call}
except KeyboardInterrupt:
    print(model.score("the cat") < 0)
"""


@pytest.mark.parametrize(
    "call",
    [
        "ctrl_c.start(); frbm.train(endless)",
        "frbm.train('train.txt', hidden=8, epochs=10**6, patience=0, progress=started)",
        "frbm.train('train.txt', hidden=8, epochs=10**6, patience=0, progress=started, output=sys.argv[1])",
        "ctrl_c.start(); model.evaluate(endless)",
        "ctrl_c.start(); model.score_batch(endless)",
        "ctrl_c.start(); model.rescore(endless, sys.argv[1], format='kaldi')",
        "ctrl_c.start(); model.generate(length=10**8)",
    ],
)
def test_ctrl_c(call: str, model: frbm.Model, data: Path, tmp_path: Path) -> None:
    command = [sys.executable, "-c", INTERRUPTED.format(call=call), tmp_path / "out"]
    result = subprocess.run(command, cwd=data, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, "True\n", "")
    assert (tmp_path / "out.checkpoint").exists() == ("output=" in call)
    assert "rescore" not in call or not (tmp_path / "out").exists()

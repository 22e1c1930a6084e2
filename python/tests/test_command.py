"""The `frbm` command that the package installs. The timeouts only turn a hang into a failure."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import frbm
import pytest
from pytest import approx

FRBM = shutil.which("frbm", path=sysconfig.get_path("scripts"))
posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals or a shell")


def run(*arguments: object, text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [FRBM, *map(str, arguments)], input=text, capture_output=True, text=True, timeout=60
    )


def start(*arguments: object) -> subprocess.Popen[str]:
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A test run in the background would pass on its deafness to Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([FRBM, *map(str, arguments)], text=True, **pipes)
    finally:
        signal.signal(signal.SIGINT, before)


def test_it_trains_the_model_that_the_package_does(
    data: Path, tmp_path: Path, model: frbm.Model, tiny: dict
) -> None:
    flags = [f"--{name}={value}" for name, value in tiny.items()]
    result = run("train", data / "train.txt", "-o", tmp_path / "modèle", "--json", *flags)
    assert json.loads(result.stdout)["tokens"] == model.report["tokens"]
    assert (tmp_path / "modèle").read_bytes() == (data / "model.safetensors").read_bytes()
    scored = run("score", tmp_path / "modèle", text="the cat sat\n")
    assert float(scored.stdout) == approx(model.score("the cat sat"), abs=1e-6)


def test_exit_statuses_and_flags_in_errors(data: Path, tmp_path: Path) -> None:
    assert run("--version").stdout == f"frbm {frbm.__version__}\n"
    as_module = subprocess.run([sys.executable, "-m", "frbm", "score"], capture_output=True, text=True)
    assert as_module.returncode == 2 and "Usage: frbm score" in as_module.stderr
    refused = run("train", data / "train.txt", "-o", tmp_path / "model", "--cd-steps=2")
    assert refused.returncode == 1
    assert refused.stderr == "error: --cd-steps does not apply to --estimator sampled\n"


def test_a_reader_may_leave_early(data: Path, tmp_path: Path, model: frbm.Model) -> None:
    (tmp_path / "long").write_text("the cat sat\n" * 100_000)
    with start("score", data / "model.safetensors", tmp_path / "long") as process:
        assert float(process.stdout.readline()) < 0
        process.stdout.close()
        assert process.wait(60) == 0
        assert process.stderr.read() == ""


@posix
def test_ctrl_c_ends_a_command_that_waits_for_input(data: Path, model: frbm.Model) -> None:
    with start("score", data / "model.safetensors") as process:
        print("the cat sat", file=process.stdin, flush=True)
        assert float(process.stdout.readline()) < 0
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
        assert process.stderr.read() == ""


@posix
def test_ctrl_c_leaves_a_checkpoint(data: Path, tmp_path: Path) -> None:
    endless = ["--hidden=8", "--epochs=1000000", "--patience=0"]
    with start("train", data / "train.txt", "-o", tmp_path / "model", *endless) as process:
        next(line for line in process.stderr if line.startswith("epoch"))
        process.send_signal(signal.SIGINT)
        _, notes = process.communicate(timeout=60)
    assert process.returncode == 130
    assert notes.count("--resume carries on") == 1 and "Traceback" not in notes
    assert (tmp_path / "model.checkpoint").exists()


@posix
def test_closed_streams_do_no_harm(data: Path, tmp_path: Path) -> None:
    script = '"$0" train "$1" -o "$2" --hidden=4 --epochs=1 <&- >&- 2>&-'
    subprocess.run(["sh", "-c", script, FRBM, data / "train.txt", tmp_path / "model"], check=True, timeout=60)
    # The lock is the first file to be written, and is removed only if nothing was printed into it.
    assert [path.name for path in tmp_path.iterdir()] == ["model"]

import gzip
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import frbm
import numpy as np
import pytest


def test_every_form_of_text_gives_one_model(
    data: Path, tmp_path: Path, model: frbm.Model, tiny: dict
) -> None:
    path = data / "train.txt"
    lines = path.read_text().splitlines()
    halves = [tmp_path / "a.txt", tmp_path / "b.gz"]
    halves[0].write_text("\n".join(lines[:100]))
    halves[1].write_bytes(gzip.compress("\n".join(lines[100:]).encode()))
    (tmp_path / "wide").write_bytes(path.read_text().encode("utf-16-le"))

    def reusing_its_list() -> Iterator[list[str]]:
        words: list[str] = []
        for line in lines:
            words[:] = line.split()
            yield words

    with path.open() as file:
        for text in [str(path), halves, iter(halves), lines, file, reusing_its_list(), np.array(lines)]:
            assert np.array_equal(frbm.train(text, threads=1, **tiny).embeddings, model.embeddings)
    wide = frbm.train(tmp_path / "wide", encoding="utf-16le", **tiny)
    assert np.array_equal(wide.embeddings, model.embeddings)


def test_file_names_are_not_taken_for_sentences(data: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(data)
    Path("plain name").touch()
    for names in [
        ["train.txt"],
        [b"train.txt"],
        ["plain name"],
        ["missing.txt", "other"],
        iter(["some/corpus"]),
    ]:
        with pytest.raises(TypeError, match="pathlib.Path"):
            frbm.train(names)
    with pytest.raises(TypeError, match="mixed"):
        frbm.train([Path("train.txt"), "valid.txt"])
    assert "train.txt" in frbm.train([["train.txt"]] * 9, hidden=4, epochs=1)


def test_exceptions_come_out_as_themselves(data: Path, tiny: dict) -> None:
    error = LookupError("mine")

    def fail(_: object = None) -> None:
        raise error

    def sentences() -> Iterator[str]:
        yield from ["a b c"] * 100_000
        fail()

    for text, progress in [(sentences(), None), (data / "train.txt", fail)]:
        with pytest.raises(LookupError) as caught:
            frbm.train(text, progress=progress, **tiny)
        assert caught.value is error


def test_the_callback_runs_on_the_calling_thread_and_may_score(data: Path, tiny: dict) -> None:
    other = frbm.train(data / "train.txt", threads=1, **tiny)
    events = []

    def progress(event: dict) -> None:
        assert threading.current_thread() is threading.main_thread()
        assert other.score("the cat") < 0
        events.append(event)

    model = frbm.train(data / "train.txt", valid=["the cat sat"], threads=1, progress=progress, **tiny)
    assert (events[0]["event"], events[0]["validation_tokens"]) == ("started", 4)
    steps = [event["step"] for event in events if event["event"] == "step"]
    assert (steps[0], steps[-1]) == (1, events[0]["steps"])
    rounds = [event for event in events if event.pop("event") == "round"]
    assert model.report["curve"] == rounds
    assert all(event["training_loss"] > 0 and event["learning_rate"] > 0 for event in events[1:])


def test_a_stopped_run_resumes(data: Path, tmp_path: Path, model: frbm.Model, tiny: dict) -> None:
    def stop(event: dict) -> None:
        if event["event"] == "step":
            raise KeyboardInterrupt

    text = data / "train.txt"
    output = tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        frbm.train(text, output=output, progress=stop, **tiny)
    with pytest.raises(FileExistsError, match="pass `resume=True`"):
        frbm.train(text, output=output, **tiny)
    frbm.train(text, output=output, resume=True, **tiny)
    assert output.read_bytes() == (data / "model.safetensors").read_bytes()
    with pytest.raises(FileExistsError):
        frbm.train(text, output=output, **tiny)
    frbm.train(text, output=output, overwrite=True, init=None, seed=np.int64(2), **tiny)
    with pytest.raises(ValueError, match="is an input"):
        frbm.train(text, output=text, overwrite=True, **tiny)


def test_a_finished_run_resumes_as_it_is(data: Path, model: frbm.Model) -> None:
    again = frbm.train(data / "train.txt", output=data / "model.safetensors", resume=True)
    assert again.report["tokens"] == 0 and np.array_equal(again.embeddings, model.embeddings)


def test_fine_tuning_starts_from_a_model_or_its_file(data: Path, model: frbm.Model) -> None:
    text = ["the zebra sat on the mat", "a zebra fell"] * 200
    valid = ["the zebra fell"]
    before = model.score(valid[0])
    tuned = [
        frbm.train(text, valid=valid, init=start, min_count=1)
        for start in [model, data / "model.safetensors"]
    ]
    assert np.array_equal(tuned[0].embeddings, tuned[1].embeddings)
    assert "zebra" in tuned[0] and "zebra" not in model
    assert tuned[0].report["curve"][0]["step"] == 0
    assert tuned[0].score(valid[0]) > before == model.score(valid[0])


def test_divergence_hands_over_the_best_model(data: Path, model: frbm.Model) -> None:
    with pytest.raises(RuntimeError, match="diverged") as caught:
        frbm.train(
            data / "test.txt", valid=data / "valid.txt", init=model, optimizer="sgd", learning_rate=1e6
        )
    assert caught.value.model.score("the cat sat") == model.score("the cat sat")


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"hiden": 3}, TypeError, "hiden"),
        ({"hidden": "3"}, TypeError, "hidden"),
        ({"hidden": [3]}, TypeError, "hidden: expected a whole number"),
        ({"hidden": True}, TypeError, "hidden"),
        ({"dropout": "0.1"}, TypeError, "dropout"),
        ({"vocab": 3}, TypeError, "vocab"),
        ({"hidden": -3}, ValueError, "hidden"),
        ({"hidden": 0}, ValueError, "hidden"),
        ({"dropout": float("nan")}, ValueError, "dropout"),
        ({"model": 3}, TypeError, "model"),
        ({"tokenize": "unknown field"}, TypeError, "tokenize"),
        ({"model": "gpt"}, ValueError, "char-rbm"),
        ({"cd_steps": 2}, ValueError, '`cd_steps` does not apply to `estimator="sampled"`'),
        ({"threads": 0}, ValueError, "threads"),
        ({"isa": "mmx"}, ValueError, "portable"),
        ({"encoding": "klingon"}, ValueError, "klingon"),
        ({"resume": True}, ValueError, "output"),
        ({"valid": []}, ValueError, "empty"),
        ({"valid": "missing"}, FileNotFoundError, "missing"),
        ({"valid": "."}, IsADirectoryError, "folder"),
        ({"vocab": Path("missing")}, FileNotFoundError, "missing"),
        ({"output": "missing/model"}, FileNotFoundError, "missing"),
        ({"hidden": 65536, "features": 8192, "context": 64}, MemoryError, "max_vocab"),
        ({"optimizer": "sgd", "learning_rate": 1e6}, RuntimeError, "diverged"),
    ],
)
def test_errors(data: Path, tiny: dict, keywords: dict, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        frbm.train(data / "train.txt", **tiny | keywords)


def test_part_of_an_epoch() -> None:
    model = frbm.train(["a b c"] * 50, hidden=4, batch=10, epochs=0.5)
    assert model.report["tokens"] == 100


def test_a_log_and_a_plot_follow_the_run(data: Path, tmp_path: Path, tiny: dict) -> None:
    def stop(event: dict) -> None:
        if event["event"] == "round":
            raise KeyboardInterrupt

    text = data / "train.txt"
    files = {"output": tmp_path / "model", "log": tmp_path / "log", "plot": tmp_path / "plot.svg"}
    with pytest.raises(KeyboardInterrupt):
        frbm.train(text, progress=stop, **files, **tiny)
    model = frbm.train(text, resume=True, **files)
    assert [json.loads(line) for line in files["log"].read_text().splitlines()] == model.report["curve"]
    assert ElementTree.parse(files["plot"]).getroot().tag.endswith("svg")

    with pytest.raises(FileExistsError, match="`overwrite=True`"):
        frbm.train(text, log=files["log"], **tiny)
    with pytest.raises(ValueError, match="is an input"):
        frbm.train(text, log=text, overwrite=True, **tiny)
    with pytest.raises(ValueError, match="two outputs"):
        frbm.train(text, log=tmp_path / "both", plot=tmp_path / "both", **tiny)


def test_a_file_named_like_a_flag_keeps_its_name(data: Path, tmp_path: Path, tiny: dict) -> None:
    (tmp_path / "a --max-vocab b").touch()
    with pytest.raises(FileExistsError, match="a --max-vocab b: already exists"):
        frbm.train(data / "train.txt", output=tmp_path / "a --max-vocab b", **tiny)

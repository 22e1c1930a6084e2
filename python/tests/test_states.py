"""Scoring a word at a time, under frbm's names and under KenLM's."""

import copy
import heapq
import os
import pickle
from pathlib import Path

import frbm
import numpy as np
import pytest
from pytest import approx


def after(model: frbm.Model, text: str) -> frbm.State:
    state = model.start()
    for word in text.split():
        _, state = model.advance(state, word)
    return state


@pytest.mark.parametrize("kind", ["frbm", "temporal", "lbl"])
def test_a_chain_of_advances_gives_exactly_the_score(
    kind: str, data: Path, tmp_path: Path, tiny: dict, lines: list[str]
) -> None:
    options = tiny | {"hidden": None if kind == "lbl" else 16}
    frbm.train(data / "train.txt", model=kind, output=tmp_path / "model", **options)
    for normalizer in ["exact", "fitted"]:
        for mix in [None, data / "unigrams.arpa"]:
            model = frbm.Model(tmp_path / "model", normalizer=normalizer, mix=mix)
            for line, bos in zip([*lines[:5], "the zebra sat"], [True, False] * 3, strict=True):
                total = 0.0
                state = model.start(bos=bos)
                for word in [*line.split(), "</s>"]:
                    log10, state = model.advance(state, word)
                    total += log10
                assert total == model.score(line, bos=bos) == model.score_batch([line], bos=bos)[0]


def test_words_ids_and_batches_agree(model: frbm.Model, fitted: frbm.Model) -> None:
    for each in [model, fitted]:
        states = [each.start(), after(each, "the"), after(each, "a dog")]
        words = ["the", "cat", "</s>"]
        ids = np.array([each.vocabulary.index(word) for word in words])
        expected = [each.advance(state, word) for state, word in zip(states, words, strict=True)]
        assert each.advance_batch(states, words) == each.advance_batch(iter(states), ids) == expected
        assert each.advance(states[1], ids[1]) == each.advance(states[1], b"cat") == expected[1]
        assert each.advance_batch([], []) == []


def test_a_beam_can_merge_and_sort_states(fitted: frbm.Model) -> None:
    states = [after(fitted, text) for text in ["the cat sat", "a cat sat", "a dog sat"]]
    assert states[0] == states[1] != states[2]
    assert len(set(states)) == 2
    assert states[0] != "the cat sat"
    assert copy.deepcopy(states) == states
    assert heapq.nsmallest(3, [(0.0, state) for state in states]) == sorted((0.0, s) for s in states[::-1])


def test_bad_steps_are_refused(model: frbm.Model, fitted: frbm.Model) -> None:
    state = fitted.start()
    for error, call in [
        (ValueError, lambda: model.advance(state, "the")),
        (IndexError, lambda: fitted.advance(state, -1)),
        (IndexError, lambda: fitted.advance(state, len(fitted.vocabulary))),
        (TypeError, lambda: fitted.advance(state, 1.0)),
        (TypeError, lambda: fitted.advance(None, "the")),
        (TypeError, lambda: fitted.advance_batch([state], "a")),
        (ValueError, lambda: fitted.advance_batch([state], ["the", "a"])),
        (TypeError, lambda: fitted.BaseScore(state, "the", state)),
        (TypeError, lambda: fitted.NullContextWrite(state)),
    ]:
        with pytest.raises(error):
            call()
    assert state == fitted.start()


def test_kenlms_states(model: frbm.Model) -> None:
    state, other = frbm.State(), frbm.State()
    assert model.BaseScore(state, "cat", other) == model.score("cat", bos=False, eos=False)
    for bos, begin in [(True, model.BeginSentenceWrite), (False, model.NullContextWrite)]:
        begin(state)
        kept = copy.copy(state)
        model.BaseScore(kept, "a", other)
        found = [model.BaseFullScore(state, word, state) for word in ["the", "zebra", "sat", "</s>"]]
        expected = list(model.full_scores("the zebra sat", bos=bos))
        assert [(each.log_prob, each.ngram_length, each.oov) for each in found] == expected
        assert kept == model.start(bos) != other
        assert hash(kept) == hash(model.start(bos))


def test_kenlms_way_of_loading(model: frbm.Model, data: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(data)
    config = frbm.Config()
    config.load_method = frbm.LoadMethod.LAZY
    loaded = frbm.LanguageModel("model.safetensors", config)
    assert loaded.path == model.path == os.fsencode(data / "model.safetensors")
    assert "<s>" in loaded and "</s>" in loaded
    assert loaded.score("the cat") == model.score("the cat")
    with pytest.raises(TypeError):
        frbm.Model("model.safetensors", "fitted")


def test_the_fitted_normaliser_scores_alike_in_every_call(
    model: frbm.Model, fitted: frbm.Model, lines: list[str]
) -> None:
    assert fitted.evaluate(lines)["log10"] == approx(fitted.score_batch(lines).sum())
    assert fitted.evaluate(lines)["perplexity"] == approx(model.evaluate(lines)["perplexity"], rel=0.03)
    assert fitted.score(lines[0]) != model.score(lines[0])
    long_line = " ".join(lines * 10)
    assert fitted.score_batch([*lines, long_line]).tolist() == list(map(fitted.score, [*lines, long_line]))
    for protocol in [0, pickle.HIGHEST_PROTOCOL]:
        assert pickle.loads(pickle.dumps(fitted, protocol)).score(lines[0]) == fitted.score(lines[0])
    with pytest.raises(ValueError, match="fitted"):
        frbm.Model(model.path, normalizer="quick")


def test_an_older_model_gets_a_fitted_normaliser(checkout: Path, tmp_path: Path) -> None:
    fixtures = checkout / "tests/fixtures/format-1"
    with pytest.raises(ValueError, match="no fitted normaliser"):
        frbm.Model(fixtures / "frbm.safetensors", normalizer="fitted")
    model = frbm.Model(fixtures / "frbm.safetensors")
    error = model.fit_normalizer(fixtures / "train.txt")
    model.save(tmp_path / "model")
    fitted = frbm.Model(tmp_path / "model", normalizer="fitted")
    assert fitted.info()["normalizer"] == error
    text = (fixtures / "valid.txt").read_text("utf-8").splitlines()
    exact, found = ([score for line in text for score, _, _ in m.full_scores(line)] for m in [model, fitted])
    assert 0 < np.log(10) * np.abs(np.subtract(found, exact)).mean() < 3 * error["normalizer_error"]

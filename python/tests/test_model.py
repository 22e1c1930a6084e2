import math
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import frbm
import numpy as np
import pytest
from pytest import approx


@pytest.mark.parametrize("kind", ["frbm", "temporal", "lbl"])
def test_scores_match_the_oracle(
    kind: str, checkout: Path, data: Path, tmp_path: Path, tiny: dict, lines: list[str]
) -> None:
    model = frbm.train(data / "train.txt", model=kind, **tiny | {"hidden": None if kind == "lbl" else 16})
    model.save(tmp_path / "model")
    model = frbm.Model(tmp_path / "model", unknown="class")
    oracle = runpy.run_path(str(checkout / "scripts/oracle.py"))["Model"](str(tmp_path / "model"))
    lines += ["", "the zebra sat"]
    expected = [list(oracle.log10_probabilities(line.split())) for line in lines]
    for line, tokens in zip(lines, expected, strict=True):
        assert [log10 for log10, _, _ in model.full_scores(line)] == approx(tokens, abs=1e-4)
    assert model.score_batch(lines) == approx([sum(tokens) for tokens in expected], abs=1e-4)


def test_a_continuous_model_matches_the_oracle(
    checkout: Path, data: Path, tmp_path: Path, tiny: dict, lines: list[str]
) -> None:
    model = frbm.train(data / "train.txt", continuous=True, output=tmp_path / "model", **tiny)
    oracle = runpy.run_path(str(checkout / "scripts/oracle.py"))["Model"](str(tmp_path / "model"))
    expected = [sum(oracle.log10_probabilities(line.split())) for line in lines]
    assert model.score(lines[0]) == approx(expected[0], abs=1e-4)
    assert model.evaluate(lines)["log10"] == approx(sum(expected), abs=1e-3)


def test_an_unknown_word_pays_for_its_spelling(model: frbm.Model, data: Path, lines: list[str]) -> None:
    path = data / "model.safetensors"
    literal = model.score("the <unk> sat")
    assert model.score("the <UNK> sat") == literal > model.score("the zebra sat") + 5
    assert pickle.loads(pickle.dumps(model)).score("the zebra sat") == model.score("the zebra sat")

    by_class = frbm.Model(path, unknown="class")
    assert by_class.score("the zebra sat") == literal
    assert pickle.loads(pickle.dumps(by_class)).score("the zebra sat") == literal

    mixed = frbm.Model(path, unknown="class", mix=data / "unigrams.arpa")
    mixed.fit_mix_weight(lines)
    assert mixed.score("the zebra sat") == mixed.score("the <unk> sat")
    with pytest.raises(ValueError, match="spelling"):
        frbm.Model(path, unknown="free")


def test_kenlm_habits(model: frbm.Model) -> None:
    scores, lengths, oovs = zip(*model.full_scores("the zebra sat"), strict=True)
    assert (model.order, lengths, oovs) == (3, (2, 3, 3, 3), (False, True, False, False))
    assert [length for _, length, _ in model.full_scores("the cat", bos=False, eos=False)] == [1, 2]
    assert model.score("the zebra sat") == model.score(b"the zebra sat\n") == approx(sum(scores))
    assert model.score(["the", "zebra", "sat"], eos=False) == approx(sum(scores[:-1]))
    assert model.perplexity("the zebra sat") == approx(10 ** (-sum(scores) / 4))
    assert "cat" in model and "zebra" not in model and "<unk>" not in model


def test_batches_and_evaluation_agree_with_single_scores(
    model: frbm.Model, data: Path, lines: list[str]
) -> None:
    single = [model.score(line) for line in lines]
    scores = model.score_batch(line for _ in range(1500) for line in lines)
    assert scores.dtype == np.float64 and scores.tolist() == single * 1500
    assert model.score_batch([]).shape == (0,)
    assert model.score_batch(lines, False, False)[0] == model.score(lines[0], False, False)
    assert model.evaluate(data / "test.txt") == model.evaluate(lines)
    assert model.evaluate(lines)["log10"] == approx(sum(single))


def test_prediction_and_generation(model: frbm.Model) -> None:
    words, probabilities = zip(*model.predict("the cat", k=1000), strict=True)
    assert sorted(words) == sorted(model.vocabulary) and sum(probabilities) == approx(1)
    assert np.ptp(model.unnormalized_log10("the cat", words) - np.log10(probabilities)) < 1e-4
    assert model.generate("the cat", length=1, greedy=True) == f"the cat {words[0]}"
    assert model.generate(length=30, seed=2) == model.generate(length=30, seed=2) != model.generate(length=30)


def test_embeddings(model: frbm.Model, tmp_path: Path) -> None:
    table = model.embeddings
    unit = table / np.linalg.norm(table, axis=1, keepdims=True)
    cosines = np.sort(unit @ unit[model.vocabulary.index("cat")])[::-1]
    assert [cosine for _, cosine in model.neighbors("cat", 3)] == approx(cosines[1:4], abs=1e-5)
    model.export(tmp_path / "vectors")
    assert np.array_equal(
        np.loadtxt(tmp_path / "vectors", np.float32, skiprows=1, usecols=range(1, 9)), table
    )
    with pytest.raises(FileExistsError):
        model.export(tmp_path / "vectors")


def test_rescoring(model: frbm.Model, tmp_path: Path) -> None:
    ln = model.score("the cat sat") * math.log(10)
    output = tmp_path / "costs"
    assert model.rescore(["0 ||| the cat sat ||| A= 1 ||| 2"]) == [
        f"0 ||| the cat sat ||| A= 1 FRBM0= {ln:.6f} ||| 2"
    ]
    model.rescore(["u-1 the cat sat"], output)
    with pytest.raises(ValueError, match=":1: expected"):
        model.rescore(["u-1 the cat"], output, format="moses", overwrite=True)
    with pytest.raises(ValueError, match="is an input"):
        model.rescore(output, output, overwrite=True)
    assert output.read_text() == f"u-1 {-ln:.6f}\n"


def test_mixing(model: frbm.Model, mixed: frbm.Model, data: Path, lines: list[str]) -> None:
    ngram = frbm.Model(data / "model.safetensors", mix=data / "unigrams.arpa", mix_weight=1)
    own, other, both = (10 ** each.score("cat", eos=False) for each in (model, ngram, mixed))
    assert both == approx(0.75 * own + 0.25 * other)
    before = mixed.evaluate(lines)["perplexity"]
    assert mixed.fit_mix_weight(lines) == mixed.mix_weight == mixed.evaluate(lines)["mix_weight"]
    assert mixed.evaluate(lines)["perplexity"] < before
    assert pickle.loads(pickle.dumps(mixed)).evaluate(lines) == mixed.evaluate(lines)


def test_a_character_model(data: Path) -> None:
    model = frbm.train(data / "valid.txt", model="char-rbm", hidden=8, epochs=1)
    assert model.score("the cat\n") == model.score("the cat") == model.score("the cat\n", eos=False)
    assert len(model.generate("the", length=5)) == 8
    with pytest.raises(ValueError, match="no word embeddings"):
        _ = model.embeddings


def test_errors(model: frbm.Model, data: Path) -> None:
    with pytest.raises(FileNotFoundError) as caught:
        frbm.Model("missing")
    assert caught.value.filename == "missing"
    for error, call in [
        (ValueError, lambda: frbm.Model(data / "train.txt")),
        (ValueError, lambda: frbm.Model(data / "model.safetensors", mix_weight=0.5)),
        (ValueError, lambda: model.fit_mix_weight(["a"])),
        (ValueError, lambda: model.evaluate([data / "test.txt"] * 2)),
        (ValueError, lambda: model.predict("the", k=-1)),
        (ValueError, lambda: model.generate(temperature=0)),
        (ValueError, lambda: model.neighbors("zebra")),
        (ValueError, lambda: model.score("\ud800")),
        (TypeError, lambda: model.score(None)),
        (TypeError, lambda: model.evaluate([{"text": "the cat"}])),
        (TypeError, lambda: model.score_batch("the cat")),
        (TypeError, lambda: model.unnormalized_log10("the", "cat")),
    ]:
        with pytest.raises(error):
            call()


def test_scoring_does_not_import_numpy(model: frbm.Model, data: Path) -> None:
    code = "import sys, frbm; frbm.Model('model.safetensors').score('a'); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code + "; frbm.kernels.project"], cwd=data, check=True)


def test_a_byte_order_mark_and_numbers_for_flags_change_no_score(model: frbm.Model) -> None:
    assert model.score_batch(["\ufeffthe cat"], 1, 0)[0] == model.score("the cat", eos=False)

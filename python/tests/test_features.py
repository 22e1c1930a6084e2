"""Hidden probabilities, free energies and the cache."""

import pickle
from pathlib import Path

import frbm
import numpy as np
import pytest
from safetensors.numpy import load_file


@pytest.mark.parametrize("kind", ["frbm", "temporal"])
def test_numpy_computes_the_same_from_the_file(
    kind: str, data: Path, tmp_path: Path, tiny: dict, lines: list[str]
) -> None:
    model = frbm.train(data / "train.txt", model=kind, output=tmp_path / "model", **tiny)
    tensors = {name: tensor.astype(np.float64) for name, tensor in load_file(tmp_path / "model").items()}
    embeddings = tensors["embeddings"]
    lines = [*lines, "the zebra sat"]
    hidden = []
    energies = []
    for line in lines:
        context = [embeddings[-1]] * (model.order - 1)
        state = np.zeros(len(tensors["hidden_bias"]))
        for token in [*line.split(), "</s>"]:
            word = model.vocabulary.index(token if token in model else "<unk>")
            total = np.einsum("id,idh->h", context, tensors["context_weights"]) + tensors["hidden_bias"]
            total += embeddings[word] @ tensors["target_weights"]
            if kind == "temporal":
                total += tensors["recurrent_weights"] @ state
            state = 1 / (1 + np.exp(-total))
            term = embeddings[word] @ tensors["feature_bias"] + tensors["word_bias"][word]
            hidden.append(state)
            energies.append(-term - np.logaddexp(0, total).sum())
            context = [*context[1:], embeddings[word]]
    assert model.features(lines).dtype == np.float32
    np.testing.assert_allclose(model.features(lines), hidden, rtol=0, atol=1e-5)
    np.testing.assert_allclose(model.free_energies(lines), energies, rtol=0, atol=1e-5)


def test_a_model_without_hidden_units_has_no_features(data: Path) -> None:
    with pytest.raises(ValueError, match="hidden units"):
        frbm.train(data / "train.txt", model="lbl", epochs=1).features(["the cat"])


def test_the_cache_favours_repeated_words(checkout: Path) -> None:
    # It has no fitted weight for the cache, which on random text could be zero.
    path = checkout / "tests/fixtures/format-1/frbm.safetensors"
    plain = frbm.Model(path)
    text = [plain.vocabulary[-1:] * 5] * 10
    for cache in [True, 20]:
        cached = frbm.Model(path, cache=cache)
        assert cached.evaluate(text)["log10"] > plain.evaluate(text)["log10"]
        assert pickle.loads(pickle.dumps(cached)).evaluate(text)["log10"] == cached.evaluate(text)["log10"]
    assert frbm.Model(path, cache=False).score(text[0]) == plain.score(text[0])
    with pytest.raises(ValueError, match="cache"):
        frbm.Model(path, cache=-1)
    with pytest.raises(ValueError, match="cache"):
        cached.advance(cached.start(), 0)

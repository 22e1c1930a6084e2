import bz2
import json
import lzma
from pathlib import Path

import frbm
import numpy as np
import pytest


def test_compressed_json_lines_give_the_same_model_and_scores(
    data: Path, tmp_path: Path, model: frbm.Model, tiny: dict
) -> None:
    lines = (data / "train.txt").read_text().splitlines()
    records = "".join(json.dumps({"score": float("nan"), "body": line}) + "\n" for line in lines).encode()
    (tmp_path / "a.jsonl.xz").write_bytes(lzma.compress(records))
    (tmp_path / "b.bz2").write_bytes(bz2.compress(records))
    for path in [tmp_path / "a.jsonl.xz", tmp_path / "b.bz2"]:
        assert np.array_equal(frbm.train(path, field="body", **tiny).embeddings, model.embeddings)
        assert model.evaluate(path, field="body") == model.evaluate(lines)
        with pytest.raises(ValueError, match='no field "text"'):
            model.evaluate(path)
    record = json.dumps({"line": "u-1 the cat"})
    assert model.rescore([record], field="line") == model.rescore(["u-1 the cat"])


def test_the_text_options_are_keywords(model: frbm.Model, tiny: dict) -> None:
    assert model.evaluate(["the cat", "", "a dog"])["tokens"] == 6
    assert model.evaluate(["the cat", "", "a dog"], keep_blank_lines=True)["tokens"] == 7

    wrapped = ["The cat,", "Tom, sat."]
    speech = frbm.train(wrapped, tokenize=True, lowercase=True, drop_punctuation=True, **tiny)
    assert set(speech.vocabulary) == {"the", "cat", "tom", "sat", "</s>", "<unk>"}
    assert speech.evaluate(wrapped)["tokens"] == 5
    assert speech.evaluate(wrapped, sentence_per_line=True)["tokens"] == 6


def test_a_folder_is_told_what_to_give(data: Path) -> None:
    with pytest.raises(IsADirectoryError, match="name a file in it"):
        frbm.train(data)

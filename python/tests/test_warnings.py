"""The program's notes are warnings. Outside `pytest.warns`, these tests turn each into an error."""

from collections.abc import Callable
from pathlib import Path

import frbm
import pytest

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def fresh(data: Path, model: frbm.Model) -> frbm.Model:
    """A model that has not warned yet."""
    return frbm.Model(data / "model.safetensors", normalizer="fitted", mix=data / "unigrams.arpa")


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.evaluate(["THE CAT SAT"]),
        lambda model: model.score_batch(["THE CAT SAT"]),
        lambda model: model.rescore(["u-1 THE CAT SAT"]),
        lambda model: model.predict("THE CAT SAT"),
        lambda model: model.generate("THE CAT SAT"),
    ],
)
def test_an_unknown_input_is_warned_of_once(call: Callable, fresh: frbm.Model, lines: list[str]) -> None:
    fresh.evaluate(lines)
    fresh.score("the cat sat on the mat")
    with pytest.warns(frbm.FrbmWarning, match="3 of 3 words .* `lowercase=True`") as caught:
        call(fresh)
    assert [warning.filename for warning in caught] == [__file__]
    call(fresh)


def test_each_file_is_judged_by_itself(fresh: frbm.Model, tmp_path: Path) -> None:
    for name, call in [("--max-vocab", fresh.evaluate), ("b", fresh.evaluate), ("c", fresh.fit_mix_weight)]:
        (tmp_path / name).write_text("THE CAT")
        with pytest.warns(frbm.FrbmWarning, match=f"{name}: 2 of 2 words"):
            call(tmp_path / name)


def test_single_sentences_are_judged_a_thousand_words_at_a_time(fresh: frbm.Model) -> None:
    for _ in range(499):
        fresh.score("THE CAT")
    with pytest.warns(frbm.FrbmWarning, match="1000 of 1000 words"):
        fresh.perplexity("THE CAT")
    fresh.score("THE CAT " * 1000)


def test_training_warns_of_idle_threads(data: Path, tiny: dict) -> None:
    frbm.train(data / "train.txt", threads=1, shards=1, **tiny)
    frbm.train(data / "train.txt", shards=1, **tiny)
    with pytest.warns(frbm.FrbmWarning, match="`threads=1` is enough") as caught:
        frbm.train(data / "train.txt", threads=2, shards=1, **tiny)
    assert [warning.filename for warning in caught] == [__file__]


def test_training_warns_if_it_trained_nothing(data: Path, model: frbm.Model) -> None:
    with pytest.warns(frbm.FrbmWarning, match="finished already"):
        frbm.train(data / "train.txt", output=data / "model.safetensors", resume=True)

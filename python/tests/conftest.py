import math
import multiprocessing
import random
from collections import Counter
from pathlib import Path

import frbm
import pytest

PARTS = ["the a", "cat dog bird market", "sat slept sang fell", "on near under", "the a", "mat tree roof"]


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("forks") and "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")


@pytest.fixture(scope="session")
def checkout() -> Path:
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def data(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with train.txt, valid.txt, test.txt and unigrams.arpa."""
    folder = tmp_path_factory.mktemp("data")
    rng = random.Random(1)
    for name, count in [("train", 600), ("valid", 40), ("test", 40)]:
        sentences = ([rng.choice(part.split()) for part in PARTS[: rng.choice([3, 6])]] for _ in range(count))
        (folder / f"{name}.txt").write_text("".join(" ".join(words) + "\n" for words in sentences))
    counts = Counter((folder / "train.txt").read_text().replace("\n", " </s> ").split() + ["<unk>"])
    grams = [f"{math.log10(count / counts.total())}\t{word}" for word, count in counts.items()]
    arpa = ["\\data\\", f"ngram 1={len(grams) + 1}", "", "\\1-grams:", "-99\t<s>", *grams, "", "\\end\\", ""]
    (folder / "unigrams.arpa").write_text("\n".join(arpa))
    return folder


@pytest.fixture(scope="session")
def tiny() -> dict[str, object]:
    return {"hidden": 16, "features": 8, "context": 2, "epochs": 3, "batch": 64}


@pytest.fixture(scope="session")
def model(data: Path, tiny: dict[str, object]) -> frbm.Model:
    """It is also saved, as model.safetensors in `data`."""
    return frbm.train(data / "train.txt", output=data / "model.safetensors", **tiny)


@pytest.fixture
def mixed(data: Path, model: frbm.Model) -> frbm.Model:
    return frbm.Model(data / "model.safetensors", mix=data / "unigrams.arpa", mix_weight=0.25)


@pytest.fixture
def lines(data: Path) -> list[str]:
    return (data / "test.txt").read_text().splitlines()


@pytest.fixture
def fitted(data: Path, model: frbm.Model) -> frbm.Model:
    return frbm.Model(data / "model.safetensors", normalizer="fitted")

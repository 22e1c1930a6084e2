import gzip
import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import frbm
import pytest
from pytest import approx


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/decoders-and-pipelines.md"])
def test_examples_run(page: str, checkout: Path, data: Path, model: frbm.Model, tmp_path: Path) -> None:
    text = (checkout / page).read_text("utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert examples
    for name in ["train.txt", "valid.txt", "test.txt"]:
        shutil.copy(data / name, tmp_path)
    if "frbm.train(" not in text:
        model.save(tmp_path / "model.safetensors")
    shutil.copy(data / "unigrams.arpa", tmp_path / "ngram.arpa")
    subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, check=True, timeout=120)


def run_example(checkout: Path, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, checkout / "python/examples" / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def backwards(line: str) -> str:
    return " ".join(reversed(line.split()))


def test_datatrove_filters_on_several_workers(
    checkout: Path, data: Path, fitted: frbm.Model, lines: list[str], tmp_path: Path
) -> None:
    (tmp_path / "in").mkdir()
    good = {}
    for part in range(3):
        own = lines[part::3]
        good[f"good {part}"] = own
        texts = {f"good {part}": "\n\n".join(own), "bad": "\n".join(map(backwards, own)), "blank": " \n"}
        texts["one long word"] = "z" * 5000
        documents = [json.dumps({"id": name, "text": text}) for name, text in texts.items()]
        (tmp_path / f"in/{part}.jsonl").write_text("\n".join(documents))

    files = [data / "model.safetensors", tmp_path / "in", tmp_path / "out"]
    options = ["--limit", 2 * fitted.evaluate(lines)["perplexity"], "--logs", tmp_path / "logs"]
    result = run_example(checkout, "filter_by_perplexity.py", *files, *options, "--tasks=3", "--workers=2")
    assert result.returncode == 0, result.stderr
    written = [gzip.decompress(path.read_bytes()) for path in (tmp_path / "out").iterdir()]
    kept = [json.loads(line) for file in written for line in file.splitlines()]
    expected = {name: fitted.evaluate(own)["perplexity"] for name, own in good.items()}
    assert len(written) == 3
    assert {document["id"]: document["metadata"]["perplexity"] for document in kept} == approx(expected)


def test_rescoring_mends_what_the_decoder_got_wrong(
    checkout: Path, data: Path, model: frbm.Model, lines: list[str], tmp_path: Path
) -> None:
    rng = random.Random(1)
    arguments: list[object] = [data / "model.safetensors", "--normalizer=fitted"]
    for name, references in [("tune", lines[:20]), ("test", lines[20:])]:
        nbest = []
        scores = []
        refs = []
        for number, reference in enumerate(references):
            # The decoder prefers one wrong word in each, and sometimes offers an empty hypothesis.
            hypotheses = {"roof " + reference.partition(" ")[2]: -1, reference: -1.1 - rng.random(), "": -99}
            for rank, (text, score) in enumerate(list(hypotheses.items())[: 2 + number % 2], 1):
                nbest.append(f"u-{number}-{rank} {text}")
                scores.append(f"u-{number}-{rank} {score}")
            refs.append(f"u-{number} {reference}")
        arguments.append(f"--{name}")
        for kind, table in [("nbest", nbest), ("scores", scores), ("refs", refs)]:
            arguments.append(path := tmp_path / f"{name}.{kind}.gz")
            path.write_bytes(gzip.compress("\n".join(table).encode()))

    result = run_example(checkout, "rescore_nbest.py", *arguments)
    before = 20 / len(" ".join(lines[20:]).split())
    assert f"test: {before:.2%} word errors before, 0.00% after" in result.stdout, result
    path.write_bytes(gzip.compress(b"u-0 the cat sat"))
    result = run_example(checkout, "rescore_nbest.py", *arguments)
    assert result.returncode == 1 and "test.refs.gz: has no reference for u-1-1" in result.stderr

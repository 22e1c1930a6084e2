import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_run(page: str, checkout: Path, data: Path, tmp_path: Path) -> None:
    text = (checkout / page).read_text("utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert examples
    for name in ["train.txt", "valid.txt", "test.txt"]:
        shutil.copy(data / name, tmp_path)
    shutil.copy(data / "unigrams.arpa", tmp_path / "ngram.arpa")
    subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, check=True, timeout=120)

"""The settings that programs written for KenLM pass to a model."""

from dataclasses import dataclass
from enum import IntEnum


class LoadMethod(IntEnum):
    """KenLM's ways of loading a file."""

    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(IntEnum):
    """When KenLM advises building a binary file."""

    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """KenLM's settings for loading. None changes a score, and `Model` needs none of them: it always
    reads its file whole, and prints nothing."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL

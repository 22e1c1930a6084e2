"""The `frbm` command, which is the same Rust code that `cargo install` builds."""

import os
import signal
import sys

from . import _native


def main() -> int:
    """Runs the program as a process of its own would, and returns its exit status."""
    # Python's handler only sets a flag, which nothing would read until the program had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _fill_closed_streams()
    return _native.main(["frbm", *sys.argv[1:]])


def _fill_closed_streams() -> None:
    """Otherwise the first file to be opened would take a closed stream's place, and get its output."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, os.O_RDWR)  # takes the lowest free descriptor


if __name__ == "__main__":
    sys.exit(main())

"""Starts the wheel's `octile` command. It is outside the package, so that it does not wait for PyTorch to load."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "octile/bin/octile", ["octile", *sys.argv[1:]])

"""Writes ops.pyi in the built package whose folder it is given, from the library's op table."""

import importlib
import sys
import types
from pathlib import Path


def main() -> None:
    # A build has no PyTorch, which the package's own __init__ would import.
    package = sys.modules["octile"] = types.ModuleType("octile")
    package.__path__ = [sys.argv[1]]
    Path(sys.argv[1], "ops.pyi").write_text(importlib.import_module("octile._signatures").stub())


if __name__ == "__main__":
    main()

"""The benchmark's command line: python -m bench, from the repository's root."""

import argparse
import contextlib
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from bench import host_cost, report
from bench.cases import CASES
from bench.results import CONTENDERS, Results

SECTIONS = ("kernels", "compile", "memory", "launch")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Times Octile against PyTorch and Triton.")
    choices = {"--sections": SECTIONS, "--contenders": CONTENDERS, "--cases": tuple(case.name for case in CASES)}
    for flag, names in choices.items():
        help_text = f"any of {', '.join(names)} (default: all)"
        parser.add_argument(flag, nargs="+", choices=names, default=names, metavar="NAME", help=help_text)
    build = host_cost.ROOT / "build"
    parser.add_argument("--library", type=Path, default=build / "lib/liboctile.so", help="default: %(default)s")
    parser.add_argument("--launch-timer", type=Path, help="default: ../bin/launch_time from the library's folder")
    parser.add_argument("--out", type=Path, default=build / "results", help="a folder (default: %(default)s)")
    arguments = parser.parse_args()

    arguments.library = arguments.library.resolve()
    arguments.launch_timer = (arguments.launch_timer or arguments.library.parent.parent / "bin/launch_time").resolve()
    arguments.compilers = [
        compiler for compiler in ("octile", "triton") if any(name.startswith(compiler) for name in arguments.contenders)
    ]
    if "octile" in arguments.compilers and not arguments.library.is_file():
        parser.error(f"{arguments.library} does not exist; run ./dev build, or name the library with --library")
    return arguments


class Run:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.results = Results()
        self._start = time.monotonic()

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Records a failure and goes on. It saves each time, so that even a crash keeps all that came before."""
        try:
            yield
        except Exception as error:
            traceback.print_exc(limit=-4)
            self.results.failures[name] = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        report.save(self.results, self.arguments.out)
        outcome = "FAILED" if name in self.results.failures else "done"
        print(f"[{time.monotonic() - self._start:5.1f} s] {name}: {outcome}", file=sys.stderr, flush=True)

    def host_sections(self) -> None:
        arguments, results = self.arguments, self.results
        if "compile" in arguments.sections:
            for compiler in arguments.compilers:
                with self.step(f"{compiler}'s first launches"):
                    results.first_launches[compiler] = host_cost.first_launches(compiler, arguments.library)
        if "memory" in arguments.sections and "octile" in arguments.compilers:
            with self.step("host memory"):
                results.memory = host_cost.memory(arguments.library)
        if "launch" in arguments.sections and "octile" in arguments.compilers:
            with self.step("warm launch"):
                results.launch = host_cost.launch_times(arguments.launch_timer)

    def kernels(self) -> None:
        # Imported late: it takes seconds, and no other section needs PyTorch in this process.
        from bench import device_time

        arguments, results = self.arguments, self.results
        results.machine = device_time.describe_machine()
        for contender in (name for name in CONTENDERS if name in arguments.contenders):
            if contender == "copy":
                with self.step("copy"):
                    results.copy = device_time.time_copy()
                continue
            for case in (case for case in CASES if case.name in arguments.cases):
                with self.step(f"{contender} on {case.name}"):
                    timing = device_time.time_case(contender, case, arguments.library)
                    results.kernels.setdefault(case.name, {})[contender] = timing


def main() -> int:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    run = Run(arguments)
    # These go first, while no compiler's worker pool competes for the host.
    run.host_sections()
    if "kernels" in arguments.sections:
        with run.step("kernels"):
            run.kernels()
    print(report.markdown(run.results), end="")
    return 1 if run.results.failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""Times `octile compile` on kernels just under each limit of docs/limits.md, and far past it.

python3 bench/limits.py build/bin/octile [CASE...]
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

TARGETS = ("sm_90a", "gfx942")


def kernel(elements: int, body: list[str], result: str) -> str:
    """A block of 128 threads that loads %v0 from x, runs `body` and stores `result`. T is the tile's type."""
    view = f"!oct.view<{elements}xf32>"
    lines = [
        "oct.kernel @k threads 128 {",
        f'%x = oct.tensor inout "x" at 0 strides [1] align 16 : {view}',
        f"%v0 = oct.load %x : {view} -> T",
        *body,
        f"oct.store {result}, %x : T, {view}",
        "}",
    ]
    return "\n".join(lines).replace(" T", f" tensor<{elements}xf32>")


def chain(links: int, held: int) -> str:
    body = [f"%v{n + 1} = arith.mulf %v{n}, %v0 : T" for n in range(links)]
    return kernel(128 * held, body, f"%v{links}")


def sum_of_products(terms: int) -> str:
    """Three ops a term, none equal to another. They are added in runs, so no chain is long and few values are live."""
    body = []
    total = "%v0"
    for n in range(terms):
        body += [
            f"%c{n} = arith.constant dense<{n + 2}.5> : T",
            f"%p{n} = arith.mulf %v0, %c{n} : T",
            f"%s{n} = arith.addf %p{n}, {f'%s{n - 1}' if n % 100 else '%v0'} : T",
        ]
        if n % 100 == 99:
            body.append(f"%t{n} = arith.addf {total}, %s{n} : T")
            total = f"%t{n}"
    return kernel(128, body, total)


CASES = {
    "ops": lambda: sum_of_products(10800),
    "chain": lambda: chain(4090, 1),
    "tile": lambda: chain(1, 512),
    "unrolled": lambda: chain(1020, 128),
    "past-ops": lambda: sum_of_products(80000),
    "past-chain": lambda: chain(30000, 1),
    "past-tile": lambda: chain(4000, 131072),
    "past-unrolled": lambda: chain(4000, 512),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", help="the octile program")
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}; by default all")
    options = parser.parse_args()
    command, names = options.command, options.cases
    if unknown := set(names) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}; give some of {', '.join(CASES)}")
    print(f"{'case':16}{'target':8}{'status':>7}{'CPU s':>8}{'MiB':>6}")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "k.mlir")
        for name in names or CASES:
            source.write_text(CASES[name]())
            for target in TARGETS:
                stage = "ptx" if target.startswith("sm_") else "amdgcn"
                words = [command, "compile", str(source), "--target", target, "--emit", stage, "-o", f"{folder}/out"]
                process = subprocess.Popen(words)
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
                seconds = usage.ru_utime + usage.ru_stime
                print(f"{name:16}{target:8}{process.returncode:7}{seconds:8.2f}{usage.ru_maxrss // 1024:6}", flush=True)


if __name__ == "__main__":
    main()

"""What the two libraries export, need and hold."""

import re
import tempfile
import unittest
from pathlib import Path

from support import BUILD, ROOT, SANITIZED, run

WHOLE = BUILD / "lib/liboctile.so"
RUNTIME = BUILD / "lib/liboctile_runtime.so"
HEADER = (ROOT / "include/octile/c_api.h").read_text()
SYSTEM = {"libc", "libm", "libdl", "libpthread", "librt", "libstdc++", "libgcc_s"}


def exports_of(library):
    """Each demangled name, with its version."""
    listed = run("nm", "--dynamic", "--defined-only", "--demangle", library)
    symbols = (line.split(" ", 2)[2].partition("@@") for line in listed.splitlines() if line.split()[1] != "A")
    return {name: version for name, _, version in symbols}


def needs_of(library):
    needed = re.findall(r"\(NEEDED\).*\[([^.]*)", run("readelf", "--dynamic", library))
    return {name for name in needed if not name.startswith(("ld-linux", "libclang_rt"))}


class Libraries(unittest.TestCase):
    def test_only_octile_is_exported(self):
        # HIP and Triton bring an LLVM of their own into the process.
        ours = re.compile(r"octile_|((typeinfo|typeinfo name|vtable|guard variable) for )?octile::")
        for library in WHOLE, RUNTIME:
            exports = exports_of(library)
            self.assertIn("typeinfo for octile::UsageError", exports)
            self.assertEqual([name for name in exports if not ours.match(name)], [])
            self.assertEqual([name for name in exports if re.search(r"\b(llvm|mlir|lld|fmt)::", name)], [])
            self.assertEqual([name for name, version in exports.items() if not version.startswith("OCTILE_")], [])

    def test_the_c_api_is_exported_by_version(self):
        declared = set(re.findall(r"\b(octile_\w+)\(", re.sub(r"/\*.*?\*/", "", HEADER, flags=re.DOTALL)))
        latest = int(re.search(r"#define OCTILE_C_API_VERSION (\d+)", HEADER)[1])
        for library in WHOLE, RUNTIME:
            functions = {name: version for name, version in exports_of(library).items() if name.startswith("octile_")}
            self.assertEqual(set(functions), declared)
            self.assertEqual(set(functions.values()), {f"OCTILE_{number}" for number in range(1, latest + 1)})
            self.assertEqual(functions["octile_run"], "OCTILE_1")
            self.assertEqual(functions["octile_workspace_size"], "OCTILE_2")
            self.assertEqual(functions["octile_add_bundle"], "OCTILE_3")

    def test_the_whole_library_can_replace_the_runtime(self):
        self.assertEqual(exports_of(RUNTIME).items() - exports_of(WHOLE).items(), set())

    def test_they_need_only_the_system(self):
        self.assertIn("libc", needs_of(RUNTIME))
        self.assertEqual(needs_of(RUNTIME) - SYSTEM, set())
        self.assertEqual(needs_of(WHOLE) - SYSTEM - {"libz"}, set())

    def test_the_runtime_holds_no_compiler(self):
        for library, expected in (WHOLE, {"llvm", "mlir", "lld"}), (RUNTIME, set()):
            symbols = run("nm", "--no-sort", library)
            self.assertEqual(
                {space for space in ("llvm", "mlir", "lld") if f"N{len(space)}{space}" in symbols}, expected
            )

    @unittest.skipIf(SANITIZED, "the sanitizers add code")
    def test_the_runtime_is_small(self):
        with tempfile.TemporaryDirectory() as folder:
            stripped = Path(folder, "stripped.so")
            run("strip", "-o", stripped, RUNTIME)
            self.assertLess(stripped.stat().st_size, 3_000_000)


if __name__ == "__main__":
    unittest.main()

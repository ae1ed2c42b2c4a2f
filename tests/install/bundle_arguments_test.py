"""octile_add_bundle refuses wrong arguments when the project is configured."""

import tempfile
import unittest
from pathlib import Path

from support import CMAKE, ROOT, SETTINGS, attempt

COMPILER = "add_library(Octile::octile SHARED IMPORTED)\n"

REFUSALS = {
    "TARGETS sm_90a KERNELS a.mlir": "the first argument names a new CMake target",
    '"a b" MANIFEST a.json': "For a file of any other name, use OUTPUT",
    "docs MANIFEST a.json": "there is already a target of this name",
    "b TARGET sm_90a": "unexpected 'TARGET sm_90a'",
    "b MANIFEST a.json OUTPUT one two": "unexpected 'two'",
    "b MANIFEST a.json EMBED": "EMBED has no value",
    "b TARGETS sm_90a": "there is nothing to compile",
    "b KERNELS a.mlir": "Add TARGETS",
    "b TARGETS docs KERNELS a.mlir": "TARGETS lists GPUs, such as sm_90a and gfx942, but has 'docs'",
    "b MANIFEST a.json LINK m": "Add SOURCES, or leave LINK out",
    "b MANIFEST absent.json": "absent.json', which is not a file",
    "b TARGETS sm_90a KERNELS .": "which is not a file",
    "b MANIFEST a.json EMBED absent": "EMBED names 'absent', which is not a program or library",
    "b MANIFEST a.json EMBED docs": "EMBED names 'docs'",
    "b MANIFEST a.json EMBED Octile::octile": "EMBED names 'Octile::octile'",
    "b TARGETS sm_90a SOURCES k.cpp LINK app EMBED app": "the bundle would need itself",
    "b MANIFEST a.json EMBED app": "EMBED needs a C or C++ compiler",
    "b TARGETS sm_90a MANIFEST a.json KERNELS a.mlir": "need a C++ compiler",
}


def refusal(arguments, compiler=COMPILER):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.json").touch()
        (folder / "a.mlir").touch()
        (folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.20)\nproject(User NONE)\n"
            f'include("{ROOT}/cmake/OctileBundle.cmake")\n{compiler}'
            f"add_custom_target(docs)\nadd_executable(app)\noctile_add_bundle({arguments})\n"
        )
        finished = attempt(CMAKE, "-S", folder, "-B", folder / "build", "-G", SETTINGS["CMAKE_GENERATOR"])
        return " ".join(finished.stderr.split()) if finished.returncode != 0 else ""


class WrongArguments(unittest.TestCase):
    def test_each_gets_its_cause(self):
        for arguments, cause in REFUSALS.items():
            with self.subTest(arguments):
                self.assertIn(cause, refusal(arguments))

    def test_the_runtime_cannot_compile(self):
        self.assertIn("this Octile is the runtime alone", refusal("b MANIFEST a.json", compiler=""))


if __name__ == "__main__":
    unittest.main()

"""What the tests of Octile's packaging share: the build under test, and building and running the users' projects."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("OCTILE_TEST_BUILD", ROOT / "build"))
SETTINGS = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
CMAKE = SETTINGS["CMAKE_COMMAND"]
SANITIZED = "-fsanitize" in SETTINGS["CMAKE_CXX_FLAGS"]
FULL = os.environ.get("OCTILE_TEST_FULL") == "1"
JOBS = os.environ.get("OCTILE_JOBS", str(os.cpu_count()))

OWN_COMPILERS = (SETTINGS["CMAKE_C_COMPILER"], SETTINGS["CMAKE_CXX_COMPILER"])
GNU_COMPILERS = ("gcc", "g++") if shutil.which("g++") else OWN_COMPILERS

# 1, -2, 0 and 500 in e4m3fn.
CODES = "38 C0 00 7E\n"


def skip_all(reason):
    print("skipped:", reason)
    sys.exit(77)


def attempt(*command, **environment):
    """Nothing of the caller's may lead a program to Octile, its bundles or its cache."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OCTILE_")}
    with tempfile.TemporaryDirectory() as cache:
        # The stand-in takes only PTX.
        settings = inherited | {"OCTILE_CACHE_DIR": cache, "OCTILE_PTXAS": "none"} | environment
        return subprocess.run(command, env=settings, capture_output=True, text=True, check=False)


def run(*command, **environment):
    finished = attempt(*command, **environment)
    if finished.returncode != 0:
        raise AssertionError(f"{command} gave status {finished.returncode}:\n{finished.stdout}{finished.stderr}")
    return finished.stdout


class UsersTest(unittest.TestCase):
    """Has a folder outside the checkout, with a copy of the users' projects."""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="octile-test-")))
        cls.projects = shutil.copytree(HERE, cls.folder / "the prøjects")

    def configure(self, project, compilers, *options, name=None):
        build = self.folder / (name or f"{self.id().rpartition('.')[2]}-{project}")
        languages = [f"-DCMAKE_C_COMPILER={compilers[0]}", f"-DCMAKE_CXX_COMPILER={compilers[1]}"]
        run(CMAKE, "-S", self.projects / project, "-B", build, "-G", SETTINGS["CMAKE_GENERATOR"], *languages, *options)
        return build

    def build(self, build):
        # With this, ccache takes one temporary folder for another.
        return run(CMAKE, "--build", build, "--parallel", JOBS, CCACHE_BASEDIR=str(self.folder))

    def launches_of(self, *command, **environment):
        """The functions that a program launches on the stand-in for the driver."""
        printed = run(*command, LD_LIBRARY_PATH=str(BUILD / "tests/install/stand_in"), **environment)
        self.assertNotIn("misused", printed)
        return re.findall(r"^launched (.*)$", printed, re.MULTILINE)

    def assert_casts_with_no_compiler(self, program, **environment):
        self.assertEqual(re.findall(r"liboctile\w*", run("readelf", "--dynamic", program)), ["liboctile_runtime"])
        (function,) = self.launches_of(program, "cuda", **environment)
        self.assertIn("cast", function)

    def check_c_project(self, build):
        self.assertEqual(run(build / "jit", "sim:gfx942"), CODES)
        (bundle,) = (build / "out put").iterdir()
        self.assertEqual(bundle.name, 'the "mödel\'s" ??=.octb')
        hidden = bundle.rename(build / "hidden")
        self.assert_casts_with_no_compiler(build / "serve")
        hidden.rename(bundle)

    def check_cxx_project(self, build):
        self.assertEqual(run(build / "jit"), "2 4 6 refused\n")
        self.assertEqual(self.launches_of(build / "serve"), ["octile_twice", "octile_copy"])

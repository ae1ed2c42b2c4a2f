"""Installs Octile, moves it, and builds users' programs against it."""

import os
import shlex
import shutil
import unittest

from support import (
    BUILD,
    CMAKE,
    CODES,
    GNU_COMPILERS,
    OWN_COMPILERS,
    ROOT,
    SANITIZED,
    SETTINGS,
    UsersTest,
    attempt,
    run,
    skip_all,
)

LIB = SETTINGS["CMAKE_INSTALL_LIBDIR"]


class Installed(UsersTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.prefix = cls.install("moved here", [])
        cls.found = f"-DCMAKE_PREFIX_PATH={cls.prefix}"

    @classmethod
    def install(cls, name, *choices):
        for choice in choices:
            run(CMAKE, "--install", BUILD, "--prefix", cls.folder / "first", *choice)
        return (cls.folder / "first").rename(cls.folder / name)

    def pkg_config(self, prefix, package):
        search = {"PKG_CONFIG_LIBDIR": str(prefix / LIB / "pkgconfig")}
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", package, **search))
        return [*flags, f"-Wl,-rpath,{prefix / LIB}"]

    def test_nothing_names_the_checkout_or_the_first_prefix(self):
        for file in filter(os.path.isfile, self.prefix.rglob("*")):
            is_binary = ".so" in file.name or file.parent.name == "bin"
            text = run("readelf", "--dynamic", file) if is_binary else file.read_text()
            for folder in ROOT, BUILD, self.folder:
                self.assertNotIn(f"{folder}/", text, file)
        self.assertIn("Zstandard", (self.prefix / "share/doc/octile/NOTICE").read_text())

    def test_the_command_finds_its_library(self):
        self.assertIn("rms_norm", run(self.prefix / "bin/octile", "ops"))
        self.assertIn(f"{self.prefix}/bin/../{LIB}/liboctile.so.0", run("ldd", self.prefix / "bin/octile"))

    def test_c_with_find_package(self):
        for number, compilers in enumerate({OWN_COMPILERS, GNU_COMPILERS}):
            strict = "-DCMAKE_C_FLAGS=-std=c99 -pedantic -Wall -Wextra -Werror"
            build = self.configure("c", compilers, self.found, strict, name=f"c {number}")
            self.build(build)
            self.check_c_project(build)

        self.assertNotIn("Compiling the bundle", self.build(build))
        kernel = self.projects / "c/copy.mlir"
        original = kernel.read_text()
        self.addCleanup(kernel.write_text, original)
        self.assertNotIn(b"renamed", (build / "serve").read_bytes())
        kernel.write_text(original.replace("@copy", "@renamed"))
        self.build(build)
        self.assertIn(b"renamed", (build / "serve").read_bytes())

    def test_cxx_with_find_package(self):
        build = self.configure("cxx", GNU_COMPILERS, self.found, "-DCMAKE_CXX_FLAGS=-Wall -Werror")
        self.build(build)
        self.check_cxx_project(build)
        listed = run(self.prefix / "bin/octile", "bundle", build / "own.octb")
        for target in "sm_90a", "gfx942":
            self.assertIn(target, listed)

    def test_pkg_config(self):
        program = self.folder / "program"
        flags = self.pkg_config(self.prefix, "octile")
        run(OWN_COMPILERS[0], self.projects / "c/main.c", "-o", program, *flags)
        self.assertEqual(run(program, "sim:sm_90a"), CODES)
        sources = [self.projects / "cxx" / name for name in ("jit.cpp", "kernels.cpp")]
        run(OWN_COMPILERS[1], "-std=c++20", *sources, "-o", program, *flags)
        self.assertEqual(run(program), "2 4 6 refused\n")

    def test_the_runtime_alone(self):
        served = self.install("served", ["--component", "runtime"])
        files = {file.name for file in served.rglob("*") if not file.is_dir()}
        version = SETTINGS["CMAKE_PROJECT_VERSION"]
        self.assertEqual(files, {"liboctile_runtime.so.0", f"liboctile_runtime.so.{version}", "LICENSE", "NOTICE"})

        prefix = self.install("small", ["--component", "runtime"], ["--component", "development"])
        build = self.configure("c", OWN_COMPILERS, f"-DCMAKE_PREFIX_PATH={prefix}")
        self.build(build)
        program = self.folder / "small program"
        run(GNU_COMPILERS[0], self.projects / "c/main.c", "-o", program, *self.pkg_config(prefix, "octile-runtime"))
        bundle = self.folder / "model.octb"
        run(self.prefix / "bin/octile", "compile", "--manifest", self.projects / "c/model.json", "-o", bundle)
        for built in build / "serve", program:
            self.assert_casts_with_no_compiler(built, OCTILE_BUNDLES=str(bundle))

        self.assertIn("no component 'compiler'", self.refusal(prefix, "COMPONENTS compiler"))

    def test_a_later_version_is_refused(self):
        self.assertIn("compatible with requested version", self.refusal(self.prefix, "99.0"))

    def refusal(self, prefix, wanted):
        project = self.folder / "refused"
        project.mkdir()
        self.addCleanup(shutil.rmtree, project)
        text = f"cmake_minimum_required(VERSION 3.20)\nproject(User NONE)\nfind_package(Octile {wanted} REQUIRED)\n"
        (project / "CMakeLists.txt").write_text(text)
        generator = SETTINGS["CMAKE_GENERATOR"]
        package = prefix / LIB / "cmake/Octile"
        finished = attempt(CMAKE, "-S", project, "-B", project / "build", "-G", generator, f"-DOctile_DIR={package}")
        self.assertNotEqual(finished.returncode, 0)
        return " ".join(finished.stderr.split())


if __name__ == "__main__":
    if SANITIZED:
        skip_all("a user's program is not built with the sanitizers")
    unittest.main()

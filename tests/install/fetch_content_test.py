"""Octile as a subproject, fetched from a git repository and built with the system's compiler."""

import shutil
import unittest

from support import CMAKE, FULL, GNU_COMPILERS, ROOT, SANITIZED, SETTINGS, UsersTest, attempt, run, skip_all


class Fetched(UsersTest):
    @classmethod
    def setUpClass(cls):
        """The repository has the working tree, with what is not yet committed."""
        super().setUpClass()
        cls.repository = cls.folder / "repository"
        run("git", "init", "--initial-branch=main", cls.repository)
        git = ["git", f"--git-dir={cls.repository}/.git", f"--work-tree={ROOT}", "-C", ROOT]
        run(*git, "add", "--all")
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        run(*git, *author, "commit", "--no-verify", "--message=Octile")

    def fetch(self, project, *options):
        if ccache := shutil.which("ccache"):
            options += (f"-DCMAKE_CXX_COMPILER_LAUNCHER={ccache}",)
        repository = f"-DREPOSITORY={self.repository.as_uri()}"
        build = self.configure(project, GNU_COMPILERS, repository, "-DCMAKE_DISABLE_FIND_PACKAGE_doctest=ON", *options)
        self.build(build)

        built = {path.name for path in (build / "_deps/octile-build").iterdir()}
        self.assertIn("runtime", built)
        self.assertEqual(built & {"tests", "examples", "bench"}, set())
        self.assertFalse((build / "compile_commands.json").exists())
        run(CMAKE, "--install", build, "--prefix", build / "prefix")
        self.assertFalse((build / "prefix").exists())
        return build

    def test_all_of_it_from_cxx(self):
        self.check_cxx_project(self.fetch("cxx", f"-DOCTILE_LLVM_CONFIG={SETTINGS['OCTILE_LLVM_CONFIG']}"))

    def test_the_runtime_alone_from_c(self):
        build = self.fetch("c", "-DOCTILE_RUNTIME_ONLY=ON")
        self.assertNotIn("OCTILE_LLVM", (build / "CMakeCache.txt").read_text())
        self.assertIn("needs the simulator", attempt(build / "serve", "sim:sm_90a").stderr)


if __name__ == "__main__":
    if SANITIZED or not FULL:
        skip_all("it runs with OCTILE_TEST_FULL=1, and without the sanitizers")
    unittest.main()

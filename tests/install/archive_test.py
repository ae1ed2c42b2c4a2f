"""CPack's archive works wherever it is unpacked."""

import unittest

from support import BUILD, FULL, OWN_COMPILERS, SANITIZED, SETTINGS, UsersTest, run, skip_all


class Archive(UsersTest):
    def test_unpacked_elsewhere(self):
        run(SETTINGS["CMAKE_CPACK_COMMAND"], "--config", BUILD / "CPackConfig.cmake", "-B", self.folder / "packed")
        (archive,) = (self.folder / "packed").glob("octile-*-linux-*.tar.gz")
        run("tar", "-xf", archive, "-C", self.folder)
        prefix = self.folder / archive.name.removesuffix(".tar.gz")
        for project, check in ("c", self.check_c_project), ("cxx", self.check_cxx_project):
            build = self.configure(project, OWN_COMPILERS, f"-DCMAKE_PREFIX_PATH={prefix}")
            self.build(build)
            check(build)


if __name__ == "__main__":
    if SANITIZED or not FULL:
        skip_all("it runs with OCTILE_TEST_FULL=1, and without the sanitizers")
    unittest.main()

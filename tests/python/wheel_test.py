"""Installs from a git URL and from the wheel that this builds, outside the checkout. It rebuilds all, so it is slow."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
JOB = """
import sys, torch, triton, octile
assert octile.__file__.startswith(sys.prefix), octile.__file__
x, weight = torch.randn(4, 256).bfloat16(), torch.ones(256)
q, scale = octile.fused_rms_fp8_group_quant(x, weight)
expected = torch.nn.functional.rms_norm(x.float(), [256])
assert (q.float() * scale.repeat_interleave(128, 1) - expected).norm() < 0.04 * expected.norm()
"""


@pytest.mark.skipif(os.environ.get("OCTILE_TEST_FULL", "0") in ("", "0"), reason="slow")
def test_a_wheel_from_a_git_url_runs_the_main_job_and_the_command(tmp_path):
    settings = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}

    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+file://{ROOT}")
    (wheel,) = tmp_path.glob("octile-*.whl")
    assert wheel.stat().st_size < 64 << 20

    # The new environment borrows this one's PyTorch.
    venv.create(tmp_path / "user", with_pip=True)
    (packages,) = tmp_path.glob("user/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run("user/bin/pip", "install", "--no-index", wheel)
    run("user/bin/python", "-c", JOB)
    assert "rms_norm" in run("user/bin/octile", "ops")
    assert {"ops.pyi", "py.typed"} <= {each.name for each in (packages / "octile").iterdir()}
    needed = run("ldd", packages / "octile/bin/octile")
    assert "site-packages/octile" in needed and "LLVM" not in needed and "MLIR" not in needed

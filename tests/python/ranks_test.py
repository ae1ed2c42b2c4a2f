"""Several processes, under torchrun."""

import os
import socket
import subprocess
import sys
from pathlib import Path

LESSON = Path(__file__).parents[2] / "examples/09_two_ranks.py"


def test_two_ranks_merge_their_keys_and_share_one_cache(tmp_path):
    def run():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        meeting = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
        settings = {"OCTILE_CACHE_DIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
        command = [sys.executable, "-m", "torch.distributed.run", *meeting, LESSON]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout + result.stderr
        assert result.stdout.count("largest error") == 2
        return result.stdout

    assert "'compiles': 1" in (cold := run()) or "'compiles': 2" in cold
    assert run().count("'compiles': 0, 'disk_hits': 2") == 2

"""Lesson 9: two ranks each attend to a half of the keys, and merge_attention joins their results.

    torchrun --nproc-per-node 2 examples/09_two_ranks.py

With a GPU for each rank it uses NCCL. Otherwise it uses gloo, and the simulator. The ranks share one disk cache.
"""

import os
import sys

import torch
from torch import distributed

import octile


def gathered(own: torch.Tensor) -> list[torch.Tensor]:
    everyones = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
    distributed.all_gather(everyones, own)
    return everyones


def main() -> int:
    if "LOCAL_WORLD_SIZE" not in os.environ:
        sys.exit(f"this needs a launcher; run: torchrun --nproc-per-node 2 {sys.argv[0]}")
    has_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu")
    distributed.init_process_group("nccl" if has_gpus else "gloo", device_id=device if has_gpus else None)
    rank, ranks = distributed.get_rank(), distributed.get_world_size()

    # Every rank makes the same tensors, so that it can check the result. A real one would hold only its own keys.
    torch.manual_seed(0)
    q, k, v = (torch.randn(1, length, 4, 64).to(device, torch.bfloat16) for length in (32, 512, 512))
    own_keys, own_values = (each.chunk(ranks, dim=1)[rank] for each in (k, v))

    # A part in f32 is rounded only once, at the end.
    part, part_lse = octile.attention(q, own_keys, own_values, lse=True, to=torch.float32)
    (out, lse), *others = zip(gathered(part), gathered(part_lse), strict=True)
    for other in others:
        out, lse = octile.merge_attention(out, lse, *other)
    distributed.destroy_process_group()

    whole = torch.nn.functional.scaled_dot_product_attention(*(each.double().transpose(1, 2) for each in (q, k, v)))
    error = float((out - whole.transpose(1, 2)).abs().max())
    print(f"rank {rank} of {ranks}: largest error {error:.1e}; code from {octile.counters()}")
    return 0 if error < 2e-3 else 1


if __name__ == "__main__":
    sys.exit(main())

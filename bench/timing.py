"""Device time of a call, from replays of a CUDA graph that cycles through more data than the L2 cache holds."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch

from bench.operands import Tensors

REPLAYS = 7
MAX_SETS = 256
MIN_CALLS = 16  # Spreads the cost of starting a replay, which a graph of one long call would add to that call.

Call = Callable[[], Tensors]
"""Launches on PyTorch's current stream, on one set of tensors, and returns the outputs."""


def l2_bytes() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size)


def set_count(bytes_per_set: int) -> int:
    """Enough sets of tensors to pass four times the L2 cache."""
    return min(max(math.ceil(4 * l2_bytes() / bytes_per_set), 2), MAX_SETS)


class Graph:
    def __init__(self, calls: Sequence[Call], min_calls: int = MIN_CALLS) -> None:
        # Compiling and tuning cannot happen during capture.
        for _ in range(2):
            calls[0]()
        torch.cuda.synchronize()

        self._calls = calls  # They own the tensors that the graph points to.
        self._launches = len(calls) * math.ceil(min_calls / len(calls))
        self._graph = torch.cuda.CUDAGraph()
        # Holding the outputs stops PyTorch's allocator from giving every call the same, cached, memory.
        self.outputs: list[Tensors] = [{} for _ in calls]
        # torch.cuda.graph would also empty the allocator's cache, which is slow over hundreds of tuning runs.
        with torch.cuda.stream(torch.cuda.Stream()):
            self._graph.capture_begin()
            try:
                for launch in range(self._launches):
                    self.outputs[launch % len(calls)] = calls[launch % len(calls)]()
            finally:
                self._graph.capture_end()

    def replay(self) -> None:
        self._graph.replay()

    def microseconds(self, replays: int = REPLAYS) -> list[float]:
        """The time of one call, in each replay."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
        # The first replay warms up, and keeps the GPU busy while the host queues the others.
        for event in events:
            self.replay()
            event.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) * 1000 / self._launches for start, end in itertools.pairwise(events)]

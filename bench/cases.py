"""The shapes that are timed. All are bf16 with bf16 weights and a residual, and are quantised to e4m3fn."""

from dataclasses import dataclass

GROUP_SIZE = 128
EPS = 1e-6
FP8_MAX = 448.0
AMAX_FLOOR = 1e-10


@dataclass(frozen=True)
class Case:
    rows: int
    width: int
    width2: int = 0
    """Of the second input; 0 if there is none."""

    @property
    def name(self) -> str:
        return f"{self.rows}x{self.width}" + (f"+{self.width2}" if self.width2 else "")

    @property
    def groups(self) -> int:
        return self.width // GROUP_SIZE

    @property
    def is_small(self) -> bool:
        """Whether the time is set by latency, as in decoding, rather than by bandwidth."""
        return self.rows <= 128

    @property
    def bytes_moved(self) -> int:
        """Each input read once, and each output written once."""
        first = self.width * (2 + 2 + 2 + 1) + self.groups * 4  # x, residual, residual_out, q; scale
        second = self.width2 * (2 + 2)
        return self.rows * (first + second) + 2 * (self.width + self.width2)


CASES = (
    Case(1, 7168),
    Case(32, 128, 7168),
    Case(128, 7168, 7168),
    Case(16384, 1536, 512),
    Case(16384, 5120),
    Case(16384, 7168),
)

# Each width is a new variant to both compilers.
COMPILE_CASES = tuple(Case(128, width) for width in (7168, 5120, 4096, 6144, 3072, 8192, 2560, 3584))

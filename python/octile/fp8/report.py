"""What the pass did."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Entry:
    where: str
    """The module's path if it is known, and the node's name."""
    pattern: str
    outcome: str
    """'fp8', 'fused' (Octile's op, in the model's own type) or 'left'."""
    linears: int = 0
    """The layers that now take its result in FP8."""
    reason: str = ""
    """Why it was left, or why some of its users do not take FP8."""

    def __str__(self) -> str:
        outcomes = {"fp8": f"FP8 into {self.linears} linear", "fused": "fused", "left": "left"}
        return f"{self.where}: {self.pattern}: {outcomes[self.outcome]}" + (f" ({self.reason})" if self.reason else "")


@dataclass
class Report:
    entries: list[Entry] = field(default_factory=list)

    def count(self, outcome: str) -> int:
        return sum(entry.outcome == outcome for entry in self.entries)

    def __str__(self) -> str:
        totals = f"{self.count('fp8')} in FP8, {self.count('fused')} fused, {self.count('left')} left"
        return "\n".join((*map(str, self.entries), totals))

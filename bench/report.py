"""Results as Markdown and as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from bench.results import Results


def save(results: Results, folder: Path) -> None:
    derived = {
        "share_of_copy": results.share_of_copy(),
        "speedups": results.speedups(),
        "first_launch_ms": results.first_launch_summary(),
        "host_ratios": results.host_ratios(),
    }
    (folder / "results.json").write_text(json.dumps(asdict(results) | derived, indent=1) + "\n")
    (folder / "results.md").write_text(markdown(results))


def markdown(results: Results) -> str:
    microseconds = {
        case: {contender: timing.microseconds for contender, timing in timings.items()}
        for case, timings in results.kernels.items()
    }
    launch = {mode: {"octile": times.octile_us, "bare": times.bare_us} for mode, times in results.launch.items()}
    parts = [
        "# fused_rms_fp8_group_quant",
        ", ".join(f"{name}: {value}" for name, value in results.machine.items()),
        f"A 1 GiB copy kernel moves {results.copy.gigabytes_per_second:.0f} GB/s." if results.copy else "",
        _table("Device time, us", microseconds, "{:.2f}"),
        _table("Share of copy", results.share_of_copy(), "{:.1%}"),
        _table("Speed-up", results.speedups(), "{:.2f}x"),
        _table("First launch, ms", results.first_launch_summary(), "{:.2f}"),
        _table("Host time of a warm launch, us", launch, "{:.3f}"),
        _table("Host time", {name: {"ratio": ratio} for name, ratio in results.host_ratios().items()}, "{:.2f}x"),
    ]
    if memory := results.memory:
        parts.append(
            f"Compiling and running adds {memory.peak_mb - memory.before_mb:.0f} MB of host memory at its peak, to the "
            f"{memory.before_mb:.0f} MB of Python and the driver."
        )
    parts.append("\n".join(f"- **Failed:** {name}: {cause}" for name, cause in results.failures.items()))
    return "\n\n".join(part for part in parts if part) + "\n"


def _table(title: str, rows: Mapping[str, Mapping[str, float]], style: str) -> str:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    if not columns:
        return ""
    lines = [[title, *columns], ["---", *["---:"] * len(columns)]]
    for name, row in rows.items():
        lines.append([name, *(style.format(row[column]) if column in row else "" for column in columns)])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)

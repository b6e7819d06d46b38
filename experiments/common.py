"""What the experiments share: their flags, their clock and their output."""

import argparse
import math
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--quick", action="store_true", help="a small run, as a check")
    flags.add_argument("--folder", type=Path, default=Path("experiments/figures"))
    return flags


def best_time(run: Callable[[], Any], repeats: int = 3) -> float:
    """The least wall-clock seconds of `run`, after one call that compiles it."""
    jax.block_until_ready(run())
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(run())
        best = min(best, time.perf_counter() - start)
    return best


def hardware() -> str:
    kind = jax.devices()[0].device_kind
    return f"{kind}, JAX {jax.__version__}, Python {platform.python_version()}"


def cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints Markdown, row by row, ready for the manual."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)


def save_figure(figure: Any, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=110)
    print(f"wrote {folder / name}.png")

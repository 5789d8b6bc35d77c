"""Timing a cohort against single calls, and watching its memory."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mmef
from tooling.benchmark.engine import MODEL, Paths
from tooling.benchmark.memory import peak_gb
from tooling.benchmark.references import ratios_in_turn

CASES = 100


def against_segment(paths: Paths, rounds: int, cases: int = 8) -> dict[str, float]:
    """`mmef.segment` reads the same files, but neither resamples nor writes anything."""
    model = mmef.load_model(MODEL)

    def in_a_batch() -> None:
        with _table_of(paths, cases) as table:
            mmef.batch(model, table, table.parent / "output", device="cpu")

    def one_by_one() -> None:
        for _ in range(cases):
            mmef.segment(model, paths, device="cpu")

    return ratios_in_turn(in_a_batch, one_by_one, rounds)


def cohort(paths: Paths, cases: int = CASES) -> dict[str, float]:
    """Seconds per case."""
    peaks: list[float] = []

    def note(_stage: str, _fraction: float) -> None:
        peaks.append(peak_gb())

    with _table_of(paths, cases) as table:
        output = table.parent / "output"
        started = time.perf_counter()
        done = mmef.batch(MODEL, table, output, device="cpu", progress=note)
        seconds = (time.perf_counter() - started) / cases
        started = time.perf_counter()
        mmef.batch(MODEL, table, output, device="cpu")
        again = (time.perf_counter() - started) / cases
    if len(done.worklist) < cases:
        raise RuntimeError(done.tally)
    return {
        "seconds": seconds,
        "seconds per case to find nothing left to do": again,
        **{f"peak GB after {n} cases": peaks[n] for n in (cases // 5, cases // 2, cases)},
    }


@contextmanager
def _table_of(paths: Paths, cases: int) -> Iterator[Path]:
    """Every case is the same, under a name of its own."""
    files = [str(path.resolve()) for path in paths.values()]
    rows = [["case", *paths], *([str(n), *files] for n in range(cases))]
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "cases.tsv")
        table.write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
        yield table

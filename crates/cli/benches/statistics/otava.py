"""Runs Apache Otava on each series on standard input, a JSON list a line, and times it."""

import json
import sys
import time
from importlib import import_module, metadata

# Otava publishes no types, and the linters need not have it installed.
analysis = import_module("otava.analysis")


def changes(series: list[float]) -> list[int]:
    found, _ = analysis.compute_change_points(series, window_len=50, max_pvalue=0.001)
    return sorted(int(change.index) for change in found)


def main() -> None:
    version = metadata.version("apache-otava")
    for line in sys.stdin:
        series = json.loads(line)
        started = time.perf_counter()
        found = changes(series)
        seconds = time.perf_counter() - started
        print(
            json.dumps({"changes": found, "seconds": seconds, "version": version}),
            flush=True,
        )


if __name__ == "__main__":
    main()

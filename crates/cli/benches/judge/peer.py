"""Times polars on a MangoHud log, inside its process: once for each line on standard input."""

import json
import sys
import time

import polars

LINES_ABOVE_HEADER = 2
HITCH_MS = 33.34


def figures(path: str) -> dict[str, float]:
    """What `pacegate judge` puts in its summary, by the quickest way that polars offers."""
    interval = polars.col("frametime")
    percentiles = {
        # This method is nearest rank.
        f"interval_p{percent}_ms": interval.quantile(percent / 100, "equiprobable")
        for percent in (50, 95, 99)
    }
    query = polars.scan_csv(path, skip_rows=LINES_ABOVE_HEADER).select(
        frames=interval.count(),
        elapsed_seconds=interval.sum() / 1000,
        interval_max_ms=interval.max(),
        hitch_frames=(interval > HITCH_MS).sum(),
        **percentiles,
    )
    return query.collect().row(0, named=True)


def main() -> None:
    for line in sys.stdin:
        started = time.perf_counter()
        summary = figures(line.strip())
        seconds = time.perf_counter() - started
        answer = {"seconds": seconds, "summary": summary, "version": polars.__version__}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()

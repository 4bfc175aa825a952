"""Time the statistics: python -m tests.speed.statistics DIR|synthetic [COPIES [JOBS]]"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipelines.corpus.folder import Dataset, open_dataset
from pipelines.report.counts import count_rows
from pipelines.report.sampled import Sampling, measure_sample


def synthetic(folder, rows=2_850_000, vocabulary=3_000_000, batch=10_000):
    """As many rows and distinct words as DACSA, which memory follows, in texts of six words."""
    rng, files = np.random.default_rng(0), []

    def texts(length):
        numbers = (pa.array(rng.integers(vocabulary, size=batch)) for _ in range(length))
        return pc.binary_join_element_wise(*(n.cast(pa.string()) for n in numbers), " ")

    for start in range(0, rows, batch):
        ids = pa.array(np.arange(start, start + batch)).cast(pa.string())
        number = len(files)
        columns = {"id": ids, "url": ids, "article": texts(6), "summary": texts(2)}
        columns |= {"source": [f"source{number % 21}"] * batch, "language": ["es"] * batch}
        pq.write_table(pa.table(columns), folder / f"{number}.parquet")
        split = "train" if number % 10 else "test"
        files.append({"path": f"{number}.parquet", "language": "es", "split": split, "rows": batch})
    return Dataset(folder, {"files": files, "splits": ["train", "test"]})


def main(dataset, copies=1, jobs=1):
    repeated = Dataset(dataset.folder, dataset.ledger | {"files": dataset.ledger["files"] * copies})
    started, wall = time.process_time(), time.perf_counter()
    total = count_rows(repeated, jobs)["all"]
    seconds = time.process_time() - started if jobs == 1 else time.perf_counter() - wall
    print(f"{total['rows']:,} rows of {total['input']['words_per_row']:.0f} words")
    print(f"{total['input']['vocabulary']:,} distinct words")
    print(f"counts: {total['rows'] / seconds:,.0f} rows a second with {jobs} job(s)")
    started = time.process_time()
    measure_sample(dataset, Sampling(), 1)
    print(f"sampled measures: {time.process_time() - started:.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        name = sys.argv[1]
        chosen = synthetic(Path(scratch)) if name == "synthetic" else open_dataset(name)
        main(chosen, *map(int, sys.argv[2:]))

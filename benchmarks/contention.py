"""Times some one-row appends by pylance, and then counts the rows of each writer."""

import json
import sys
import time

import lance
import pyarrow as pa


def main(url: str, storage: str, count: str) -> None:
    options = json.loads(storage)
    dataset = lance.dataset(url, storage_options=options)
    times = []
    for index in range(int(count)):
        time.sleep(0.3)
        start = time.perf_counter()
        dataset.insert(pa.Table.from_pylist([{"id": -1 - index, "by": "pylance"}], dataset.schema))
        times.append(time.perf_counter() - start)
    writers = (
        lance.dataset(url, storage_options=options).to_table()["by"].value_counts().to_pylist()
    )
    print(json.dumps({"times": times, "rows": {one["values"]: one["counts"] for one in writers}}))


if __name__ == "__main__":
    main(*sys.argv[1:])

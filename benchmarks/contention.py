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
    failures = 0
    for index in range(int(count)):
        time.sleep(0.3)
        start = time.perf_counter()
        row = pa.Table.from_pylist([{"id": -1 - index, "by": "pylance"}], dataset.schema)
        try:
            dataset.insert(row)
        except OSError as error:
            if "Too many concurrent writers" not in str(error):
                raise
            failures += 1
        times.append(time.perf_counter() - start)
    writers = (
        lance.dataset(url, storage_options=options).to_table()["by"].value_counts().to_pylist()
    )
    rows = {one["values"]: one["counts"] for one in writers}
    print(json.dumps({"times": times, "failures": failures, "rows": rows}))


if __name__ == "__main__":
    main(*sys.argv[1:])

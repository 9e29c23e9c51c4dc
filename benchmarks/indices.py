"""pylance's side of the index benchmarks: makes their rows, contends, and checks our indices."""

import json
import sys
from collections.abc import Callable
from typing import Any

import lance
import numpy as np
import pyarrow as pa

DIMENSIONS, CLUSTERS = 384, 200
VOCABULARY, WORDS_EACH = 50_000, 20
APPENDS, APPENDED_ROWS = 10, 10_000
# For each column, pylance's name for its index.
KINDS = {"number": "BTREE", "key": "BTREE", "tag": "BITMAP", "text": "INVERTED", "vec": "IVF_RQ"}


def vectors(rows: int, random: np.random.Generator) -> pa.Array:
    centres = np.random.default_rng(0).normal(size=(CLUSTERS, DIMENSIONS)).astype("float32")
    values = centres[random.integers(CLUSTERS, size=rows)] + random.standard_normal(
        (rows, DIMENSIONS), "float32"
    )
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), DIMENSIONS)


def vocabulary() -> np.ndarray:
    """Words of two to four syllables with English endings, so that the stemmer has work."""
    random = np.random.default_rng(0)
    syllables = [consonant + vowel for consonant in "bcdfghlmnprstv" for vowel in "aeiou"]
    endings = ["", "", "s", "ed", "ing", "ly", "ation", "ness"]
    made = (
        "".join(random.choice(syllables, random.integers(2, 5))) + random.choice(endings)
        for _ in range(VOCABULARY)
    )
    return np.array(["the", "of", "and", "to", *made], dtype=object)


def texts(rows: int, random: np.random.Generator) -> pa.Array:
    """The word of each rank is as rare as that rank is high, as in natural text."""
    ranks = (VOCABULARY ** random.random((rows, WORDS_EACH))).astype(int) - 1
    return pa.array([" ".join(words).capitalize() + "." for words in vocabulary()[ranks]])


COLUMNS: dict[str, Callable[[int, np.random.Generator], Any]] = {
    "number": lambda rows, random: random.integers(2**62, size=rows),
    "key": lambda rows, random: [f"{value:016x}" for value in random.integers(2**63, size=rows)],
    "tag": lambda rows, random: [f"tag {value}" for value in random.integers(100, size=rows)],
    "text": texts,
    "vec": vectors,
}


def table_of(columns: list[str], rows: int, seed: int) -> pa.Table:
    random = np.random.default_rng(seed)
    return pa.table({name: COLUMNS[name](rows, random) for name in columns})


def index(dataset: lance.LanceDataset, spec: dict[str, Any]) -> None:
    for column in spec["columns"]:
        if column == "vec":
            partitions = spec.get("partitions", max(1, dataset.count_rows() // 4096))
            dataset.create_index(column, KINDS[column], num_partitions=partitions, num_bits=5)
        else:
            options = {"with_position": True} if spec.get("positions") else {}
            dataset.create_scalar_index(column, KINDS[column], **options)


def make(folder: str, spec: dict[str, Any]) -> None:
    """Writes the stored rows and those to append as Arrow streams, a batch at a time."""
    for name, rows, seed in [
        ("stored", spec["rows"], 1),
        ("appended", APPENDS * APPENDED_ROWS * spec.get("appends", 0), 1000),
    ]:
        with pa.ipc.new_stream(
            f"{folder}/{name}.arrow", table_of(spec["columns"], 1, 0).schema
        ) as stream:
            for start in range(0, rows, 100_000):
                stream.write_table(
                    table_of(spec["columns"], min(100_000, rows - start), seed + start)
                )


def read(path: str) -> pa.Table:
    return pa.ipc.open_stream(path).read_all()


def contend(spec: dict[str, Any]) -> None:
    """Does the work on each dataset whose path arrives on stdin, and answers with a line."""
    folder = spec["input"].rsplit("/", 1)[0]
    make(folder, spec)
    stored, appended = (
        lance.write_dataset(read(f"{folder}/stored.arrow"), spec["input"]),
        read(f"{folder}/appended.arrow"),
    )
    if spec.get("appends"):
        index(stored, spec)
    print("{}", flush=True)
    for line in sys.stdin:
        path = json.loads(line)["path"]
        if not spec.get("appends"):
            index(lance.dataset(path), spec)
        for start in range(0, len(appended), APPENDED_ROWS):
            lance.write_dataset(
                appended.slice(start, APPENDED_ROWS), path, mode="append"
            ).optimize.optimize_indices()
        print("{}", flush=True)


def fresh(path: str, copy: str, spec: dict[str, Any]) -> lance.LanceDataset:
    """Writes the rows of a dataset again, with indices that pylance builds."""
    dataset = lance.write_dataset(lance.dataset(path).to_table(), copy)
    index(dataset, spec)
    return dataset


def recall(dataset: lance.LanceDataset, queries: np.ndarray, truth: np.ndarray) -> float:
    search = {"column": "vec", "k": 10, "nprobes": 20}
    offsets = np.cumsum([0, *(fragment.physical_rows for fragment in dataset.get_fragments())])
    starts = dict(
        zip((fragment.fragment_id for fragment in dataset.get_fragments()), offsets, strict=False)
    )
    found = 0
    for query, nearest in zip(queries, truth, strict=True):
        rows = dataset.to_table(
            columns=["_distance"], with_row_id=True, nearest={**search, "q": query}
        )["_rowid"]
        found += len(
            {starts[row >> 32] + (row & 0xFFFFFFFF) for row in rows.to_pylist()} & set(nearest)
        )
    return found / truth.size


def check(path: str, spec: dict[str, Any]) -> None:
    """Our indices cover every row, and find what those do that pylance builds on the same rows."""
    ours, theirs = lance.dataset(path), fresh(path, f"{path}-fresh", spec)
    assert [one.num_rows_indexed for one in ours.describe_indices()] == [ours.count_rows()] * len(
        spec["columns"]
    )
    for column in spec["columns"]:
        value = ours.take([4321], [column])[column][0].as_py()
        if column == "vec":
            stored = (
                ours.to_table([column])[column]
                .combine_chunks()
                .flatten()
                .to_numpy()
                .reshape(-1, DIMENSIONS)
            )
            queries = np.stack(
                vectors(300, np.random.default_rng(7)).to_numpy(zero_copy_only=False)
            )
            truth = np.argsort((stored**2).sum(axis=1) - 2 * queries @ stored.T, axis=1)[:, :10]
            recalls = [recall(dataset, queries, truth) for dataset in (ours, theirs)]
            print(f"  recall {recalls[0]:.3f}, and pylance's {recalls[1]:.3f}", file=sys.stderr)
            assert recalls[0] >= recalls[1] - 0.02
        elif column == "text":
            best = [
                one.to_table(["_score"], full_text_query=value, limit=50)["_score"]
                for one in (ours, theirs)
            ]
            assert np.allclose(*best, rtol=1e-4)
        else:
            assert ours.count_rows(f"{column} <= {value!r}") == theirs.count_rows(
                f"{column} <= {value!r}"
            )


if __name__ == "__main__":
    command, *paths, given = sys.argv[1:]
    {"make": make, "contend": contend, "check": check, "fresh": fresh}[command](
        *paths, json.loads(given)
    )

"""pylance's side of the changes in place: makes their input, contends, and checks ours."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROWS, CHANGED, CHUNKS, DIMENSIONS = 200_000, 20_000, 10, 384


def documents(ids: np.ndarray, lsn: np.ndarray | int, seed: int) -> pa.Table:
    """Rows with 2 KB of text each. Ten consecutive ids are the chunks of one document."""
    random = np.random.default_rng(seed)
    words = np.random.default_rng(0).integers(97, 123, (20_000, 8), dtype=np.uint8)
    words[:, 7] = ord(" ")
    picks = (random.random(len(ids) * 256, np.float32) ** 3 * len(words)).astype(np.int32)
    texts = words.view(np.uint64).ravel()[picks].view("S2048")
    columns = {"id": ids, "doc": ids // CHUNKS, "lsn": np.zeros_like(ids) + lsn}
    return pa.table(
        {name: pa.array(values, pa.int32()) for name, values in columns.items()}
        | {"score": random.random(len(ids)), "text": pa.array(texts).cast(pa.string())}
    )


def source_of(work: str) -> pa.Table:
    random = np.random.default_rng(1)
    if work == "fill":
        values = random.random(1024 * DIMENSIONS, np.float32)
        return pa.table({"vector": pa.FixedSizeListArray.from_arrays(values, DIMENSIONS)})
    if work.startswith("patch"):
        ids = random.choice(ROWS, int(work.split("-")[1]), replace=False)
        return pa.table({"id": pa.array(ids, pa.int32()), "score": random.random(len(ids))})
    if work == "replace":
        docs = random.choice(ROWS // CHUNKS, CHANGED // CHUNKS, replace=False)
        return documents((docs[:, None] * CHUNKS + np.arange(CHUNKS - 1)).ravel(), 6, 2)
    # A tenth of the events are new keys, a tenth are too old, and a tenth are deletes.
    ids = random.choice(ROWS * 11 // 10, CHANGED, replace=False)
    events = documents(ids, np.where(random.random(CHANGED) < 0.1, 4, 6), 2)
    return events.append_column("gone", pa.array(random.random(CHANGED) < 0.1))


def stored() -> pa.Table:
    return documents(np.arange(ROWS), 5, 1)


def change(dataset: lance.LanceDataset, work: str, source: pa.Table, mode: str | None) -> None:
    if work == "fill":
        vectors = source.to_batches()[0]

        @lance.batch_udf(output_schema=source.schema)
        def embed(batch: pa.RecordBatch) -> pa.RecordBatch:
            return vectors.slice(0, batch.num_rows)

        dataset.add_columns(embed, read_columns=["id"], batch_size=len(vectors))
        return
    merge = dataset.merge_insert("id")
    if work.startswith("patch"):
        (merge.write_mode(mode) if mode else merge).when_matched_update_all().execute(source)
    elif work == "replace":
        docs = ",".join(map(str, pc.unique(source["doc"]).to_pylist()))
        merge.when_matched_update_all().when_not_matched_insert_all()
        merge.when_not_matched_by_source_delete(f"doc IN ({docs})").execute(source)
    else:
        # One merge_insert cannot both update and delete its matches.
        merge.when_matched_update_all("source.lsn > target.lsn").when_not_matched_insert_all()
        merge.execute(source.filter(~pc.field("gone")).drop_columns("gone"))
        gone = source.filter(pc.field("gone") & (pc.field("lsn") > 5))["id"]
        dataset.delete(f"id IN ({','.join(map(str, gone.to_pylist()))})")


def make(folder: str, work: str) -> None:
    """Writes the stored rows and the source as Arrow files."""
    for name, table in {"stored": stored(), "source": source_of(work)}.items():
        with pa.ipc.new_file(Path(folder, f"{name}.arrow"), table.schema) as writer:
            writer.write_table(table)


def check(path: str, work: str) -> None:
    """Fails unless the dataset holds what pylance makes of the same change."""
    theirs = lance.write_dataset(stored(), f"memory://{work}")
    change(theirs, work, source_of(work), None)
    if not lance.dataset(path).to_table().sort_by("id").equals(theirs.to_table().sort_by("id")):
        sys.exit(f"{path} does not hold the right rows")


def contend(given: str) -> None:
    """Makes the change for each path that arrives on stdin, and answers with a line."""
    spec = json.loads(given)
    lance.write_dataset(stored(), spec["input"])
    source = source_of(spec["work"])
    print("{}", flush=True)
    for line in sys.stdin:
        change(lance.dataset(json.loads(line)["path"]), spec["work"], source, spec.get("mode"))
        print("{}", flush=True)


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"make": make, "check": check, "contend": contend}
    commands[sys.argv[1]](*sys.argv[2:])

"""The checks of the model test of indices, after each of its steps."""

import json

import lance
import pyarrow as pa
from index_checks import check_filters, check_scores, recall, scores, segments
from lance.file import LanceFileReader

# For each dataset, the text that each row address was last seen to have.
texts = {}
# For each full-text segment, the addresses and texts of its documents.
documents = {}


def documents_of(ds, storage, segment, known):
    """A segment's documents as they were when it was first seen, deleted ones included."""
    if segment.uuid not in documents:
        read = lambda name: LanceFileReader(f"{ds.uri}/_indices/{segment.uuid}/{name}", storage)  # noqa: E731
        parts = json.loads(read("metadata.lance").metadata().schema.metadata[b"partitions"])
        tables = [read(f"part_{part}_docs.lance").read_all().to_table() for part in parts]
        addresses = [address for table in tables for address in table["_rowid"].to_pylist()]
        documents[segment.uuid] = [(address, known.get(address)) for address in addresses]
    return documents[segment.uuid]


def check_text(ds, storage, scratch, words):
    """Scores depend on the deleted documents that an index still holds, so pylance indexes those
    too, and then deletes them."""
    rows = ds.to_table(columns=["id", "text"], with_row_address=True).to_pylist()
    known = texts.setdefault(ds.uri, {})
    known.update({row["_rowaddr"]: row["text"] for row in rows})
    for word in words:
        assert sorted(scores(ds, word)) == sorted(
            row["id"] for row in rows if word in (row["text"] or "").split()
        )

    live = {row["_rowaddr"]: row["id"] for row in rows}
    indexed, covered = [], set()
    for segment in segments(ds, "text_idx"):
        covered |= set(segment.fragment_ids)
        for address, text in documents_of(ds, storage, segment, known):
            is_live = address in live and address >> 32 in segment.fragment_ids
            indexed.append({"id": live[address] if is_live else -1, "text": text})
    schema = pa.schema({"id": pa.int32(), "text": pa.string()})
    theirs = lance.write_dataset(pa.Table.from_pylist(indexed, schema), scratch, mode="overwrite")
    theirs.create_scalar_index("text", "INVERTED")
    theirs.delete("id = -1")
    outside = [row for row in rows if row["_rowaddr"] >> 32 not in covered]
    if outside:
        theirs = lance.write_dataset(pa.Table.from_pylist(outside, schema), scratch, mode="append")
    check_scores(ds, theirs, [*words, " ".join(words)])


def check(ds, storage, scratch, n, words):
    """Checks filters and text searches. Returns the recall of our vector index and of pylance's."""
    check_filters(
        ds,
        [
            f"n = {n}",
            f"n < {n}",
            "n IS NULL",
            "tag = 't1'",
            "tag IS NULL",
            f"tag != 't2' AND n > {n}",
        ],
    )
    check_text(ds, storage, scratch, words)
    table = ds.to_table(columns=["id", "vec"])
    theirs = lance.write_dataset(table, scratch, mode="overwrite")
    theirs.create_index("vec", "IVF_RQ", num_partitions=4)
    vectors = table["vec"].drop_null().combine_chunks()
    queries = vectors.take(list(range(0, len(vectors), len(vectors) // 20)))
    search = {"nprobes": 99, "refine_factor": 2}
    return {
        name: recall(one, "vec", "l2", queries, **search)
        for name, one in [("ours", ds), ("theirs", theirs)]
    }

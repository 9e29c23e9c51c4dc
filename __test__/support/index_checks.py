"""What the tests of indices ask of pylance."""

import glob
import os

import lance
import numpy as np
import pyarrow as pa
from lance.file import LanceFileReader


def segments(ds, name):
    return next(index for index in ds.describe_indices() if index.name == name).segments


def read_file(ds, segment, name):
    """A file of a segment on disk, as a table."""
    return LanceFileReader(f"{ds.uri}/_indices/{segment.uuid}/{name}").read_all().to_table()


def file_names(ds, segment):
    return sorted(map(os.path.basename, glob.glob(f"{ds.uri}/_indices/{segment.uuid}/*")))


def ids(ds, **query):
    return sorted(ds.to_table(columns=["id"], **query)["id"].to_pylist())


def check_filters(ds, filters):
    """Each filter uses an index, and finds what a scan finds. Returns how many rows that is."""
    counts = []
    for condition in filters:
        plan = ds.scanner(columns=["id"], filter=condition).explain_plan()
        assert "ScalarIndexQuery" in plan, f"{condition} uses no index: {plan}"
        found = ids(ds, filter=condition)
        assert found == ids(ds, filter=condition, use_scalar_index=False), (
            f"{condition} differs from a scan"
        )
        counts.append(len(found))
    return counts


def scores(ds, query):
    rows = ds.to_table(columns=["id", "_score"], full_text_query=query).to_pylist()
    assert len({row["id"] for row in rows}) == len(rows), f"{query} finds a row twice"
    return {row["id"]: row["_score"] for row in rows}


def check_scores(ours, theirs, queries):
    """Both datasets give each query the same rows and scores. Returns how many rows that is."""
    counts = []
    for query in queries:
        found, expected = scores(ours, query), scores(theirs, query)
        assert found.keys() == expected.keys(), (
            f"{query}: {sorted(found.keys() ^ expected.keys())[:9]} differ"
        )
        assert np.allclose([found[id] for id in expected], list(expected.values()), rtol=1e-4), (
            f"{query} scores"
        )
        best = ours.to_table(columns=["_score"], full_text_query=query, limit=5)[
            "_score"
        ].to_pylist()
        assert np.allclose(best, sorted(expected.values(), reverse=True)[:5], rtol=1e-4), (
            f"{query} best"
        )
        counts.append(len(found))
    return counts


def clustered(rows, dimensions, seed=0, kind="float32"):
    """Vectors around 40 centres, of lengths that vary. Every seed has the same centres."""
    centres = np.random.default_rng(99).normal(size=(40, dimensions))
    random = np.random.default_rng(seed)
    values = centres[random.integers(40, size=rows)] + random.normal(size=(rows, dimensions)) * 0.6
    values *= random.uniform(0.7, 1.3, size=(rows, 1))
    return pa.FixedSizeListArray.from_arrays(pa.array(values.astype(kind).ravel()), dimensions)


def recall(ds, column, metric, queries, k=10, **search):
    """The share of each query's `k` nearest rows that a search through the index finds."""
    table = ds.to_table(columns=["id", column], filter=f"{column} IS NOT NULL")
    vectors = np.stack(table[column].to_numpy()).astype("float64")
    lengths = np.linalg.norm(vectors, axis=1)
    found = 0
    for query in queries.to_numpy(zero_copy_only=False):
        products = vectors @ query.astype("float64")
        distances = {
            "l2": lengths**2 - 2 * products,
            "cosine": -products / lengths,
            "dot": -products,
        }[metric]
        nearest = {"column": column, "q": query, "k": k, "metric": metric, **search}
        got = ds.to_table(columns=["id", "_distance"], nearest=nearest)["id"].to_pylist()
        assert len(set(got)) == len(got), "a search finds a row twice"
        found += len(set(got) & set(table["id"].take(np.argsort(distances)[:k]).to_pylist()))
    assert "ANNSubIndex" in ds.scanner(columns=["id"], nearest=nearest).explain_plan()
    return found / len(queries) / min(k, len(table))


def twin(ds, path):
    """A dataset with the same rows and no index."""
    return lance.write_dataset(ds.to_table(), path, mode="overwrite")

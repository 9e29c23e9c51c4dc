"""Reads shards that Node made into NumPy arrays in Ray tasks, and fits a linear model to them.

    // in Node
    fs.writeFileSync('shards.json', JSON.stringify(await dataset.shards({ count: 8 })));

    python examples/train_on_shards.py shards.json vector label

It needs pylance and Ray, and finds the cluster as `ray.init` does, such as by RAY_ADDRESS.
"""

import json
import sys
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray

Shard = dict[str, Any]


def read_shard(shard: Shard, columns: list[str]) -> pa.Table:
    if shard["format"] != 1:
        raise ValueError(f"This reads shards of format 1, not {shard['format']}.")
    dataset = lance.dataset(shard["location"], version=shard["version"])
    key = shard.get("key")
    wanted = list(dict.fromkeys([*columns, *([key["column"]] if key else [])]))
    table = dataset.to_table(columns=wanted, offset=shard["offset"], limit=shard["limit"])
    return (table.filter(in_range(table[key["column"]], key)) if key else table).select(columns)


def in_range(values: pa.ChunkedArray, key: Shard) -> pa.ChunkedArray:
    """Nulls belong to the first range, and NaN to the last."""

    def is_below(bound: str | float) -> pa.ChunkedArray:
        return pc.fill_null(pc.less(values, scalar_of(bound, values.type)), True)

    below = is_below(key["lt"]) if "lt" in key else pc.or_(values.is_null(), values.is_valid())
    return pc.and_not(below, is_below(key["gte"])) if "gte" in key else below


def scalar_of(bound: str | float, kind: pa.DataType) -> pa.Scalar:
    if pa.types.is_temporal(kind) or pa.types.is_integer(kind):
        return pa.scalar(int(bound), kind)
    if pa.types.is_floating(kind):
        return pa.scalar(float(bound))
    if "binary" in str(kind):
        return pa.scalar(bytes.fromhex(str(bound)), kind)
    return pa.scalar(bound).cast(kind)


@ray.remote
def normal_equations(shard: Shard, features: str, label: str) -> tuple[np.ndarray, np.ndarray, int]:
    table = read_shard(shard, [features, label])
    width = table.schema.field(features).type.list_size
    x = table[features].combine_chunks().flatten().to_numpy().astype(np.float64).reshape(-1, width)
    return x.T @ x, x.T @ table[label].to_numpy(), len(x)


def main(path: str, features: str, label: str) -> None:
    shards = json.loads(Path(path).read_text("utf-8"))
    parts = ray.get([normal_equations.remote(shard, features, label) for shard in shards])
    xx, xy, rows = (sum(terms) for terms in zip(*parts, strict=True))
    print(json.dumps({"rows": rows, "weights": np.linalg.solve(xx, xy).round(6).tolist()}))


if __name__ == "__main__":
    ray.init(logging_level="ERROR", log_to_driver=False)
    main(*sys.argv[1:])

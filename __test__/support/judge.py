"""Runs Python for the tests: each line of stdin is a function body and its arguments, as JSON."""

import datetime
import decimal
import json
import math
import struct
import sys
import textwrap
import traceback

import lance
import lance.file
import numpy as np
import pyarrow as pa


def float_bits(value):
    return "NaN" if math.isnan(value) else struct.pack(">d", value).hex()


def exact(array):
    """An array's values in a form that JSON carries without loss; see `Sample` in samples.ts."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        values = exact(array.storage)
        is_json = kind.extension_name == "arrow.json"
        return [json.loads(text) if is_json and text is not None else text for text in values]
    if pa.types.is_dictionary(kind):
        return exact(array.dictionary_decode())
    if pa.types.is_nested(kind):
        valid = array.is_valid().to_pylist()
        return [value if ok else None for value, ok in zip(nested(array), valid, strict=True)]
    if pa.types.is_temporal(kind):
        return exact(array.view(pa.int32() if kind.bit_width == 32 else pa.int64()))
    return [None if value is None else exact_leaf(value) for value in array.to_pylist()]


def decimal_text(value):
    if not isinstance(value, decimal.Decimal):
        raise TypeError(f"JSON cannot hold {value!r}")
    return format(value, "f")


def exact_leaf(value):
    if isinstance(value, bool | str):
        return value
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, decimal.Decimal):
        return decimal_text(value)
    return str(value) if isinstance(value, int) else float_bits(float(value))


def nested(array):
    kind, rows = array.type, range(len(array))
    if pa.types.is_struct(kind):
        fields = [(field.name, exact(array.field(index))) for index, field in enumerate(kind)]
        return [{name: values[row] for name, values in fields} for row in rows]
    items = exact(array.values)
    if pa.types.is_fixed_size_list(kind):
        offsets = [(array.offset + row) * kind.list_size for row in range(len(array) + 1)]
    else:
        offsets = array.offsets.to_pylist()
    if pa.types.is_map(kind):
        items = [list(entry.values()) for entry in items]
    return [items[offsets[row] : offsets[row + 1]] for row in rows]


def exact_rows(table):
    return [row for batch in table.to_batches() for row in exact(batch.to_struct_array())]


def ipc(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


SCOPE = {
    "lance": lance,
    "pa": pa,
    "np": np,
    "datetime": datetime,
    "Decimal": decimal.Decimal,
    "exact_rows": exact_rows,
    "ipc": ipc,
}

for line in sys.stdin:
    request = json.loads(line)
    body = textwrap.indent(textwrap.dedent(request["code"]), "    ")
    try:
        scope = SCOPE | request["arguments"]
        exec(f"def main():\n{body}", scope)
        answer = json.dumps({"value": scope["main"]()}, default=decimal_text)
    except BaseException:
        answer = json.dumps({"error": traceback.format_exc()})
    print(answer, flush=True)

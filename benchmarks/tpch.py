"""TPC-H for the benchmarks: makes its tables, runs datafusion-python, and checks our answers."""

import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import datafusion

QUERIES = Path(__file__).with_name("tpch.sql").read_text().split(";\n")[:-1]


def make(folder: str) -> None:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "-s", "1", f"--output-dir={folder}"], check=True)


def context(folder: str) -> datafusion.SessionContext:
    session = datafusion.SessionContext()
    for file in Path(folder).glob("*.parquet"):
        session.register_parquet(file.stem, str(file))
    return session


def contend(folder: str) -> None:
    """Runs all queries for each line of stdin, and answers with a line."""
    session = context(folder)
    print("{}", flush=True)
    for _ in sys.stdin:
        for query in QUERIES:
            session.sql(query).collect()
        print("{}", flush=True)


def check(folder: str, answers: str) -> None:
    """Fails unless the file holds DataFusion's answers, whose `0.2 * x` is a float."""

    def is_same(ours: object, theirs: object) -> bool:
        if isinstance(theirs, float | Decimal):
            return abs(float(str(ours)) - float(theirs)) < 1e-5
        return str(ours).removesuffix("T00:00:00.000Z") == str(theirs)

    session = context(folder)
    for number, (query, ours) in enumerate(
        zip(QUERIES, json.loads(Path(answers).read_text()), strict=True), 1
    ):
        theirs = [value for row in session.sql(query).to_pylist() for value in row.values()]
        if len(ours) != len(theirs) or not all(map(is_same, ours, theirs)):
            sys.exit(f"Query {number} has another answer than DataFusion gives")


if __name__ == "__main__":
    {"make": make, "contend": contend, "check": check}[sys.argv[1]](*sys.argv[2:])

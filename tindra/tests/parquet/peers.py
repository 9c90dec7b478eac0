"""Writes one table with pyarrow, DuckDB, Polars and Spark, or prints what two of them read.

Usage: peers.py write FOLDER, or peers.py read pyarrow|duckdb FOLDER.
"""

import json
import os
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

ROWS = 3000
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "small": pa.int16(),
        "name": pa.string(),
        "share": pa.float64(),
        "is_new": pa.bool_(),
        "price": pa.decimal128(9, 2),
        "wide": pa.decimal128(30, 6),
        "day": pa.date32(),
        "seen": pa.timestamp("us", "UTC"),
        "blob": pa.binary(),
        "size": pa.string(),
        "place": pa.struct({"x": pa.int32(), "tags": pa.list_(pa.string())}),
        "counts": pa.map_(pa.string(), pa.int32()),
        "year": pa.int32(),
    }
)


def row(n: int) -> dict[str, Any]:
    """As `peers.rs` has it."""
    return {
        "id": n,
        "small": -n,
        "name": None if n % 3 == 0 else f"é{n}",
        "share": n / 8,
        "is_new": n % 2 == 0,
        "price": Decimal(n - 50) / 100,
        "wide": Decimal(n) * 10**18 + Decimal("0.000001"),
        "day": date(1970, 1, 1) + timedelta(days=n - 1000),
        "seen": datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=(n - 9) * (10**12 + 1)),
        "blob": b"\xff" * (n % 3),
        "size": ["Small", "Large"][n % 2],
        "place": None if n % 5 == 0 else {"x": n, "tags": ["t", None][: n % 3]},
        "counts": [("a", n), ("b", None)][: n % 3],
        "year": 2024 + n // 2000,
    }


def by_pyarrow(table: Any, folder: Path) -> None:
    delta = {"id": "DELTA_BINARY_PACKED", "name": "DELTA_BYTE_ARRAY", "share": "BYTE_STREAM_SPLIT"}
    delta["blob"] = "DELTA_LENGTH_BYTE_ARRAY"
    styles: dict[str, dict[str, Any]] = {
        **{codec: {"compression": codec} for codec in ["none", "gzip", "brotli", "lz4", "zstd"]},
        "int96": {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False},
        "delta": {"use_dictionary": False, "column_encoding": delta, "data_page_version": "2.0"},
        "small": {"row_group_size": 700, "data_page_size": 200, "write_batch_size": 50},
        "checked": {"write_page_checksum": True, "store_decimal_as_integer": True},
    }
    for name, style in styles.items():
        pq.write_table(table, folder / f"pyarrow-{name}.parquet", **style)
    pq.write_to_dataset(table, folder / "pyarrow-folders", partition_cols=["year"])


def by_duckdb(table: Any, folder: Path) -> None:
    styles = {"v1": "", "v2": ", PARQUET_VERSION V2, COMPRESSION zstd"}
    styles["folders"] = ", PARTITION_BY (year)"
    with duckdb.connect() as database:
        database.register("rows", table)
        for name, style in styles.items():
            path = str(folder / f"duckdb-{name}")
            database.execute(f"COPY rows TO ? (FORMAT parquet{style})", [path])
        # The differences of these need 33 bits.
        numbers = "SELECT (range * 2654435761 % 4294967296)::UINTEGER FROM range(1000)"
        path = str(folder / ".leaps.parquet")
        database.execute(f"COPY ({numbers}) TO ? (FORMAT parquet, PARQUET_VERSION V2)", [path])


def by_polars(table: Any, folder: Path) -> None:
    import polars as pl

    frame = pl.DataFrame(table).with_columns(pl.col("size").cast(pl.Categorical))
    frame.write_parquet(folder / "polars.parquet")
    nanos = frame.with_columns(pl.col("seen").dt.cast_time_unit("ns"))
    nanos.write_parquet(folder / "polars-folders", partition_by="year")


def by_spark(folder: Path) -> None:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    spark = builder.config("spark.sql.warehouse.dir", str(folder / ".warehouse")).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    frame = spark.read.parquet(str(folder / "pyarrow-none.parquet"))
    frame.write.partitionBy("year").parquet(str(folder / "spark-folders"))
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
    frame.write.parquet(str(folder / "spark-legacy"))
    spark.stop()


def write(folder: Path) -> None:
    table = pa.Table.from_pylist([row(n) for n in range(ROWS)], SCHEMA)
    for writer in [by_pyarrow, by_duckdb, by_polars]:
        writer(table, folder)
    by_spark(folder)


def plain(value: Any, kind: Any) -> Any:
    """A value as serde would write it in JSON."""
    if value is None:
        return None
    if pa.types.is_map(kind):
        return {key: plain(item, kind.item_type) for key, item in value}
    if pa.types.is_list(kind):
        return [plain(item, kind.value_type) for item in value]
    if pa.types.is_struct(kind):
        return plain_fields(value, kind)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date | time):
        return value.isoformat()
    return list(value) if isinstance(value, bytes) else value


def plain_fields(values: dict[str, Any], fields: Any) -> Any:
    found = {field.name: plain(values[field.name], field.type) for field in fields}
    if (variant := found.get("_variant")) is not None:
        return {variant: found[variant]} if variant in found else variant
    return list(found.values()) if "_1" in found else found


def read(engine: str, folder: str) -> None:
    if engine == "pyarrow":
        table = pyarrow.dataset.dataset(folder, partitioning="hive").to_table()
    else:
        database = duckdb.connect().execute("SET TimeZone = 'UTC'")
        files = database.read_parquet(f"{folder}/**/*.parquet", hive_partitioning=True)
        table = files.to_arrow_table()
    for values in table.to_pylist():
        print(json.dumps(plain_fields(values, table.schema)))


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        read(*sys.argv[2:])

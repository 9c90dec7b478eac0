"""One TPC-H query on DuckDB, DataFusion or Polars, on two threads.

Usage: engines.py ENGINE QUERY DIR. Prints the result as CSV, and to standard error the seconds from
opening the engine to having the rows. Python's start and the imports are not counted.
"""

import csv
import os
import sys
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

THREADS = 2
Rows = list[tuple[Any, ...]]

SQL = {
    1: """
        SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty,
            sum(l_extendedprice) AS sum_base_price,
            sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge,
            avg(l_quantity) AS avg_qty, avg(l_extendedprice) AS avg_price,
            avg(l_discount) AS avg_disc, count(*) AS count_order
        FROM lineitem WHERE l_shipdate <= DATE '1998-09-02'
        GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus""",
    3: """
        SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue,
            o_orderdate, o_shippriority
        FROM customer, orders, lineitem
        WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
            AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY l_orderkey, o_orderdate, o_shippriority
        ORDER BY revenue DESC, o_orderdate LIMIT 10""",
    5: """
        SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS revenue
        FROM customer, orders, lineitem, supplier, nation, region
        WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey
            AND c_nationkey = s_nationkey AND s_nationkey = n_nationkey
            AND n_regionkey = r_regionkey AND r_name = 'ASIA'
            AND o_orderdate >= DATE '1994-01-01' AND o_orderdate < DATE '1995-01-01'
        GROUP BY n_name ORDER BY revenue DESC""",
    6: """
        SELECT sum(l_extendedprice * l_discount) AS revenue FROM lineitem
        WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
            AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
    13: """
        SELECT c_count, count(*) AS custdist
        FROM (SELECT c_custkey, count(o_orderkey) AS c_count
            FROM customer LEFT OUTER JOIN orders
                ON c_custkey = o_custkey AND o_comment NOT LIKE '%special%requests%'
            GROUP BY c_custkey) AS c_orders
        GROUP BY c_count ORDER BY custdist DESC, c_count DESC""",
    18: """
        SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) AS sum_qty
        FROM customer, orders, lineitem
        WHERE o_orderkey IN (
                SELECT l_orderkey FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > 300)
            AND c_custkey = o_custkey AND o_orderkey = l_orderkey
        GROUP BY c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice
        ORDER BY o_totalprice DESC, o_orderdate LIMIT 100""",
}

# A CSV file's types are given, so that no engine guesses them, and all add exactly.
COLUMNS = {
    "lineitem": "l_orderkey:key l_partkey:key l_suppkey:key l_linenumber:int l_quantity:money "
    "l_extendedprice:money l_discount:money l_tax:money l_returnflag:text l_linestatus:text "
    "l_shipdate:date l_commitdate:date l_receiptdate:date l_shipinstruct:text l_shipmode:text "
    "l_comment:text",
    "orders": "o_orderkey:key o_custkey:key o_orderstatus:text o_totalprice:money o_orderdate:date "
    "o_orderpriority:text o_clerk:text o_shippriority:int o_comment:text",
    "customer": "c_custkey:key c_name:text c_address:text c_nationkey:key c_phone:text "
    "c_acctbal:money c_mktsegment:text c_comment:text",
    "supplier": "s_suppkey:key s_name:text s_address:text s_nationkey:key s_phone:text "
    "s_acctbal:money s_comment:text",
    "nation": "n_nationkey:key n_name:text n_regionkey:key n_comment:text",
    "region": "r_regionkey:key r_name:text r_comment:text",
}
SQL_TYPES = {
    "key": "BIGINT",
    "int": "INTEGER",
    "money": "DECIMAL(15, 2)",
    "date": "DATE",
    "text": "VARCHAR",
}


def typed(table: str, types: dict[str, Any]) -> dict[str, Any]:
    pairs = (column.split(":") for column in COLUMNS[table].split())
    return {name: types[kind] for name, kind in pairs}


def tables_of(query: int, folder: Path) -> dict[str, Path]:
    suffix = ".parquet" if (folder / "lineitem.parquet").exists() else ".csv"
    words = SQL[query].replace(",", " ").split()
    return {table: folder / f"{table}{suffix}" for table in COLUMNS if table in words}


def on_duckdb(query: int, tables: dict[str, Path]) -> Callable[[], Rows]:
    import duckdb

    def run() -> Rows:
        connection = duckdb.connect(config={"threads": THREADS})
        connection.execute("SET enable_progress_bar = false")
        for table, path in tables.items():
            if path.suffix == ".parquet":
                scan = connection.read_parquet(str(path))
            else:
                columns = typed(table, SQL_TYPES)
                scan = connection.read_csv(
                    str(path), header=True, columns=columns, auto_detect=False
                )
            scan.create_view(table)
        rows: Rows = connection.execute(SQL[query]).fetchall()
        return rows

    return run


def on_datafusion(query: int, tables: dict[str, Path]) -> Callable[[], Rows]:
    import datafusion
    import pyarrow as pa

    types = {"key": pa.int64(), "int": pa.int32(), "money": pa.decimal128(15, 2)}
    types |= {"date": pa.date32(), "text": pa.string()}

    def run() -> Rows:
        config = datafusion.SessionConfig().with_target_partitions(THREADS)
        context = datafusion.SessionContext(config)
        for table, path in tables.items():
            if path.suffix == ".parquet":
                context.register_parquet(table, str(path))
            else:
                context.register_csv(table, str(path), schema=pa.schema(typed(table, types)))
        return [tuple(row.values()) for row in context.sql(SQL[query]).to_pylist()]

    return run


def on_polars(query: int, tables: dict[str, Path]) -> Callable[[], Rows]:
    os.environ["POLARS_MAX_THREADS"] = str(THREADS)
    import polars as pl
    from polars import col

    types: dict[str, Any] = {"key": pl.Int64, "int": pl.Int32, "money": pl.Decimal(15, 2)}
    types |= {"date": pl.Date, "text": pl.String}

    def scan(table: str) -> Any:
        if tables[table].suffix == ".parquet":
            return pl.scan_parquet(tables[table])
        return pl.scan_csv(tables[table], schema=typed(table, types))

    # A product keeps the larger scale of its factors, so the price is widened first.
    price, discount = col("l_extendedprice").cast(pl.Decimal(38, 6)), col("l_discount")
    revenue = price * (1 - discount)
    year_1994 = (date(1994, 1, 1), date(1995, 1, 1), "left")

    def pricing_summary() -> Any:
        totals = [col("l_quantity"), col("l_extendedprice"), revenue, revenue * (1 + col("l_tax"))]
        means = [col("l_quantity"), col("l_extendedprice"), discount]
        results = [*(it.sum() for it in totals), *(it.mean() for it in means), pl.len()]
        return (
            scan("lineitem")
            .filter(col("l_shipdate") <= date(1998, 9, 2))
            .group_by("l_returnflag", "l_linestatus")
            .agg(result.alias(str(position)) for position, result in enumerate(results))
            .sort("l_returnflag", "l_linestatus")
        )

    def shipping_priority() -> Any:
        orders = scan("orders").filter(col("o_orderdate") < date(1995, 3, 15))
        items = scan("lineitem").filter(col("l_shipdate") > date(1995, 3, 15))
        return (
            scan("customer")
            .filter(col("c_mktsegment") == "BUILDING")
            .join(orders, left_on="c_custkey", right_on="o_custkey")
            .join(items, left_on="o_orderkey", right_on="l_orderkey")
            .group_by("o_orderkey", "o_orderdate", "o_shippriority")
            .agg(revenue=revenue.sum())
            .select("o_orderkey", "revenue", "o_orderdate", "o_shippriority")
            .sort(["revenue", "o_orderdate"], descending=[True, False])
            .head(10)
        )

    def local_supplier_volume() -> Any:
        orders = scan("orders").filter(col("o_orderdate").is_between(*year_1994))
        ours, theirs = ["l_suppkey", "n_nationkey"], ["s_suppkey", "s_nationkey"]
        return (
            scan("region")
            .filter(col("r_name") == "ASIA")
            .join(scan("nation"), left_on="r_regionkey", right_on="n_regionkey")
            .join(scan("customer"), left_on="n_nationkey", right_on="c_nationkey")
            .join(orders, left_on="c_custkey", right_on="o_custkey")
            .join(scan("lineitem"), left_on="o_orderkey", right_on="l_orderkey")
            .join(scan("supplier"), left_on=ours, right_on=theirs)
            .group_by("n_name")
            .agg(revenue=revenue.sum())
            .sort("revenue", descending=True)
        )

    def revenue_change() -> Any:
        conditions = [
            col("l_shipdate").is_between(*year_1994),
            discount.is_between(0.05, 0.07),
            col("l_quantity") < 24,
        ]
        return scan("lineitem").filter(conditions).select((price * discount).sum())

    def customer_distribution() -> Any:
        orders = scan("orders").filter(~col("o_comment").str.contains("special.*requests"))
        return (
            scan("customer")
            .join(orders, left_on="c_custkey", right_on="o_custkey", how="left")
            .group_by("c_custkey")
            .agg(c_count=col("o_orderkey").count())
            .group_by("c_count")
            .len()
            .sort(["len", "c_count"], descending=True)
        )

    def large_volume_customers() -> Any:
        quantities = scan("lineitem").group_by("l_orderkey").agg(col("l_quantity").sum())
        large = quantities.filter(col("l_quantity") > 300)
        return (
            scan("orders")
            .join(large, left_on="o_orderkey", right_on="l_orderkey")
            .join(scan("customer"), left_on="o_custkey", right_on="c_custkey")
            .select(
                "c_name", "o_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "l_quantity"
            )
            .sort(["o_totalprice", "o_orderdate"], descending=[True, False])
            .head(100)
        )

    plans = {
        1: pricing_summary,
        3: shipping_priority,
        5: local_supplier_volume,
        6: revenue_change,
        13: customer_distribution,
        18: large_volume_customers,
    }

    def run() -> Rows:
        rows: Rows = plans[query]().collect(engine="streaming").rows()
        return rows

    return run


ENGINES = {"DuckDB": on_duckdb, "DataFusion": on_datafusion, "Polars": on_polars}


def main(engine: str, query: int, folder: Path) -> None:
    run = ENGINES[engine](query, tables_of(query, folder))
    start = time.perf_counter()
    rows = run()
    print(time.perf_counter() - start, file=sys.stderr)
    csv.writer(sys.stdout).writerows(rows)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))

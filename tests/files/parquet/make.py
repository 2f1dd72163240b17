"""Writes the Parquet samples beside it, in types that DuckDB cannot write. It needs pyarrow."""
import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def write(name, metadata=None, **columns):
    table = pa.table({"id": [1], **columns}).replace_schema_metadata(metadata)
    pq.write_table(table, Path(__file__).with_name(f"{name}.parquet"))


wide, amount = pa.decimal256(40, 2), Decimal("1234567890123456.78")
write("wide-decimal", v=pa.array([amount], wide))
write("wide-decimal-list", other=[{"a": 1.5, "b": 2}], v=pa.array([[amount]], pa.list_(wide)))
write("duration", v=pa.array([90_000], pa.duration("ms")))

moment, nanoseconds = pa.timestamp("ns", "Europe/Paris"), 1_772_442_000_123_456_000
shape = {"encoding": "WKB", "geometry_types": ["Point"]}
write(
    "foreign-types",
    {"geo": json.dumps({"version": "1.0.0", "primary_column": "shape", "columns": {"shape": shape}})},
    v=pa.array([nanoseconds], moment),
    nested=pa.array([{"at": nanoseconds}], pa.struct([("at", moment)])),
    shape=[bytes.fromhex("0101000000000000000000f03f0000000000000040")],
)

fine = [1_772_442_000_123_456_789, -1, None]
write("nanoseconds", id=[1, 2, 3], v=pa.array(fine, moment), nested=pa.array([[each] for each in fine], pa.list_(moment)))

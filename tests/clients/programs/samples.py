"""A value of each type, as Python's drivers give it."""
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

SAMPLES = [
    ("boolean", True),
    ("smallint", -32768),
    ("integer", 2**31 - 1),
    ("bigint", -(2**63)),
    ("real", 1.5),
    ("double precision", 0.1),
    ("numeric(20,4)", Decimal("-1234567890123456.0078")),
    ("text", 'tab\t line\n slash\\ "quote" é 🌊'),
    ("varchar(10)", ""),
    ("bytea", b"\x00\xff\\'"),
    ("date", date(1999, 12, 31)),
    ("time", time(23, 59, 59, 999999)),
    ("timetz", time(1, 2, 3, tzinfo=timezone(timedelta(hours=5, minutes=30)))),
    ("timestamp", datetime(1969, 7, 20, 20, 17, 40, 123456)),
    ("timestamptz", datetime(2024, 3, 10, 7, 30, tzinfo=timezone.utc)),
    ("interval", timedelta(days=3, seconds=7, microseconds=5)),
    ("uuid", UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")),
    ("integer[]", [1, None, 3]),
    ("text[]", ["a,b", "NULL", None, '{"}', ""]),
    ("numeric(6,2)[]", [Decimal("1.50"), Decimal("-0.01")]),
    ("date[]", [date(2024, 2, 29)]),
    ("timestamptz[]", [datetime(2024, 3, 10, 7, 30, tzinfo=timezone.utc)]),
    ("bytea[]", [b"\x00\xff"]),
    ("bigint[]", []),
]
COLUMNS = ", ".join(f"c{i} {name}" for i, (name, _) in enumerate(SAMPLES))
ROW = tuple(value for _, value in SAMPLES)
NULLS = (None,) * len(ROW)

import unittest
from datetime import datetime, timedelta

import psycopg
from psycopg.types import TypeInfo
from psycopg.types.json import Json, Jsonb
from samples import COLUMNS, NULLS, ROW


class Psycopg(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.db = self.enterContext(psycopg.connect(autocommit=True))
        self.db.execute(f"CREATE TEMP TABLE every ({COLUMNS}); CREATE TEMP TABLE t (id int PRIMARY KEY)")

    def ids(self):
        return [id for (id,) in self.db.execute("SELECT id FROM t ORDER BY id")]

    def test_every_type_in_both_formats(self):
        for mark in ("%t", "%b"):
            self.db.execute("TRUNCATE every")
            self.db.cursor().executemany(f"INSERT INTO every VALUES ({', '.join([mark] * len(ROW))})", [ROW, NULLS])
            for binary in (False, True):
                self.assertEqual(self.db.execute("SELECT * FROM every ORDER BY c0", binary=binary).fetchall(), [ROW, NULLS])

    def test_json(self):
        value = {"a": [1, None, "é"]}
        for binary in (False, True):
            row = self.db.execute("SELECT %b, %t", [Jsonb(value), Json(value)], binary=binary).fetchone()
            self.assertEqual(row, (value, value))

    def test_statement_is_prepared_after_five_runs(self):
        found = [self.db.execute("SELECT name FROM people WHERE id = ANY(%s)", [[1 + i % 2]]).fetchone()[0] for i in range(10)]
        self.assertEqual(found, ["Ada", "Bo"] * 5)

    def test_pipeline_is_one_transaction(self):
        with self.db.pipeline():
            self.db.execute("INSERT INTO t VALUES (%s)", [1])
            count = self.db.execute("SELECT count(*) FROM t")
        self.assertEqual(count.fetchone(), (1,))
        with self.assertRaises(psycopg.errors.UniqueViolation), self.db.pipeline():
            for id in (2, 1, 3):
                self.db.execute("INSERT INTO t VALUES (%s)", [id])
        self.assertEqual(self.ids(), [1])

    def test_executemany_returning(self):
        cursor = self.db.cursor()
        cursor.executemany("INSERT INTO t VALUES (%s) RETURNING id * 2", [[1], [2]], returning=True)
        self.assertEqual([cursor.fetchone(), cursor.nextset(), cursor.fetchone()], [(2,), True, (4,)])

    def test_copy_in_both_formats(self):
        cursor = self.db.cursor()
        types = [column.type_code for column in self.db.execute("SELECT * FROM every").description]
        for format in ("text", "binary"):
            with self.subTest(format):
                cursor.execute("TRUNCATE every")
                with cursor.copy(f"COPY every FROM STDIN (FORMAT {format})") as copy:
                    copy.set_types(types)
                    copy.write_row(ROW)
                    copy.write_row(NULLS)
                self.assertEqual(cursor.rowcount, 2)
                with cursor.copy(f"COPY (SELECT * FROM every ORDER BY c0) TO STDOUT (FORMAT {format})") as copy:
                    copy.set_types(types)
                    self.assertEqual(list(copy.rows()), [ROW, NULLS])

    def test_abandoned_copy_loads_nothing(self):
        with self.assertRaises(psycopg.errors.QueryCanceled), self.db.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write_row([1])
            raise KeyError()
        self.assertEqual(self.ids(), [])

    def test_named_cursor(self):
        for binary in (False, True):
            with self.subTest(binary), self.db.transaction(), self.db.cursor("pages", binary=binary) as cursor:
                cursor.execute("SELECT n FROM numbers WHERE n >= %s ORDER BY n", [10])
                self.assertEqual(cursor.fetchmany(2), [(10,), (11,)])
                self.db.execute("SELECT 1")
                cursor.scroll(8)
                self.assertEqual([n for (n,) in cursor], list(range(20, 5000)))

    def test_held_cursor(self):
        with self.db.cursor("held", withhold=True) as cursor:
            with self.db.transaction():
                cursor.execute("SELECT id FROM people ORDER BY id")
            self.assertEqual(cursor.fetchall(), [(1,), (2,)])

    def test_nested_transactions(self):
        with self.db.transaction():
            self.db.execute("INSERT INTO t VALUES (1)")
            with self.db.transaction():
                self.db.execute("INSERT INTO t VALUES (2)")
                raise psycopg.Rollback()
            with self.db.transaction():
                self.db.execute("INSERT INTO t VALUES (3)")
        self.assertEqual(self.ids(), [1, 3])

    def test_time_zone(self):
        self.db.execute("SET TIME ZONE 'Asia/Kolkata'")
        for binary in (False, True):
            (at,) = self.db.execute("SELECT timestamptz '2024-01-01 00:00+00'", binary=binary).fetchone()
            self.assertEqual((at.replace(tzinfo=None), at.utcoffset()), (datetime(2024, 1, 1, 5, 30), timedelta(hours=5.5)))

    def test_type_lookup(self):
        info = TypeInfo.fetch(self.db, "uuid")
        self.assertEqual((info.oid, info.array_oid), (2950, 2951))

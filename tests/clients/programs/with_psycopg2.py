import io
import unittest

import psycopg2
import psycopg2.errors
import psycopg2.extras
from samples import COLUMNS, NULLS, ROW

psycopg2.extras.register_uuid()


def plain(value):
    if isinstance(value, list):
        return [plain(each) for each in value]
    return bytes(value) if isinstance(value, memoryview) else value


class Psycopg2(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.db = psycopg2.connect("")
        self.addCleanup(self.db.close)
        self.cursor = self.db.cursor()

    def rows(self, query):
        self.cursor.execute(query)
        return [tuple(map(plain, row)) for row in self.cursor]

    def test_every_type_as_a_literal_and_through_copy(self):
        self.cursor.execute(f"CREATE TEMP TABLE every ({COLUMNS})")
        psycopg2.extras.execute_values(self.cursor, "INSERT INTO every VALUES %s", [ROW, NULLS])
        self.assertEqual(self.rows("SELECT * FROM every ORDER BY c0"), [ROW, NULLS])
        for format in ("text", "csv"):
            file = io.StringIO()
            self.cursor.copy_expert(f"COPY every TO STDOUT (FORMAT {format})", file)
            self.cursor.execute("DELETE FROM every")
            file.seek(0)
            self.cursor.copy_expert(f"COPY every FROM STDIN (FORMAT {format})", file)
            self.assertEqual(self.rows("SELECT * FROM every ORDER BY c0"), [ROW, NULLS])

    def test_copy_from(self):
        self.cursor.execute("CREATE TEMP TABLE t (id int, v text)")
        self.cursor.copy_from(io.StringIO("1|\n2|b\n"), "t", sep="|", null="")
        self.assertEqual(self.rows("SELECT * FROM t ORDER BY id"), [(1, None), (2, "b")])

    def test_named_cursor(self):
        with self.db.cursor("pages") as cursor:
            cursor.execute("SELECT n FROM numbers ORDER BY n")
            self.assertEqual([n for (n,) in cursor], list(range(5000)))

    def test_read_only_session(self):
        self.db.set_session(readonly=True, isolation_level="REPEATABLE READ")
        with self.assertRaises(psycopg2.errors.ReadOnlySqlTransaction):
            self.cursor.execute("DELETE FROM people")
        self.db.reset()
        self.assertEqual(self.rows("SELECT count(*) FROM people"), [(2,)])

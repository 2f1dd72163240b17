import io
import unittest

import asyncpg
from samples import COLUMNS, NULLS, ROW, SAMPLES


class Asyncpg(unittest.IsolatedAsyncioTestCase):
    maxDiff = None

    async def asyncSetUp(self):
        self.db = await asyncpg.connect()
        self.addAsyncCleanup(self.db.close)
        await self.db.execute(f"CREATE TEMP TABLE every ({COLUMNS}); CREATE TEMP TABLE t (id int PRIMARY KEY)")

    async def rows(self, query, *args):
        return [tuple(row) for row in await self.db.fetch(query, *args)]

    async def test_every_type(self):
        marks = ", ".join(f"${i + 1}" for i in range(len(ROW)))
        await self.db.executemany(f"INSERT INTO every VALUES ({marks})", [ROW, NULLS])
        self.assertEqual(await self.rows("SELECT * FROM every ORDER BY c0"), [ROW, NULLS])

    async def test_parameter_types(self):
        for query, types in {
            "SELECT name FROM people WHERE id = $1 AND born < $2 AND name LIKE $3 LIMIT $4": ["int4", "date", "text", "int8"],
            "SELECT name FROM people WHERE id = ANY($1)": ["int4[]"],
            "SELECT name FROM people WHERE id IN ($1, $2) OR born BETWEEN $3 AND $4": ["int4", "int4", "date", "date"],
            "UPDATE people SET balance = balance + $1, born = $2 WHERE id = $3": ["numeric", "date", "int4"],
            "DELETE FROM people WHERE id = $1 RETURNING name": ["int4"],
            "INSERT INTO t VALUES ($1), ($2) ON CONFLICT (id) DO NOTHING": ["int4", "int4"],
            "SELECT now() + $1, now() - $2::interval FROM people WHERE name <> ALL($3)": ["interval", "interval", "text[]"],
            "SELECT person FROM shop.orders GROUP BY 1 HAVING count(*) > $1 AND sum(amount) / $2 > 1": ["int8", "numeric"],
            "SELECT coalesce(born, $1), CASE WHEN $2 THEN id ELSE $3 END FROM people OFFSET $4": ["date", "bool", "int4", "int8"],
            "INSERT INTO t VALUES ($1) ON CONFLICT (id) DO UPDATE SET id = t.id + $2": ["int4", "int4"],
            "MERGE INTO t USING (SELECT $1::int AS n) s ON id = n WHEN MATCHED THEN UPDATE SET id = $2": ["int4", "int4"],
            "INSERT INTO t SELECT * FROM unnest($1::int[])": ["int4[]"],
            "SELECT lpad(name, $1), left(name, $2) FROM people": ["int4", "int4"],
            "SELECT 1 FROM people WHERE $1 = $2 AND born = $3": ["text", "text", "date"],
            "SELECT $1::uuid, $2 + 1, $3": ["uuid", "int4", "text"],
        }.items():
            with self.subTest(query):
                self.assertEqual([each.name for each in (await self.db.prepare(query)).get_parameters()], types)

    async def test_every_type_as_a_result(self):
        for name, value in SAMPLES:
            with self.subTest(name):
                self.assertEqual(await self.db.fetchval(f"SELECT $1::{name}", value), value)
        self.assertEqual(await self.rows("SELECT $1, $2 || 'b', $3 / 2, NULL", "x", "a", 7), [("x", "ab", 3, None)])

    async def test_json(self):
        await self.db.execute("CREATE TEMP TABLE documents (a json, b jsonb)")
        row = ('{"k":  1}', '{"k": [1, "\\n"]}')
        await self.db.execute("INSERT INTO documents VALUES ($1, $2)", *row)
        await self.db.copy_records_to_table("documents", records=[row])
        self.assertEqual(await self.rows("SELECT * FROM documents WHERE b ->> $1 IS NOT NULL", "k"), [row, row])

    async def test_copy_of_many_records(self):
        await self.db.copy_records_to_table("t", records=((n,) for n in range(250_000)))
        self.assertEqual(await self.rows("SELECT count(*), max(id) FROM t"), [(250_000, 249_999)])

    async def test_array_parameter(self):
        self.assertEqual(await self.rows("SELECT name FROM people WHERE id = ANY($1)", [2, 7]), [("Bo",)])

    async def test_executemany_is_atomic(self):
        with self.assertRaises(asyncpg.UniqueViolationError):
            await self.db.executemany("INSERT INTO t VALUES ($1)", [(1,), (2,), (1,)])
        self.assertEqual(await self.rows("SELECT * FROM t"), [])

    async def test_cursor(self):
        async with self.db.transaction():
            cursor = await self.db.cursor("SELECT n FROM numbers WHERE n >= $1 ORDER BY n", 10)
            self.assertEqual(await cursor.forward(5), 5)
            self.assertEqual([n for (n,) in await cursor.fetch(2)], [15, 16])
            self.assertEqual([n async for (n,) in self.db.cursor("SELECT n FROM numbers ORDER BY n", prefetch=700)], list(range(5000)))

    async def test_copy_records(self):
        self.assertEqual(await self.db.copy_records_to_table("every", records=[ROW, NULLS]), "COPY 2")
        self.assertEqual(await self.rows("SELECT * FROM every ORDER BY c0"), [ROW, NULLS])

    async def test_malformed_binary_copy_loads_nothing(self):
        file = io.BytesIO()
        await self.db.copy_from_query("SELECT id FROM people", output=file, format="binary")
        data = file.getvalue()
        for damaged in (b"1\n2\n", data[:-4], data + b"x", data[:19] + b"\0\2" + data[21:]):
            with self.assertRaises(asyncpg.BadCopyFileFormatError):
                await self.db.copy_to_table("t", source=io.BytesIO(damaged), format="binary")
        self.assertEqual(await self.db.copy_to_table("t", source=io.BytesIO(data), format="binary"), "COPY 2")

    async def test_statement_cache_survives_a_change_of_type(self):
        await self.db.execute("INSERT INTO t VALUES (1)")
        self.assertEqual(await self.rows("SELECT * FROM t"), [(1,)])
        await self.db.execute("ALTER TABLE t ADD COLUMN v text")
        self.assertEqual(await self.rows("SELECT * FROM t"), [(1, None)])

    async def test_timeout_cancels(self):
        with self.assertRaises(TimeoutError):
            await self.db.fetchval("SELECT sum(hash(range)) FROM range(100000000000)", timeout=0.2)
        self.assertEqual(await self.db.fetchval("SELECT 1"), 1)

    async def test_pool_resets_a_released_connection(self):
        async with asyncpg.create_pool(min_size=1, max_size=1) as pool:
            async with pool.acquire() as db:
                pid = db.get_server_pid()
                await db.execute("SET TIME ZONE 'Asia/Tokyo'")
            async with pool.acquire() as db:
                self.assertEqual((db.get_server_pid(), await db.fetchval("SHOW timezone")), (pid, "UTC"))

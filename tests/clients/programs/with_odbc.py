"""psqlODBC through unixODBC's C interface, as isql cannot turn autocommit off."""
import os
import unittest
from ctypes import CDLL, byref, c_long, c_short, c_void_p, create_string_buffer

odbc = CDLL("libodbc.so.2")
ENVIRONMENT, CONNECTION, STATEMENT = 1, 2, 3
ODBC_VERSION, AUTOCOMMIT = 200, 102
COMMIT, ROLLBACK = 0, 1
CHAR, INTEGER, INPUT = 1, 4, 1
TERMINATED, NULL, NO_DATA = -3, -1, 100


class Failure(Exception):
    pass


def call(name, kind, handle, *args):
    status = c_short(getattr(odbc, name)(handle, *args)).value
    if status < 0:
        state, message = create_string_buffer(6), create_string_buffer(1000)
        odbc.SQLGetDiagRec(kind, handle, 1, state, None, message, len(message), None)
        raise Failure(state.value.decode(), message.value.decode())
    return status


def allocate(kind, parent):
    handle = c_void_p()
    odbc.SQLAllocHandle(kind, parent, byref(handle))
    return handle


def texts(*values):
    return [part for value in values for part in (value and value.encode(), TERMINATED if value else 0)]


def cell(statement, column):
    value, length = create_string_buffer(1000), c_long()
    call("SQLGetData", STATEMENT, statement, column, CHAR, value, c_long(len(value)), byref(length))
    return None if length.value == NULL else value.value.decode()


class Odbc(unittest.TestCase):
    def connect(self, options=""):
        environment = allocate(ENVIRONMENT, None)
        call("SQLSetEnvAttr", ENVIRONMENT, environment, ODBC_VERSION, c_void_p(3), 0)
        self.db = allocate(CONNECTION, environment)
        address = "Driver={ODBC_DRIVER};Server={PGHOST};Port={PGPORT};Database={PGDATABASE};Uid={PGUSER};Pwd={PGPASSWORD};"
        call("SQLDriverConnect", CONNECTION, self.db, None, *texts(address.format(**os.environ) + options), None, 0, None, 0)
        self.addCleanup(odbc.SQLDisconnect, self.db)

    def rows(self, function, *args, parameters=()):
        statement, count, rows = allocate(STATEMENT, self.db), c_short(), []
        for i, value in enumerate(parameters, 1):
            call("SQLBindParameter", STATEMENT, statement, i, INPUT, CHAR, INTEGER, c_long(0), 0, value, c_long(0), None)
        call(function, STATEMENT, statement, *args)
        call("SQLNumResultCols", STATEMENT, statement, byref(count))
        while count.value and call("SQLFetch", STATEMENT, statement) != NO_DATA:
            rows.append([cell(statement, i + 1) for i in range(count.value)])
        odbc.SQLFreeHandle(STATEMENT, statement)
        return rows

    def sql(self, text, *parameters):
        return self.rows("SQLExecDirect", *texts(text), parameters=parameters)

    def begin(self):
        self.sql("CREATE TEMP TABLE t (id int PRIMARY KEY)")
        call("SQLSetConnectAttr", CONNECTION, self.db, AUTOCOMMIT, c_void_p(0), 0)

    def end(self, how):
        self.assertEqual(c_short(odbc.SQLEndTran(CONNECTION, self.db, how)).value, 0)

    def test_tables_and_columns(self):
        self.connect()
        tables = self.rows("SQLTables", *texts(None, "shop", "%", "TABLE,VIEW"))
        self.assertEqual(sorted(row[2:4] for row in tables), [["large", "VIEW"], ["orders", "TABLE"], ["totals", "TABLE"]])
        columns = self.rows("SQLColumns", *texts(None, "public", "people", "%"))
        self.assertEqual(
            [(row[3], row[5], row[6]) for row in columns],
            [("id", "int4", "10"), ("name", "varchar", "40"), ("born", "date", "10"), ("balance", "numeric", "10")],
        )
        self.assertEqual([row[3] for row in self.rows("SQLPrimaryKeys", *texts(None, "public", "people"))], ["id"])

    def test_parameters_and_escapes(self):
        self.connect()
        rows = self.sql("SELECT {fn ucase(name)}, born, balance FROM people WHERE id = ? AND born > {d '1800-01-01'}", b"1")
        self.assertEqual(rows, [["ADA", "1815-12-10", "12.50"]])

    def test_transaction_goes_on_after_an_error(self):
        self.connect()
        self.begin()
        self.sql("INSERT INTO t VALUES (?)", b"1")
        with self.assertRaisesRegex(Failure, "42P01"):
            self.sql("SELECT * FROM missing")
        self.sql("INSERT INTO t VALUES (2)")
        self.end(COMMIT)
        self.sql("INSERT INTO t VALUES (3)")
        self.end(ROLLBACK)
        self.assertEqual(self.sql("SELECT id FROM t ORDER BY id"), [["1"], ["2"]])

    def test_error_while_running_keeps_earlier_writes(self):
        self.connect()
        self.begin()
        self.sql("INSERT INTO t VALUES (1)")
        with self.assertRaises(Failure):
            self.sql("SELECT name::int FROM people")
        self.sql("INSERT INTO t VALUES (2)")
        self.end(COMMIT)
        self.assertEqual(self.sql("SELECT id FROM t ORDER BY id"), [["1"], ["2"]])

    def test_error_that_undoes_earlier_writes_is_not_passed_over(self):
        self.connect()
        self.sql("SET default_transaction_isolation = 'repeatable read'")
        self.begin()
        self.sql("INSERT INTO t VALUES (1)")
        with self.assertRaises(Failure):
            self.sql("SELECT name::int FROM people")
        with self.assertRaisesRegex(Failure, "25P02"):
            self.sql("INSERT INTO t VALUES (2)")
        self.end(ROLLBACK)
        self.assertEqual(self.sql("SELECT count(*) FROM t"), [["0"]])

    def test_declare_fetch(self):
        self.connect("UseDeclareFetch=1;Fetch=700")
        self.assertEqual(self.sql("SELECT n FROM numbers WHERE n >= ? ORDER BY n", b"10"), [[str(n)] for n in range(10, 5000)])
        self.assertEqual(len(self.rows("SQLColumns", *texts(None, "public", "people", "%"))), 4)

import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** Runs each method whose name starts with "test" on a connection of its own. */
public class WithJdbc {
  final Connection db;

  WithJdbc(Connection db) throws SQLException {
    this.db = db;
    run("CREATE TEMP TABLE t (id int PRIMARY KEY)");
  }

  public static void main(String[] args) throws Exception {
    var env = System.getenv();
    var url = "jdbc:postgresql://" + env.get("PGHOST") + ":" + env.get("PGPORT") + "/" + env.get("PGDATABASE");
    int passed = 0, failed = 0;
    for (var method : WithJdbc.class.getDeclaredMethods()) {
      if (!method.getName().startsWith("test")) continue;
      try (var db = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"))) {
        method.invoke(new WithJdbc(db));
        passed++;
      } catch (java.lang.reflect.InvocationTargetException error) {
        System.out.println(method.getName() + ": " + error.getCause());
        failed++;
      }
    }
    System.out.println("Ran " + (passed + failed) + " tests");
    System.exit(failed);
  }

  static void check(Object actual, Object expected) {
    if (!Objects.deepEquals(actual, expected)) throw new AssertionError(actual + " is not " + expected);
  }

  static String show(ResultSet rows, String... columns) throws SQLException {
    var all = new StringJoiner("; ");
    while (rows.next()) {
      var row = new StringJoiner(" ");
      for (var column : columns) row.add(rows.getString(column));
      all.add(row.toString());
    }
    return all.toString();
  }

  void run(String sql) throws SQLException {
    db.createStatement().execute(sql);
  }

  String ids() throws SQLException {
    return show(db.createStatement().executeQuery("SELECT id FROM t ORDER BY id"), "id");
  }

  void testDatabaseMetaData() throws SQLException {
    var meta = db.getMetaData();
    check(meta.getDatabaseMajorVersion(), 15);
    check(show(meta.getCatalogs(), "TABLE_CAT"), "penstock");
    check(show(meta.getSchemas(null, "sh%"), "TABLE_SCHEM"), "shop");
    check(show(meta.getTables(null, "shop", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE"),
        "orders TABLE; totals TABLE; large VIEW");
    check(show(meta.getColumns(null, "public", "people", "%"), "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "IS_NULLABLE"),
        "id int4 10 NO; name varchar 40 NO; born date 13 YES; balance numeric 10 YES");
    check(show(meta.getPrimaryKeys(null, "public", "people"), "COLUMN_NAME", "PK_NAME"), "id people_pkey");
    check(show(meta.getIndexInfo(null, "public", "people", true, false), "COLUMN_NAME"), "name; id");
    check(show(meta.getImportedKeys(null, "shop", "orders"), "FK_NAME"), "");
    check(show(meta.getFunctions(null, "shop", "%"), "FUNCTION_NAME"), "");
    check(show(meta.getTablePrivileges(null, "shop", "orders"), "GRANTEE", "PRIVILEGE").contains("analyst SELECT"), true);
    check(show(meta.getTypeInfo(), "TYPE_NAME").contains("timestamptz"), true);
    check(meta.getSQLKeywords().contains("vacuum"), true);
    check(meta.getMaxColumnNameLength(), 63);
  }

  void testConnectionProperties() throws SQLException {
    db.setSchema("shop");
    check(db.getSchema(), "shop");
    db.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED);
    check(db.getTransactionIsolation(), Connection.TRANSACTION_READ_COMMITTED);
    check(db.isValid(5), true);
  }

  void testStatementMetaData() throws SQLException {
    var statement = db.prepareStatement("SELECT balance FROM people WHERE born = ?");
    check(statement.getParameterMetaData().getParameterTypeName(1), "date");
    var meta = statement.getMetaData();
    check(List.of(meta.getColumnTypeName(1), meta.getPrecision(1), meta.getScale(1)), List.of("numeric", 10, 2));
  }

  void testGeneratedKeys() throws SQLException {
    run("CREATE TEMP TABLE keyed (id serial PRIMARY KEY, v text)");
    var insert = db.prepareStatement("INSERT INTO keyed (v) VALUES (?)", Statement.RETURN_GENERATED_KEYS);
    insert.setString(1, "a");
    check(insert.executeUpdate(), 1);
    check(show(insert.getGeneratedKeys(), "id", "v"), "1 a");
    for (var v : List.of("b", "c")) {
      insert.setString(1, v);
      insert.addBatch();
    }
    insert.executeBatch();
    check(show(insert.getGeneratedKeys(), "id", "v"), "2 b; 3 c");
  }

  /** From the fifth, the driver names the statement and asks for binary results. */
  void testTenExecutions() throws SQLException {
    run("CREATE TEMP TABLE every (n int, a boolean, b smallint, c bigint, d real, e float8, f numeric(12,3), g text,"
        + " h bytea, i date, j time, k timestamp, l timestamptz, m uuid, o timestamp, p timestamptz, q date, r int[], s text[])");
    Object[] values = {true, (short) -7, Long.MIN_VALUE, 1.5f, 0.1, new BigDecimal("-12345.670"), "é\\'", new byte[] {0, -1},
        LocalDate.of(1999, 12, 31), LocalTime.of(23, 59, 58), LocalDateTime.of(1969, 7, 20, 20, 17, 40, 123456000),
        OffsetDateTime.parse("2024-03-10T07:30Z"), UUID.randomUUID(), Timestamp.valueOf("2024-07-01 01:02:03.5"),
        Timestamp.valueOf("2024-07-01 01:02:03.5"), java.sql.Date.valueOf("2024-02-29")};
    var insert = db.prepareStatement("INSERT INTO every VALUES (?" + ", ?".repeat(values.length + 2) + ")");
    var select = db.prepareStatement("SELECT * FROM every WHERE n = ?");
    for (int n = 0; n < 10; n++) {
      insert.setInt(1, n);
      for (int i = 0; i < values.length; i++) insert.setObject(i + 2, values[i]);
      insert.setObject(values.length + 2, new int[] {n, 2});
      insert.setArray(values.length + 3, db.createArrayOf("text", new String[] {"a,b", null}));
      check(insert.executeUpdate(), 1);
      select.setInt(1, n);
      var row = select.executeQuery();
      check(row.next(), true);
      for (int i = 0; i < values.length; i++)
        check(values[i] instanceof byte[] ? row.getBytes(i + 2) : row.getObject(i + 2, values[i].getClass()), values[i]);
      check(row.getArray("r").getArray(), new Integer[] {n, 2});
      check(row.getArray("s").getArray(), new String[] {"a,b", null});
    }
  }

  void testZoneOfTheJvm() throws SQLException {
    var query = db.prepareStatement("SELECT timestamptz '2024-07-01 00:00+00'::timestamp AS here, count(*) AS n FROM people WHERE born = ?");
    query.setDate(1, java.sql.Date.valueOf("1815-12-10"));
    check(show(query.executeQuery(), "here", "n"), "2024-06-30 20:00:00 1");
  }

  void testChangeOfColumnsUnderAPreparedStatement() throws SQLException {
    var query = db.prepareStatement("SELECT * FROM t");
    for (int n = 0; n < 7; n++) query.executeQuery();
    run("ALTER TABLE t ADD COLUMN v text; INSERT INTO t VALUES (1, 'a')");
    check(show(query.executeQuery(), "id", "v"), "1 a");
  }

  void testLegacyDateAndTime() throws SQLException {
    run("CREATE TEMP TABLE moments (a timestamp, b timestamptz, c text, d time, e date)");
    var insert = db.prepareStatement("INSERT INTO moments VALUES (?, ?, ?, ?, ?)");
    for (int i = 1; i <= 3; i++) insert.setDate(i, java.sql.Date.valueOf("2024-02-29"));
    insert.setTime(4, Time.valueOf("23:30:00"));
    insert.setTimestamp(5, Timestamp.valueOf("2024-02-29 23:30:00"));
    insert.executeUpdate();
    check(show(db.createStatement().executeQuery("SELECT * FROM moments"), "a", "b", "c", "d", "e"),
        "2024-02-29 00:00:00 2024-02-29 00:00:00-05 2024-02-29 -05 23:30:00 2024-02-29");
  }

  void testFetchSize() throws SQLException {
    db.setAutoCommit(false);
    var statement = db.createStatement();
    statement.setFetchSize(300);
    var rows = statement.executeQuery("SELECT n FROM numbers ORDER BY n");
    int count = 0;
    for (; rows.next(); count++) {
      check(rows.getInt(1), count);
      if (count % 2000 == 0) run("INSERT INTO t VALUES (" + count + ")");
    }
    db.commit();
    check(count, 5000);
    check(ids(), "0; 2000; 4000");
  }

  int[] insertBatch(int... ids) throws SQLException {
    var insert = db.prepareStatement("INSERT INTO t VALUES (?)");
    for (int id : ids) {
      insert.setInt(1, id);
      insert.addBatch();
    }
    return insert.executeBatch();
  }

  void testBatches() throws SQLException {
    check(insertBatch(1, 2, 3), new int[] {1, 1, 1});
    try {
      insertBatch(4, 2, 5);
      throw new AssertionError("the batch did not fail");
    } catch (BatchUpdateException error) {
      check(error.getSQLState(), "23505");
    }
    check(ids(), "1; 2; 3");
  }

  void testSavepoints() throws SQLException {
    db.setAutoCommit(false);
    insertBatch(1);
    var savepoint = db.setSavepoint();
    insertBatch(2);
    db.rollback(savepoint);
    insertBatch(3);
    db.releaseSavepoint(savepoint);
    db.commit();
    check(ids(), "1; 3");
  }
}

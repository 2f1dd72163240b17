// Stores 1-documents.tar.gz: jsonb that format 1 laid out in more than one way, and dynamic tables over it. Give it the
// launcher of a built checkout of that release: node tests/formats/make-documents.mjs PATH
import { archiveFrom } from './earlier-release.mjs';

await archiveFrom(process.argv[2], '1-documents', async (db) => {
  const statements = String.raw`CREATE TABLE documents (id int PRIMARY KEY, body jsonb, list jsonb[]);
    INSERT INTO documents SELECT id, written::jsonb, ARRAY[written::jsonb, NULL] FROM (VALUES (1, '{"a":1,"a":1.50}'), (2, '{"a":15e-1}'),
      (3, '{"a":-0.0}'), (4, '{"a":0}'), (5, '"\u001f"'), (6, '[1e3]'), (7, NULL), (8, 'null')) AS given(id, written);
    CREATE DYNAMIC TABLE counted REFRESH_MODE = INCREMENTAL AS SELECT body, count(*) AS n FROM documents GROUP BY body;
    CREATE DYNAMIC TABLE taken REFRESH_MODE = INCREMENTAL AS SELECT id, body ->> 'a' AS a FROM documents WHERE id < 5;
    CREATE STREAM changes ON TABLE documents`;
  for (const statement of statements.split(';')) await db.query(statement);
  await db.query('DELETE FROM documents WHERE id = 6');
});

/** Template text for a date or a timestamp as Postgres writes it. */

const OFFSET = "date_part('timezone', $1)";
/** DuckDB drops the seconds of an offset. No zone has had any since 1972. */
const OLD_OFFSET = `CASE WHEN ${OFFSET} < 0 THEN '-' ELSE '+' END
  || regexp_replace(CAST(to_seconds(abs(${OFFSET})) AS VARCHAR), '(:00)+$', '')`;

function withEra(local: string, zone = "''"): string {
  return `replace(CAST(${local} AS VARCHAR), ' (BC)', '') || ${zone} || CASE WHEN ${local} < '0001-01-01' THEN ' BC' ELSE '' END`;
}

function unlessBefore(date: string, older: string): string {
  return `CASE WHEN $1 >= '${date}' OR isinf($1) THEN CAST($1 AS VARCHAR) ELSE ${older} END`;
}

export const TIME_TEXTS: Readonly<Record<string, string>> = {
  ...Object.fromEntries(
    ['DATE', 'TIMESTAMP', 'TIMESTAMP_S', 'TIMESTAMP_MS'].map((type) => [
      type,
      unlessBefore('0001-01-01', withEra('$1')),
    ]),
  ),
  TIMESTAMPTZ: unlessBefore('1973-01-01', withEra('CAST($1 AS TIMESTAMP)', OLD_OFFSET)),
};

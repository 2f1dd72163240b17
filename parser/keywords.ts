/** The words that need quotes to be a name. */

/** The keywords that Postgres does not take for a name everywhere. */
export const POSTGRES_KEYWORDS: readonly string[] =
  `all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both
  case cast char character check coalesce collate collation column concurrently constraint create cross current_catalog
  current_date current_role current_schema current_time current_timestamp current_user dec decimal default deferrable desc
  distinct do else end except exists extract false fetch float for foreign freeze from full grant greatest group grouping
  having ilike in initially inner inout int integer intersect interval into is isnull join lateral leading least left like
  limit localtime localtimestamp national natural nchar none normalize not notnull null nullif numeric offset on only or
  order out outer overlaps overlay placing position precision primary real references returning right row select
  session_user setof similar smallint some substring symmetric table tablesample then time timestamp to trailing treat trim
  true union unique user using values varchar variadic verbose when where window with xmlattributes xmlconcat xmlelement xmlexists
  xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable`.split(/\s+/);

/** Those that DuckDB's grammar, which reads our queries, has besides. */
const ENGINE_KEYWORDS =
  `anti asof at by columns describe generated glob grouping_id lambda map pivot pivot_longer pivot_wider positional qualify
  semi show struct summarize try_cast tuple unpack unpivot`.split(/\s+/);

export const KEYWORDS: ReadonlySet<string> = new Set([...POSTGRES_KEYWORDS, ...ENGINE_KEYWORDS]);

/** Ordinary and edge values of each type, and of arguments that take only certain values. */
import type { Pool } from './subject.ts';

/** Values are separated by `¦`. NULL is an edge value of every pool. */
export function pool(name: string, type: string, ordinary: string, edges?: string): Pool {
  const common = ordinary.split('¦');
  const values = [...common, ...(edges?.split('¦') ?? []), null];
  return { table: `${name}_values`, type, values, ordinaryCount: common.length };
}

function option(name: string, type: string, ordinary: string, edges?: string): Pool {
  return { ...pool(name, type, ordinary, edges), isOption: true };
}

function typed(type: string, ordinary: string, edges?: string): [string, Pool] {
  return [type, pool(type.replace('[]', '_array').replace(/\W+/g, '_'), type, ordinary, edges)];
}

const DOCUMENTS =
  '{"a": 1, "b": "x"}¦{"a": {"b": [1, 2]}, "c": null}¦[1, 2, 3]¦["a", "b"]¦[{"a": 1}, {"a": 2}]¦"a"¦1¦12.5¦true¦null';
const ODD_DOCUMENTS = String.raw`{}¦[]¦""¦[[1, 2],[3,  [4]]]¦{"b":1,"a":2,"b":3}¦{"$.a": 1, "": 2, "a b": 3, "0": 4, "é": "\u00e9\n\"\\"}¦[null, {"a": null}]¦{"a": 99999999999999.99}¦12345678901234567890123¦[1.50, 1e3, -0.0]¦ {"aa": false, "b": []} ¦-7`;

/** By the name that a cast takes. */
export const TYPES: ReadonlyMap<string, Pool> = new Map([
  typed('bool', 'true¦false'),
  typed('int2', '1¦2¦3¦7¦12¦100¦-5', '0¦-1¦15¦16¦255¦32767¦-32768'),
  typed('int4', '1¦2¦3¦5¦10¦42¦-7¦2024', '0¦-1¦-2¦31¦32¦64¦65536¦2147483647¦-2147483648'),
  typed(
    'int8',
    '1¦2¦3¦10¦-4¦1000¦5000000000',
    '0¦-1¦63¦2147483648¦9007199254740993¦9223372036854775807¦-9223372036854775808',
  ),
  typed('float4', '1¦0.5¦2.5¦-1.5¦123.456¦100', '0¦-1¦0.1¦16777216¦1e-30¦3e38¦Infinity¦-Infinity¦NaN'),
  typed(
    'float8',
    '1¦2¦0.5¦0.1¦2.5¦-3.5¦45¦1234.5678',
    '0¦-0¦-1¦90¦180¦0.49999999999999994¦1e15¦1e-7¦1e300¦1e-300¦Infinity¦-Infinity¦NaN',
  ),
  typed(
    'numeric',
    '1¦2¦0.29¦0.01¦2.5¦-3.5¦100¦537786.2¦1.19',
    '0¦-1¦0.5¦-0.5¦0.000000000123¦0.930066191781¦9007199254740993¦12345678901234567.89¦30000000000000000001¦NaN',
  ),
  typed('numeric(12,2)', '1.25¦19.99¦0.07¦-3.35¦1500.55¦2.01', '0¦1¦0.5¦-0.01¦9999999999.99¦-9999999999.99'),
  typed(
    'text',
    'abc¦a¦b¦Hello World¦a,b,c¦,¦ab ab¦42',
    '¦ ¦  a b  ¦A¦é¦Ünï çödé¦日本語¦😀x¦e\u0301¦ß¦it\'s¦a\\b¦"q"¦a\nb¦\t¦%¦_¦NULL¦a.c¦{x}¦select¦o\'neil mc-do_x 1st',
  ),
  typed('varchar(5)', 'abc¦a¦Hello', '¦a ¦é日'),
  typed('char(3)', 'abc¦a¦ab', '¦a ¦ a¦é'),
  typed('bytea', String.raw`\x616263¦\x61¦\x01fe¦\xdeadbeef`, String.raw`\x¦\x00¦\x5c¦\x80¦\xc3a9¦\x006100¦\x27220a`),
  typed('bit(4)', '1010¦0110¦0001', '0000¦1111'),
  typed('varbit', '1010¦01¦110011001', '¦0¦1¦00000000'),
  typed(
    'uuid',
    'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11¦123e4567-e89b-12d3-a456-426614174000',
    `${'0'.repeat(32)}¦${'f'.repeat(32)}`,
  ),
  typed(
    'date',
    '2024-03-05¦2024-02-29¦2023-12-31¦2021-01-03¦2024-01-31¦1999-07-04',
    '1970-01-01¦1969-12-31¦2000-01-01¦1582-10-10¦0001-01-01¦0044-03-15 BC¦9999-12-31¦12345-06-07¦infinity¦-infinity',
  ),
  typed('time', '14:07:09¦09:30:00¦23:15:45.5¦12:00:00', '00:00:00¦24:00:00¦23:59:59.999999¦00:00:00.000001'),
  typed('timetz', '14:07:09+00¦09:30:00-05¦23:15:45.5+05:30', '00:00:00+14¦24:00:00-12¦15:07:09+01'),
  typed(
    'timestamp',
    '2024-03-05 14:07:09¦2024-02-29 00:00:00¦2023-12-31 23:59:59.5¦2021-01-03 08:00:00.123456¦2024-01-31 12:00:00',
    '2024-03-10 02:30:00¦2024-11-03 01:30:00¦1970-01-01 00:00:00¦1969-12-31 23:59:59.999999¦2000-01-01 00:00:00¦0001-01-01 00:00:00¦0500-01-01 10:00:00 BC¦9999-12-31 23:59:59¦infinity¦-infinity',
  ),
  typed(
    'timestamptz',
    '2024-03-05 14:07:09+00¦2024-07-01 00:30:00+02¦2023-12-31 23:59:59.5-05¦2024-01-31 12:00:00.123456+00',
    '2024-03-10 07:00:00+00¦2024-03-09 07:30:00+00¦2024-11-03 05:30:00+00¦2024-11-03 06:30:00+00¦1969-12-31 23:59:59.999999+00¦1800-01-01 00:00:00+00¦0500-01-01 10:00:00+00 BC¦2100-07-01 00:00:00+00¦infinity¦-infinity',
  ),
  typed(
    'interval',
    '1 day¦01:30:00¦1 mon¦15 minutes¦1 year 2 mons 3 days 04:05:06¦-2 days¦7 days',
    '0¦30 days¦24:00:00¦36:00:00¦1 mon -1 day¦-1 day 02:00:00¦-14 mons¦-00:00:01.5¦00:00:00.000001¦400 days¦1000 years',
  ),
  typed('json', DOCUMENTS, ODD_DOCUMENTS),
  typed('jsonb', DOCUMENTS, ODD_DOCUMENTS),
  typed('int4[]', '{1,2,3}¦{2}¦{3,1,2,1}¦{5,10}', '{}¦{NULL}¦{1,NULL,3}¦{-1,0}'),
  typed(
    'text[]',
    '{a,b}¦{a}¦{abc,b,a}¦{a,b,0}¦{1}',
    String.raw`{}¦{NULL}¦{a,NULL}¦{"",NULL,"NULL"," "}¦{"a,b","c\"d","e\\f"}¦{-1}¦{é,$.a}`,
  ),
  typed('numeric[]', '{1,2.5}¦{0.01,0.29,100}', '{}¦{NULL,1}'),
  typed('float8[]', '{0.25,0.5}¦{0.1}', '{}¦{0,1,NULL}¦{NaN,1e300}'),
  typed('date[]', '{2024-03-05}¦{2023-12-31,2024-02-29}', '{}¦{NULL,infinity}'),
]);

export function poolOf(type: string): Pool {
  const found = TYPES.get(type);
  if (!found) throw new Error(`no values of type ${type}`);
  return found;
}

const UNITS = option(
  'unit',
  'text',
  'year¦quarter¦month¦week¦day¦hour¦minute¦second¦epoch¦dow¦doy¦isodow¦isoyear',
  'decade¦century¦millennium¦milliseconds¦microseconds¦julian¦timezone¦timezone_hour¦timezone_minute¦YEARS¦mon¦d¦m¦ms¦era¦yearweek',
);
const ZONES = option(
  'zone',
  'text',
  'UTC¦America/New_York¦Europe/London¦Asia/Kolkata¦EST¦CET',
  'PST¦BST¦IST¦CEST¦+02¦-05:30¦UTC+3¦Etc/GMT+5¦europe/paris¦Australia/Lord_Howe¦Z¦Nowhere',
);
const REGEXPS = option(
  'regexp',
  'text',
  String.raw`a¦b+¦^a¦[a-c]¦(a)(b)¦\s+¦\d+¦,¦(\w+) (\w+)¦c$`,
  String.raw`¦ *¦.¦x*¦^¦$¦(x)?(a)¦a.*?b¦[[:upper:]]¦\.¦\w¦\mb¦\bW¦(?i)A¦a{2}¦(¦^b`,
);
const LIKES = option('like', 'text', 'a%¦%b%¦_b_¦abc¦%', String.raw`¦_¦\%¦\_¦a\\b¦A%¦%É%¦a.c¦__¦a_b¦[a]%¦a%%c`);
const FLAGS = option('flags', 'text', 'g¦i¦gi', '¦c¦n¦m¦s¦x¦q¦z');
const REPLACEMENTS = option('replacement', 'text', String.raw`X¦¦<\1>`, String.raw`\&¦\2\1¦\\¦$1¦\0¦\n`);
const COUNTS = pool('count', 'int4', '1¦2¦3¦5¦8', '0¦-1¦-2¦-5¦20¦40');
const FRACTIONS = option('fraction', 'float8', '0.5¦0.25¦0.9¦0.1', '0¦1¦0.3333333333333333¦1.5¦-0.5');
const ENCODINGS = option('encoding', 'text', 'hex¦base64¦escape', 'HEX¦utf8');
const ENCODED = pool('encoded', 'text', '616263¦YWJj¦abcd', String.raw`¦\200¦a\\b¦YQ==¦YQ¦6 1¦é¦DEad¦\x61¦YW Jj`);
const CHARSETS = option('charset', 'text', 'UTF8', 'utf-8¦LATIN1¦SQL_ASCII¦WIN1252');
const FORMATS = option('format', 'text', '%s¦%s and %s¦%I¦%L', '%%¦%2$s %1$s¦%5s|¦%-5s|¦%*s¦%d¦%¦{}');
const KEYS = pool('key', 'text', 'a¦b¦c¦0¦1', '¦-1¦$.a¦a b¦é¦/a¦*¦a.b¦-9¦A');
const TIME_PATTERNS = option(
  'time_pattern',
  'text',
  'YYYY-MM-DD¦HH24:MI:SS¦Mon DD, YYYY¦FMDay HH12 AM',
  '¦IYYY-IW¦Q "q" DDD',
);
const NUMBER_PATTERNS = option('number_pattern', 'text', '999,999.99¦FM9990.00¦000', '¦9¦S9.9¦999PR');
const STEPS = pool('step', 'interval', '1 day¦12 hours¦1 mon', '-1 day¦0¦1 mon -1 day');
const YEARS = pool('year', 'int4', '2024¦1999¦2023', '0¦1¦-10¦99¦10000');
const CLOCK = pool('clock', 'int4', '1¦2¦11¦12', '0¦-1¦13¦24¦29¦31¦60');
const SECONDS = pool('seconds', 'float8', '0¦9¦30.5', '59.9999999¦60¦61¦-1¦0.0000005¦NaN');
const NEAR: Readonly<Record<string, Pool>> = {
  int4: COUNTS,
  int8: pool('near_int8', 'int8', '1¦2¦5¦20', '0¦-1¦-3¦21'),
  numeric: pool('near_numeric', 'numeric', '1¦2¦5¦0.5', '0¦-1¦-0.3'),
  timestamp: pool('near_timestamp', 'timestamp', '2024-01-31¦2024-03-09 12:00¦2024-03-12', '2024-04-30 00:00:01'),
  timestamptz: pool('near_timestamptz', 'timestamptz', '2024-01-31 00:00+00¦2024-03-09 12:00+00¦2024-03-12 00:00+00'),
  interval: STEPS,
};

/** By the name of a function or operator, the pools of its arguments. Each applies to an argument of its own type. */
const SPECIAL: readonly (readonly [RegExp, ...(Pool | undefined | readonly Pool[])[]])[] = [
  [/^(date_part|date_trunc|extract)$/, UNITS, undefined, ZONES],
  [/^timezone$/, ZONES],
  [/^regexp_replace$/, undefined, REGEXPS, REPLACEMENTS, [FLAGS, COUNTS], COUNTS, FLAGS],
  [/^(regexp_\w+|!?~\*?|substring)$/, undefined, REGEXPS, FLAGS, FLAGS, FLAGS, FLAGS],
  [/^!?~~\*?$/, undefined, LIKES],
  [/^encode$/, undefined, ENCODINGS],
  [/^decode$/, ENCODED, ENCODINGS],
  [/^convert(_from|_to)?$/, undefined, CHARSETS, CHARSETS],
  [/^format$/, FORMATS],
  [/^(->>?|\?|jsonb?_extract_path(_text)?)$/, undefined, KEYS, KEYS, KEYS],
  [/^make_(date|timestamp|timestamptz)$/, YEARS, CLOCK, CLOCK, CLOCK, CLOCK, SECONDS, ZONES],
  [/^make_time$/, CLOCK, CLOCK, SECONDS],
  [/^percentile_/, FRACTIONS],
  // These would make huge results of large numbers.
  [/^(repeat|lpad|rpad|round|trunc)$/, undefined, COUNTS],
  [/^(generate_series|factorial)$/, ...Array(3).fill(Object.values(NEAR))],
  [/^array_fill$/, undefined, poolOf('int4[]'), poolOf('int4[]')],
];

/** The pools of a call's arguments. */
export function poolsFor(name: string, types: readonly string[]): Pool[] {
  const [, ...special] = SPECIAL.find(([names]) => names.test(name)) ?? [];
  const pattern = /^(time|interval)/.test(types[0] ?? '') ? TIME_PATTERNS : NUMBER_PATTERNS;
  return types.map((type, i) =>
    name === 'to_char' && i === 1
      ? pattern
      : ([special[i]].flat().find((each) => each?.type === type.replace('(12,2)', '')) ?? poolOf(type)),
  );
}

/** The options that say how to read input. Each has a name in Singdata's form and one in Dremio's, and either is accepted. */

import { SqlError } from '../../parser/error.ts';
import type { FormatName, Scan } from '../../parser/tree/copy.ts';
import type { Format } from '../../storage/catalog/objects.ts';
import { Options } from '../catalog/options.ts';
import { readingPatterns } from '../expressions/time-patterns.ts';

const VALUES = [
  'timestampunit',
  'timezone',
  'dateformat',
  'timeformat',
  'timestampformat',
  'nullvalue',
  'empty_as_null',
  'trim_space',
] as const;
const TEXT_FILES = ['encoding', 'compression'] as const;
const CELLS = ['sep', 'quote', 'escape', 'decimalseparator'] as const;
const CSV = [...VALUES, ...TEXT_FILES, ...CELLS, 'header', 'linesep', 'multiline', 'skip_lines'] as const;
const ANY_FILE = [...CSV, 'explodearray'] as const;
type OptionName = (typeof ANY_FILE)[number];

/** The options of each family of format, from which a source makes up its `formats`. */
export const FORMAT_OPTIONS = { VALUES, TEXT_FILES, CELLS, CSV, ANY_FILE };

export interface SourceFormats {
  /** What an error calls the thing that is read. */
  readonly noun: string;
  /** The format of a scan that names none. Without it, the format `any` applies. */
  readonly usual?: FormatName;
  readonly options: Readonly<Record<string, readonly OptionName[]>>;
}

const ALIASES: Readonly<Record<string, OptionName>> = {
  delimiter: 'sep',
  field_delimiter: 'sep',
  record_delimiter: 'linesep',
  quote_char: 'quote',
  escape_char: 'escape',
  extract_header: 'header',
  null_if: 'nullvalue',
  date_format: 'dateformat',
  time_format: 'timeformat',
  timestamp_format: 'timestampformat',
  timestamp_unit: 'timestampunit',
  time_zone: 'timezone',
  decimal_separator: 'decimalseparator',
};
const ESCAPES: Readonly<Record<string, string>> = { t: '\t', n: '\n', r: '\r', '\\': '\\' };

/** Reads `\t`, `\n` and codes such as `\001` and `\u0001`, as the vendors' strings do. */
export function unescaped(text: string): string {
  return text
    .replace(
      /\\([tnr\\]|[0-7]{1,3}|u[\da-fA-F]{4})/g,
      (_, code: string) =>
        ESCAPES[code] ?? String.fromCharCode(code.startsWith('u') ? parseInt(code.slice(1), 16) : parseInt(code, 8)),
    )
    .replaceAll('\0', '');
}

function marksOf(options: Options<OptionName>): Pick<Format, 'separator' | 'quote' | 'escape' | 'lineEnd'> {
  const mark = (name: OptionName, least: number, most: number): string | undefined => {
    const given = options.text(name);
    const value = given && unescaped(given);
    const bytes = Buffer.byteLength(value ?? '');
    if (value !== undefined && (bytes < least || bytes > most))
      throw options.invalid(name, `takes ${least} to ${most} bytes`);
    if (name !== 'linesep' && /[\r\n]/.test(value ?? '')) throw options.invalid(name, 'cannot hold a line break');
    return value;
  };
  const [separator, quote, escaper, lineEnd] = [
    mark('sep', 1, 4),
    mark('quote', 0, 1),
    mark('escape', 0, 1),
    mark('linesep', 1, 4),
  ];
  if ([quote ?? '"', escaper, lineEnd].some((other) => other && separator?.includes(other)))
    throw options.invalid('sep', 'cannot hold the quote, the escape or the end of a record');
  // CR, LF and CRLF are always read as line ends, even when mixed, so they need no setting.
  return { separator, quote, escape: escaper, lineEnd: /^(\r|\n|\r\n)$/.test(lineEnd ?? '') ? undefined : lineEnd };
}

function timeZoneOf(options: Options<OptionName>): string | undefined {
  const zone = options.text('timezone');
  const [, sign, hours] = /^(?:UTC|GMT)?([+-])0?(\d\d?)(?::00)?$/.exec(zone ?? '') ?? [];
  try {
    // The names of fixed offsets have the opposite sign.
    return (
      zone &&
      new Intl.DateTimeFormat('en', {
        timeZone: hours ? `Etc/GMT${sign === '+' ? '-' : '+'}${hours}` : zone,
      }).resolvedOptions().timeZone
    );
  } catch {
    throw options.invalid('timezone', "must be a name such as 'Asia/Shanghai', or whole hours such as '+08:00'");
  }
}

function encodingOf(options: Options<OptionName>): string | undefined {
  const encoding = options.text('encoding');
  try {
    return encoding && new TextDecoder(encoding).encoding;
  } catch {
    throw options.invalid('encoding', 'names no known encoding');
  }
}

export function readFormat(scan: Scan, formats: SourceFormats, notice: (message: string) => void): Format {
  const type = scan.format ?? formats.usual;
  const known = formats.options[type ?? 'any'];
  if (!known) {
    const hint = `The formats are ${Object.keys(formats.options)
      .filter((name) => name !== 'any')
      .join(', ')
      .toUpperCase()}.`;
    throw new SqlError('feature_not_supported', `${formats.noun} cannot be read as ${type?.toUpperCase()}`, {
      at: scan.at,
      hint,
    });
  }
  const options = new Options(scan.formatOptions, { known, aliases: ALIASES }, notice);
  const patterns = (name: OptionName): string[] | undefined => {
    const text = options.text(name);
    const read = text === undefined ? undefined : readingPatterns(text);
    if (text !== undefined && !read)
      throw options.invalid(
        name,
        `must be a pattern such as 'DD/MM/YYYY HH24:MI:SS.FFF', with other letters in double quotes`,
      );
    return read;
  };
  if (options.boolean('multiline') === false) notice('a quoted CSV field may always span lines');
  const compression = options.choice('compression', ['gzip', 'zstd', 'zlib', 'none']);
  if (compression && compression !== 'zlib')
    notice("compression is told from each file's first bytes, whatever COMPRESSION says");
  const dialect = 'dialect' in scan && scan.dialect === 'dremio' ? scan.dialect : undefined;
  const skipLines = options.number('skip_lines', 0, 1e6);
  return {
    type,
    dialect,
    ...marksOf(options),
    header: options.boolean('header'),
    skipLines: skipLines && Math.floor(skipLines),
    nullTexts: options.values('nullvalue'),
    emptyIsNull: options.boolean('empty_as_null') ?? (dialect && true),
    trim: options.boolean('trim_space'),
    explodeArray: options.boolean('explodearray'),
    encoding: encodingOf(options),
    compression,
    decimalMark: options.choice('decimalseparator', ['.', ',']),
    epochUnit: options.choice('timestampunit', ['s', 'ms', 'us', 'ns']),
    timeZone: timeZoneOf(options),
    dateFormat: patterns('dateformat'),
    timeFormat: patterns('timeformat'),
    timestampFormat: patterns('timestampformat'),
  };
}

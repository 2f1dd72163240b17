/** A session's SET variables. A value that Penstock could not honour is refused. */

import { SqlError, unsupported } from '../../parser/error.ts';
import { displayName } from '../../parser/quote.ts';
import { readDuration } from '../../planner/catalog/options.ts';
import { POSTGRES_VERSION } from '../version.ts';
import { UTC_ZONE, type Zone, zoneNamed } from './time-zone.ts';

interface Setting {
  /** Postgres's spelling. */
  readonly name: string;
  readonly initial: string;
  /** Whether the client is told of every change. */
  readonly reported?: boolean;
  /** The value to store, or undefined to refuse it. Absent for a setting that cannot be changed. */
  readonly accept?: (value: string) => string | undefined;
}

function only(pattern: RegExp, stored?: string): Setting['accept'] {
  return (value) => (pattern.test(value) ? (stored ?? value.toLowerCase()) : undefined);
}

function milliseconds(value: string): number | undefined {
  const parsed = /^\d+$/.test(value) ? Number(value) : readDuration(value);
  return parsed !== undefined && parsed < 2 ** 31 ? parsed : undefined;
}

const onOrOff = (value: string): string | undefined =>
  /^(on|true|1)$/i.test(value) ? 'on' : /^(off|false|0)$/i.test(value) ? 'off' : undefined;
const isolation = (value: string): string | undefined =>
  only(/^repeatable read$/i)?.(value) ?? only(/^read (un)?committed$/i, 'read committed')?.(value);
const anyText = (value: string): string => value;
const duration = (value: string): string | undefined => (milliseconds(value) === undefined ? undefined : value);

const zone = (value: string): string | undefined => zoneNamed(value)?.postgres;

const SETTINGS: readonly Setting[] = [
  { name: 'server_version', initial: POSTGRES_VERSION, reported: true },
  { name: 'server_version_num', initial: '150000' },
  { name: 'server_encoding', initial: 'UTF8', reported: true },
  { name: 'integer_datetimes', initial: 'on', reported: true },
  { name: 'transaction_isolation', initial: 'read committed' },
  { name: 'max_identifier_length', initial: '63' },
  { name: 'transaction_read_only', initial: 'off' },
  { name: 'default_transaction_read_only', initial: 'off', reported: true, accept: onOrOff },
  { name: 'default_transaction_isolation', initial: 'read committed', accept: isolation },
  { name: 'bytea_output', initial: 'hex', accept: only(/^hex$/i) },
  { name: 'application_name', initial: '', reported: true, accept: anyText },
  { name: 'vcluster', initial: 'default', accept: anyText },
  { name: 'branch', initial: 'main', accept: anyText },
  { name: 'search_path', initial: '"$user", public', accept: anyText },
  {
    name: 'client_encoding',
    initial: 'UTF8',
    reported: true,
    accept: only(/^'?(utf-?8|unicode|sql_ascii)'?$/i, 'UTF8'),
  },
  { name: 'DateStyle', initial: 'ISO, MDY', reported: true, accept: only(/^iso(,\s*mdy)?$/i, 'ISO, MDY') },
  { name: 'IntervalStyle', initial: 'postgres', reported: true, accept: only(/^postgres$/i) },
  { name: 'TimeZone', initial: 'UTC', reported: true, accept: zone },
  { name: 'role', initial: 'none', accept: anyText },
  { name: 'is_superuser', initial: 'off', reported: true },
  { name: 'password_encryption', initial: 'scram-sha-256' },
  { name: 'lc_collate', initial: 'C' },
  { name: 'lc_ctype', initial: 'C' },
  { name: 'in_hot_standby', initial: 'off', reported: true },
  { name: 'lock_timeout', initial: '0', accept: duration },
  // There are no row policies and no serializable transactions for these two to affect.
  { name: 'row_security', initial: 'on', accept: onOrOff },
  { name: 'default_transaction_deferrable', initial: 'off', accept: onOrOff },
  { name: 'max_index_keys', initial: '32' },
  // Nothing is compiled, and drivers turn that off before they read the catalog.
  { name: 'jit', initial: 'off' },
  { name: 'standard_conforming_strings', initial: 'on', reported: true, accept: only(/^(on|true)$/i, 'on') },
  { name: 'extra_float_digits', initial: '1', accept: only(/^[1-3]$/) },
  { name: 'client_min_messages', initial: 'notice', accept: only(/^(debug[1-5]?|log|notice|warning|error)$/i) },
  { name: 'statement_timeout', initial: '0', accept: duration },
  // An open snapshot keeps dead rows from being reclaimed, in every table.
  { name: 'idle_in_transaction_session_timeout', initial: '10min', accept: duration },
];

const BY_NAME = new Map(SETTINGS.map((setting) => [setting.name.toLowerCase(), setting]));

function unknownSetting(name: string): SqlError {
  return new SqlError('undefined_object', `unrecognized configuration parameter "${name}"`);
}

/** A name with a dot is the application's own, and can hold anything. */
function settingNamed(name: string): Setting {
  const setting = BY_NAME.get(name.toLowerCase());
  if (!setting && !/^\w+(\.\w+)+$/.test(name)) throw unknownSetting(name);
  return setting ?? { name: name.toLowerCase(), initial: '', accept: anyText };
}

/** Settings are immutable, so that a rollback can simply go back to the earlier object. */
export class Settings {
  private printed?: string;

  constructor(private readonly values: ReadonlyMap<string, string> = new Map()) {}

  show(name: string): { name: string; value: string } {
    const setting = settingNamed(name);
    if (name.includes('.') && !this.values.has(setting.name)) throw unknownSetting(name);
    return { name: setting.name, value: this.values.get(setting.name) ?? setting.initial };
  }

  get all(): { name: string; value: string }[] {
    const names = new Set([...SETTINGS.map(({ name }) => name), ...this.values.keys()]);
    return [...names].sort((a, b) => a.localeCompare(b, 'en')).map((name) => this.show(name));
  }

  /** A copy in which one setting has the value that it has in `other`. */
  withValueOf(other: Settings, name: string): Settings {
    const setting = settingNamed(name);
    return this.stating(setting.name, other.values.get(setting.name) ?? setting.initial);
  }

  /** Sets a value without checking it, for facts that the server knows and a client cannot set. */
  stating(name: string, value: string): Settings {
    return new Settings(new Map([...this.values, [name, value]]));
  }

  /** A text that is equal for equal settings. */
  get fingerprint(): string {
    this.printed ??= JSON.stringify([...this.values]);
    return this.printed;
  }

  get zone(): Zone {
    return zoneNamed(this.show('timezone').value) ?? UTC_ZONE;
  }

  /** Sets a list as SET gives it. The names in a search path have lost their quotes, so they are quoted again. */
  withList(name: string, values: readonly string[]): Settings {
    return this.with(name, (name === 'search_path' ? values.map(displayName) : values).join(', '));
  }

  with(name: string, value: string): Settings {
    const setting = settingNamed(name);
    if (!setting.accept && value === this.show(name).value) return this;
    if (!setting.accept) throw new SqlError('invalid_parameter_value', `parameter "${setting.name}" cannot be changed`);
    const accepted = setting.accept(value);
    if (accepted !== undefined) return this.stating(setting.name, accepted);
    if (setting.accept === duration || setting.accept === zone)
      throw new SqlError('invalid_parameter_value', `invalid value for parameter "${setting.name}": "${value}"`);
    throw unsupported(`${setting.name} "${value}"`, { hint: `It stays ${this.show(name).value}.` });
  }

  get reported(): [name: string, value: string][] {
    return SETTINGS.filter((setting) => setting.reported).map(({ name }) => [name, this.show(name).value]);
  }

  get searchPath(): string[] {
    const parts = [...this.show('search_path').value.matchAll(/"((?:[^"]|"")*)"|[^\s,]+/g)];
    return parts.map(([bare, quoted]) => quoted?.replaceAll('""', '"') ?? bare.toLowerCase());
  }

  /** Undefined when there is no limit. */
  timeout(name: 'statement_timeout' | 'lock_timeout' | 'idle_in_transaction_session_timeout'): number | undefined {
    return milliseconds(this.show(name).value) || undefined;
  }

  shows(severity: 'NOTICE' | 'WARNING'): boolean {
    const least = this.show('client_min_messages').value;
    return least !== 'error' && (least !== 'warning' || severity === 'WARNING');
  }
}

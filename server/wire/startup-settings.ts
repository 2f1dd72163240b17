/** The settings that a session starts with. One that the client asks for is refused as SET would refuse it. */

import { explain, SqlError } from '../../parser/error.ts';
import type { Role } from '../../storage/catalog/objects.ts';
import { Settings } from '../execution/settings.ts';
import type { Outbox } from './outbox.ts';

type SettingAssignment = readonly [name: string, value: string];

/** Reads `-c name=value` and `--name=value`. A backslash keeps a space from ending a word. */
function readOptions(text: string): SettingAssignment[] {
  const words = (text.match(/(?:\\.|\S)+/gs) ?? []).map((word) => word.replace(/\\(.)/gs, '$1'));
  const assignments: SettingAssignment[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const whole = word === '-c' ? `-c ${words.shift() ?? ''}` : word;
    const [, name, value = ''] = /^-(?:c ?|-)([^=]+)=(.*)$/s.exec(whole) ?? [];
    if (name === undefined)
      throw new SqlError('syntax_error', `invalid command-line argument for server process: ${whole}`, {
        hint: "Write each of the connection's options as -c name=value.",
      });
    assignments.push([name.replaceAll('-', '_'), value]);
  }
  return assignments;
}

/** `asked` names the settings that the client gave. As in Postgres, a parameter of its own outranks one in `options`. */
export function startingSettings(
  role: Role,
  parameters: ReadonlyMap<string, string>,
  outbox: Pick<Outbox, 'notice'>,
): { settings: Settings; asked: string[] } {
  let settings = new Settings().stating('is_superuser', role.superuser ? 'on' : 'off');
  // libpq sends its locale's encoding unasked, and then goes by the one that the server reports.
  const preferred = [
    ...Object.entries(role.settings ?? {}),
    ...[...parameters].filter(([name]) => name === 'client_encoding'),
  ];
  for (const [name, value] of preferred) {
    try {
      settings = settings.with(name, value);
    } catch (error) {
      outbox.notice({ severity: 'WARNING', message: explain(error) });
    }
  }
  const required = [
    ...readOptions(parameters.get('options') ?? ''),
    ...[...parameters].filter(([name]) => !/^(user|database|options|client_encoding|_pq_\..*)$/.test(name)),
  ];
  for (const [name, value] of required) settings = settings.with(name, value);
  return { settings, asked: required.map(([name]) => name.toLowerCase()) };
}

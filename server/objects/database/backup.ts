import { SqlError } from '../../../parser/error.ts';
import { AccessControl } from '../../../planner/catalog/access-control.ts';
import { type NameScope, volumeNamed } from '../../../planner/catalog/names.ts';
import { backUp } from '../../../storage/backup.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Completion } from '../../execution/context.ts';
import { resultOf } from '../../execution/result-rows.ts';
import type { StatementOf } from '../object-type.ts';

export const BACKUP_COLUMNS = { location: 'VARCHAR', version: 'BIGINT', size: 'BIGINT' };

export async function backup(
  names: NameScope,
  { location, at }: StatementOf<'backup'>,
  store: Store,
  connectors: Connectors,
  signal: AbortSignal,
): Promise<Completion> {
  const { catalog, access } = names;
  access.requireSuperuser('take a backup');
  const [, name, path] = /^@([^/]+)(?:\/(.*))?$/s.exec(location) ?? [];
  if (!name) throw new SqlError('invalid_parameter_value', "a backup's place is written '@volume/path'", { at });
  const { volume, folder } = volumeNamed(names, { volume: { path: name.split('.'), at }, folder: path }, 'WRITE');
  const reader = catalog
    .all('role')
    .find((role) => !role.superuser && new AccessControl(catalog, role.name).holds(volume, 'READ'));
  if (reader)
    throw new SqlError(
      'insufficient_privilege',
      `role ${reader.name} can read volume ${volume.name}, and a backup holds every table and secret`,
      {
        at,
        hint: 'Use a volume that only superusers can read.',
      },
    );
  const target = await connectors.files(catalog, volume, { folder, recursive: false });
  const { version, files } = await backUp(store, target, signal).finally(() => target.close());
  const size = Object.values(files).reduce((sum, file) => sum + file.size, 0);
  return { tag: 'BACKUP', rows: resultOf(BACKUP_COLUMNS, [[target.url, version, size]]) };
}

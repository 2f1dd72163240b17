/** Branches. */

import { MAIN } from '../../../storage/catalog/catalog.ts';
import type { Branch } from '../../../storage/catalog/objects.ts';
import { listView, type Observed, PROVENANCE, visible } from '../system-view.ts';
import { headOf, unmerged } from './commands.ts';

/** Main is no object, and stands in the list as undefined. */
export const branches = listView<Branch | undefined>((observed) => [undefined, ...visible(observed, 'branch')], {
  name: ['VARCHAR', (branch) => branch?.name ?? MAIN],
  base_version: ['BIGINT', (branch) => branch?.base],
  head_version: ['BIGINT', (branch, { moment }) => (branch ? headOf(moment, branch) : moment.version)],
  unmerged_tables: [
    'VARCHAR',
    (branch, { moment, rights }) =>
      (branch ? unmerged(moment, branch) : [])
        .filter((fork) => rights.holds(fork))
        .map(({ fork }) => moment.catalog.fullName(moment.catalog.stored(fork.tableId)))
        .join(', ') || null,
  ],
  ...Object.fromEntries(
    Object.entries(PROVENANCE).map(([name, [type, value]]) => [
      name,
      [type, (branch: Branch | undefined, observed: Observed) => branch && value(branch, observed)] as const,
    ]),
  ),
});

import { MAIN } from '../../../storage/catalog/catalog.ts';
import type { Branch } from '../../../storage/catalog/objects.ts';
import { withComment } from '../ddl/options.ts';
import type { ObjectType } from '../object-type.ts';
import { listView, PROVENANCE, type ViewContext, visible } from '../system-view.ts';
import { createBranch, headOf, unmerged } from './commands.ts';

/** Main is not a catalog object, so its row's item is undefined. */
const branches = listView<Branch | undefined>((context) => [undefined, ...visible(context, 'branch')], {
  name: ['VARCHAR', (branch) => branch?.name ?? MAIN],
  base_version: ['BIGINT', (branch) => branch?.base],
  head_version: ['BIGINT', (branch, { snapshot }) => (branch ? headOf(snapshot, branch) : snapshot.version)],
  unmerged_tables: [
    'VARCHAR',
    (branch, { snapshot, access }) =>
      (branch ? unmerged(snapshot, branch) : [])
        .filter((fork) => access.holds(fork))
        .map(({ fork }) => snapshot.catalog.fullName(snapshot.catalog.stored(fork.tableId)))
        .join(', ') || null,
  ],
  ...Object.fromEntries(
    Object.entries(PROVENANCE).map(([name, [type, value]]) => [
      name,
      [type, (branch: Branch | undefined, context: ViewContext) => branch && value(branch, context)] as const,
    ]),
  ),
});

export const branchType: ObjectType<'branch'> = {
  create: createBranch,
  setOptions: withComment,
  suspend: undefined,
  definition: undefined,
  listing: {
    from: 'sys.branches',
    show: `'Branch' AS "refType", name AS "refName", CAST(head_version AS VARCHAR) AS "commitHash"`,
    facts: 'base_version, head_version, unmerged_tables',
    order: 'name',
  },
  views: { branches },
  nodes: undefined,
  uses: undefined,
  runsAsOwner: false,
  background: undefined,
};

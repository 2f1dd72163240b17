/** Branches, and the maintenance of Iceberg tables. */

import { SqlError } from '../error.ts';
import { parseExpr } from '../queries/queries.ts';
import { optionList, scalarValue, trailingOptions } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { AT_BRANCH } from '../syntax/time-travel.ts';
import type { Option } from '../tree/clauses.ts';
import type { BranchStatement, CreateHeader, IcebergMaintenance } from '../tree/ddl.ts';
import type { Expr } from '../tree/query.ts';

/** Consumes an optional `IN catalog`, which must name the only catalog. */
export function acceptCatalog(cursor: Cursor): void {
  if (!cursor.accept('in')) return;
  const { at } = cursor;
  const name = cursor.identifier();
  if (name !== 'penstock')
    throw new SqlError('invalid_catalog_name', `catalog "${name}" does not exist`, {
      at,
      hint: 'The only one is penstock.',
    });
}

/** Consumes an optional `AT COMMIT n`, and returns the version n. */
function acceptCommit(cursor: Cursor): number | undefined {
  if (!cursor.accept('at commit')) return undefined;
  if (!/^\d{1,15}$/.test(cursor.peek()?.value ?? '')) cursor.fail('a version');
  return Number(scalarValue(cursor));
}

export function parseCreateBranch(cursor: Cursor, creating: CreateHeader): BranchStatement {
  cursor.refuse(['at tag']);
  const from = cursor.acceptAny(AT_BRANCH) && cursor.name();
  const version = from ? undefined : acceptCommit(cursor);
  acceptCatalog(cursor);
  return { kind: 'create branch', ...creating, from, version, options: trailingOptions(cursor) };
}

export function parseBranchStatement(cursor: Cursor): BranchStatement | undefined {
  const verb = cursor.acceptAny(['merge branch', 'drop branch']);
  if (!verb) return undefined;
  const ifExists = verb === 'drop branch' && cursor.accept('if exists');
  const name = cursor.name();
  const statement: BranchStatement =
    verb === 'merge branch'
      ? { kind: verb, name, into: cursor.accept('into') ? cursor.name() : undefined }
      : { kind: verb, name, ifExists, version: acceptCommit(cursor), force: cursor.accept('force') };
  acceptCatalog(cursor);
  return statement;
}

export async function parseMaintenance(cursor: Cursor): Promise<IcebergMaintenance | undefined> {
  if (cursor.accept('vacuum table')) {
    const table = cursor.name();
    const action =
      cursor.acceptAny(['expire snapshots', 'remove orphan files']) ??
      cursor.fail('EXPIRE SNAPSHOTS or REMOVE ORPHAN FILES');
    const options: Option[] = [];
    while (!cursor.done) {
      const key = { at: cursor.at, name: cursor.identifier().toLowerCase() };
      cursor.accept('=');
      options.push({ ...key, value: scalarValue(cursor) });
      cursor.accept(',');
    }
    return { kind: 'iceberg maintenance', action, table, options };
  }
  if (!cursor.accept('optimize table')) return undefined;
  const table = cursor.name();
  if (cursor.accept('rewrite manifests'))
    return { kind: 'iceberg maintenance', action: 'rewrite manifests', table, options: [] };
  cursor.accept('rewrite data');
  cursor.accept('using bin_pack');
  const options = cursor.sees('(') ? optionList(cursor) : [];
  let where: Expr | undefined;
  if (cursor.accept('for partitions')) {
    const settings = ['target_file_size_mb', 'min_file_size_mb', 'max_file_size_mb', 'min_input_files'];
    where = await parseExpr(cursor.until(...settings.map((name) => `( ${name}`)));
    if (cursor.sees('(')) options.push(...optionList(cursor));
  }
  return { kind: 'iceberg maintenance', action: 'rewrite data', table, options, where };
}

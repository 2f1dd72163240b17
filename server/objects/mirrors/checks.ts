/** What a source must allow before it can be mirrored. Each error names the command that mends it. */

import { present, SqlError } from '../../../parser/error.ts';
import { displayName } from '../../../parser/quote.ts';
import type { SourceName } from '../../../storage/catalog/mirrors.ts';
import type { PostgresClient } from '../../../storage/connectors/postgres/client.ts';
import type { PublicationState } from '../../../storage/connectors/postgres/slots.ts';
import { type FoundTable, sourceName } from '../../../storage/connectors/postgres/source-tables.ts';

const LEAST_VERSION = 13;

interface ServerFacts {
  readonly version: number;
  readonly wal_level: string;
  readonly standbys: string;
  readonly is_standby: boolean;
  readonly free_slots: number;
  readonly slots: number;
  readonly role: string;
  readonly database: string;
  readonly may_replicate: boolean;
  readonly may_create: boolean;
}

function unready(message: string, hint: string): SqlError {
  return new SqlError('object_not_in_prerequisite_state', message, { hint });
}

function denied(message: string, hint: string): SqlError {
  return new SqlError('insufficient_privilege', message, { hint });
}

const OR_PUBLICATION = "Or have its owner create a publication, and name that with PUBLICATION => 'name'.";

export async function checkServer(
  client: PostgresClient,
  needs: { readonly slot: boolean; readonly ownPublication: boolean },
  signal: AbortSignal | undefined,
): Promise<void> {
  // Amazon RDS has a role in place of the attribute.
  const [row] = await client.rows<ServerFacts>(
    "read the source's settings",
    `SELECT current_setting('server_version_num')::int / 10000 AS version, current_setting('wal_level') AS wal_level,
       current_setting('synchronous_standby_names') AS standbys, pg_is_in_recovery() AS is_standby, slots, slots - (SELECT count(*)::int FROM pg_replication_slots) AS free_slots,
       quote_ident(current_user) AS role, quote_ident(current_database()) AS database,
       rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'MEMBER')) AS may_replicate,
       has_database_privilege(current_database(), 'CREATE') AS may_create
     FROM pg_roles, CAST(current_setting('max_replication_slots') AS int) slots WHERE rolname = current_user`,
    signal,
  );
  const facts = present(row);
  if (facts.version < LEAST_VERSION)
    throw unready(`the source is PostgreSQL ${facts.version}`, `Upgrade it to ${LEAST_VERSION} or later.`);
  if (facts.is_standby) throw unready('the source is a standby', 'Point the connection at its primary.');
  if (facts.wal_level !== 'logical')
    throw unready(
      `the source has wal_level = ${facts.wal_level}, and a mirror needs logical`,
      'On the source, run ALTER SYSTEM SET wal_level = logical; and restart it.',
    );
  if (/\*|\bpenstock\b/i.test(facts.standbys))
    throw unready(
      "the source's synchronous_standby_names would take the mirror for a standby, and make its commits wait for it",
      "On the source, name the real standbys with ALTER SYSTEM SET synchronous_standby_names = '...', and run SELECT pg_reload_conf();",
    );
  if (!facts.may_replicate)
    throw denied(
      `role ${facts.role} may not replicate from the source`,
      `On the source, run ALTER ROLE ${facts.role} REPLICATION;`,
    );
  if (needs.slot && facts.free_slots < 1)
    throw unready(
      'the source has no free replication slot',
      `On the source, drop an unused one, or run ALTER SYSTEM SET max_replication_slots = ${facts.slots + 4}; and restart it.`,
    );
  if (needs.ownPublication && !facts.may_create)
    throw denied(
      `role ${facts.role} may not create a publication at the source`,
      `On the source, run GRANT CREATE ON DATABASE ${facts.database} TO ${facts.role}; ${OR_PUBLICATION}`,
    );
}

export function publicationFault(name: string, state: PublicationState | undefined): SqlError | undefined {
  const shown = displayName(name);
  if (!state)
    return new SqlError('undefined_object', `publication ${shown} does not exist at the source`, {
      hint: `On the source, run CREATE PUBLICATION ${shown} FOR TABLE ... WITH (publish_via_partition_root = true);`,
    });
  if (state.publishesAll) return undefined;
  return unready(
    `publication ${shown} leaves out some kinds of change`,
    `On the source, run ALTER PUBLICATION ${shown} SET (publish = 'insert, update, delete, truncate');`,
  );
}

/** Why a table must not be in our own publication: PostgreSQL would refuse that, or else the table's own updates. */
export function publishingFault(
  { table, kind, unlogged, unidentified }: FoundTable,
  isOwn: boolean,
): SqlError | undefined {
  const name = sourceName(table);
  if (kind !== 'r' && kind !== 'p')
    return new SqlError('wrong_object_type', `${name} is not a table at the source`, {
      hint: 'PostgreSQL replicates only tables. Mirror those that it reads, and define it here as a view or a dynamic table.',
    });
  if (unlogged)
    return unready(
      `${unlogged} is unlogged or foreign, so its changes are not replicated`,
      `On the source, run ALTER TABLE ${unlogged} SET LOGGED;`,
    );
  if (isOwn && table.isPartitioned && table.key.length === 0)
    return unready(
      `partitioned table ${name} has no primary key, so its updates would fail in any new partition without REPLICA IDENTITY FULL`,
      `On the source, add a primary key. Or set REPLICA IDENTITY FULL on it and on every partition, create a publication, and name that with PUBLICATION => 'name'.`,
    );
  if (!unidentified) return undefined;
  return unready(
    `${unidentified} has no key by which its changes could be replicated`,
    `On the source, ${table.key.length > 0 ? '' : 'add a primary key that is not deferrable, or '}run ALTER TABLE ${unidentified} REPLICA IDENTITY FULL;`,
  );
}

/** `publication` is the user's own, if there is one. */
export function tableFault(
  wanted: SourceName,
  found: FoundTable | undefined,
  role: string,
  publication?: string,
): SqlError | undefined {
  const [name, user] = [sourceName(wanted), displayName(role)];
  if (!found)
    return new SqlError('undefined_table', `table ${name} does not exist at the source`, {
      hint: 'TABLES must name tables that the source has.',
    });
  const { table, isReadable, isOwned, hasRowSecurity } = found;
  const fault = publishingFault(found, publication === undefined);
  if (fault) return fault;
  if (!isReadable)
    return denied(
      `role ${user} may not read ${name} at the source`,
      `On the source, run GRANT USAGE ON SCHEMA ${displayName(table.schema)} TO ${user}; GRANT SELECT ON ${name} TO ${user};`,
    );
  if (hasRowSecurity)
    return denied(
      `row-level security hides rows of ${name} from role ${user}`,
      `On the source, run ALTER ROLE ${user} BYPASSRLS;`,
    );
  if (publication === undefined && !isOwned && !table.membership)
    return denied(
      `role ${user} does not own ${name}, and so may not publish it`,
      `On the source, run ALTER TABLE ${name} OWNER TO ${user}; ${OR_PUBLICATION}`,
    );
  if (publication !== undefined && !table.membership) {
    const alter = `ALTER PUBLICATION ${displayName(publication)}`;
    const viaRoot = table.isPartitioned ? ` ${alter} SET (publish_via_partition_root = true);` : '';
    return unready(
      `${name} is not in publication ${displayName(publication)}`,
      `On the source, run ${alter} ADD TABLE ${name};${viaRoot}`,
    );
  }
  const hidden = table.key.find((each) => !table.columns.some((column) => column.name === each));
  if (hidden === undefined && table.columns.length > 0) return undefined;
  return unready(
    hidden === undefined ? `${name} has no columns` : `the key column "${hidden}" of ${name} is not published`,
    "Add it to the publication's list of columns, or leave the table out.",
  );
}

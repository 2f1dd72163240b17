import { SqlError, unsupported } from '../../../parser/error.ts';
import { withoutPasswords } from '../../../parser/syntax/scans.ts';
import { cast, select } from '../../../parser/tree/build.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CreateTask } from '../../../parser/tree/ddl.ts';
import { allParts } from '../../../parser/tree/walk.ts';
import { type NameScope, nameInText, resolve } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { HAS_DATA } from '../../../planner/relations/streams.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, Task } from '../../../storage/catalog/objects.ts';
import { UTC } from '../../../storage/engine/engine.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { streamLocks } from '../../execution/scans/changes.ts';
import { type Zone, zoneNamed } from '../../execution/time-zone.ts';
import { planDml } from '../../execution/write.ts';
import { create } from '../ddl/create.ts';
import { clusterName, impliedZone, zoneOption } from '../ddl/options.ts';
import type { DdlContext } from '../object-type.ts';
import { readSchedule } from './schedule.ts';
import { taskStatement } from './statement.ts';

function withSettings(
  context: StatementContext,
  names: NameScope,
  task: Task,
  given: readonly Option[],
  implied?: () => Zone,
): Task {
  const options = new Options(
    given,
    {
      known: ['schedule', 'vcluster', 'comment', 'time_zone'],
      aliases: { virtual_cluster: 'vcluster' },
      hints: ['warehouse'],
    },
    context.notice,
  );
  const text = options.text('schedule');
  if (text !== undefined && task.parentId !== undefined)
    throw options.invalid('schedule', 'and AFTER exclude each other');
  const zone = zoneOption(options) ?? implied?.();
  return {
    ...task,
    settings: zone ? { ...task.settings, TimeZone: zone.postgres } : task.settings,
    schedule: text === undefined ? task.schedule : readSchedule(text, (rule) => options.invalid('schedule', rule)),
    cluster: clusterName(names, options.text('vcluster'), task.cluster),
    comment: options.text('comment') ?? task.comment,
  };
}

export function withTaskOptions(context: StatementContext, task: Task, given: readonly Option[]): Task {
  return withSettings(context, context.names(context.transaction.catalog), task, given);
}

/** Checks a task's statement when the task is created, and returns the ids of what it reads and writes. */
async function checkBody(
  context: StatementContext,
  catalog: Catalog,
  { text, at }: CreateTask['body'],
): Promise<Pick<Task, 'reads' | 'writes'>> {
  if (withoutPasswords(text) !== text)
    throw unsupported("a password in a task's statement", { at, hint: 'Name a connection instead.' });
  const statement = await taskStatement(text, at);
  const binder = context.binder(catalog);
  const names = binder.context;
  const written: CatalogObject[] = [];
  if (statement.kind === 'refresh') names.access.requireOwner(resolve(names, statement.name, 'dynamic table'));
  if (statement.kind === 'iceberg maintenance') resolve(names, statement.table, 'table', 'dynamic table');
  if (statement.kind === 'query' || statement.kind === 'unload')
    await binder.columnsOf(await binder.query(statement.query));
  if (statement.kind === 'truncate') written.push(...statement.tables.map((name) => resolve(names, name, 'table')));
  if (statement.kind === 'copy') written.push(resolve(names, statement.table, 'table'));
  if (statement.kind === 'insert' || statement.kind === 'modify' || statement.kind === 'merge') {
    const { table, queries } = await planDml(binder, statement);
    for (const query of queries) await binder.columnsOf(query);
    streamLocks(binder);
    written.push(table);
  }
  return { reads: [...new Set(binder.bindings.map(({ id }) => id))], writes: written.map(({ id }) => id) };
}

/** The streams that a condition asks about. */
async function watchedBy(context: StatementContext, catalog: Catalog, { condition }: CreateTask): Promise<number[]> {
  if (!condition) return [];
  const binder = context.binder(catalog);
  await binder.columnsOf(await binder.query(select([cast(condition.expr, 'BOOLEAN')])));
  return allParts(condition.expr).flatMap((part) => {
    const name = part.kind === 'call' && part.name === HAS_DATA ? part.args[0] : undefined;
    return name?.kind === 'literal' ? resolve(binder.context, nameInText(name.text, undefined), 'stream').id : [];
  });
}

export async function createTask(context: DdlContext, statement: CreateTask): Promise<Completion> {
  const { transaction } = context;
  const created = await create(context, statement, 'task', async (catalog, identity, old) => {
    const names = context.names(catalog);
    const named = await checkBody(context, catalog, statement.body);
    const parentId = statement.after && names.access.requireOwner(resolve(names, statement.after, 'task')).id;
    const streams = await watchedBy(context, catalog, statement);
    const task: Task = {
      kind: 'task',
      ...identity,
      ...named,
      statement: statement.body.text,
      condition: statement.condition?.text,
      parentId,
      settings: { search_path: context.setting('search_path') },
      cluster: context.cluster,
      suspended: false,
      dependsOn: [...new Set([parentId ?? [], streams].flat())],
    };
    const object = withSettings(context, names, task, statement.options, () =>
      impliedZone(context, old && zoneNamed(old.settings.TimeZone ?? UTC)),
    );
    if (object.schedule || object.dependsOn.length > 0) return { object };
    if (object.condition)
      throw new SqlError('invalid_object_definition', 'nothing would make this task check its condition', {
        hint: 'Give it a SCHEDULE, or ask about a stream with SYSTEM$STREAM_HAS_DATA.',
      });
    context.notice('the task has no SCHEDULE, AFTER or WHEN, so only EXECUTE TASK will run it');
    return { object };
  });
  if (created) {
    const successes = (id?: number): number => positionOf(transaction.snapshot, id, 'task')?.successes ?? 0;
    const { id, parentId } = created.object;
    transaction.setPosition(id, { kind: 'task', ranAt: 0, successes: successes(id), followed: successes(parentId) });
  }
  return { tag: 'CREATE TASK' };
}

/** `sys.definitions`: the statement that would create each object as it is now. */

import { displayName, quoteName, quoteText } from '../../../parser/quote.ts';
import { Cursor } from '../../../parser/syntax/cursor.ts';
import { tokenize } from '../../../parser/syntax/lexer.ts';
import { displayType } from '../../../parser/syntax/types.ts';
import { type Catalog, columnById, isDirectory, isStored, uniqueKeys } from '../../../storage/catalog/catalog.ts';
import type {
  Binding,
  Column,
  DynamicTable,
  ObjectOf,
  Schedule,
  StoredQuery,
  Table,
} from '../../../storage/catalog/objects.ts';
import { UTC } from '../../../storage/engine/engine.ts';
import { engineZone } from '../../execution/time-zone.ts';
import { formatProperties } from '../iceberg/properties.ts';
import { pipeProperties } from '../pipes/system-views.ts';
import { keyText } from '../streams/system-views.ts';
import { listView, NAME, SCHEMA_NAME, visible } from '../system-view.ts';

type Definable = ObjectOf<'table' | 'view' | 'dynamic table' | 'stream' | 'pipe' | 'task' | 'sink'>;

/** What to write in place of a table's name, if it or a column of it has been renamed since. */
function renamed(catalog: Catalog, { id, path, columns, aliased }: Binding): string | undefined {
  const object = catalog.get(id, 'table', 'view', 'dynamic table', 'stream');
  if (isDirectory(object))
    return catalog.find(object.volumeId)?.name === path.at(-1) ? undefined : catalog.fullName(object);
  const current = 'columns' in object ? object.columns : [];
  const pairs = columns.flatMap((old) =>
    current.filter((column) => column.id === old.id).map(({ name }) => [name, old.name] as const),
  );
  const alias = aliased ? '' : ` AS ${quoteName(path.at(-1) ?? '')}`;
  if (pairs.some(([now, old]) => now !== old))
    return `(SELECT ${pairs.map((pair) => pair.map(quoteName).join(' AS ')).join(', ')} FROM ${catalog.fullName(object)})${alias}`;
  return object.name === path.at(-1) && (path.at(-2) ?? catalog.schemaName(object)) === catalog.schemaName(object)
    ? undefined
    : catalog.fullName(object) + alias;
}

export function queryText(catalog: Catalog, { text, bindings }: StoredQuery): string {
  const places = new Map(bindings.map((binding) => [binding.at, binding]));
  return [...places.values()]
    .toSorted((a, b) => b.at - a.at)
    .reduce((all, binding) => {
      const name = renamed(catalog, binding);
      if (!name) return all;
      const rest = all.slice(binding.at);
      const cursor = new Cursor(rest, tokenize(rest));
      if (cursor.accept('directory (') && cursor.until()) cursor.next();
      else cursor.name();
      return all.slice(0, binding.at) + name + rest.slice(cursor.peek(-1)?.end);
    }, text);
}

function scheduleText(schedule: Schedule): string {
  if (schedule.kind === 'manual') return '';
  if (schedule.kind === 'downstream' || schedule.kind === 'lag')
    return ` TARGET_LAG = ${schedule.kind === 'lag' ? quoteText(schedule.text) : 'DOWNSTREAM'}`;
  const start =
    schedule.startAt === undefined ? '' : ` START WITH ${quoteText(new Date(schedule.startAt).toISOString())}`;
  return ` REFRESH${start}${schedule.kind === 'interval' ? ` INTERVAL ${quoteText(schedule.text)}` : ''}`;
}

function columnText({ name, type, notNull, default: fallback, numbering }: Column): string {
  if (numbering?.form === 'serial') return `${displayName(name)} ${type.toLowerCase().replace(/int(eger)?/, 'serial')}`;
  const rule = numbering
    ? ` GENERATED ${numbering.form.toUpperCase()} AS IDENTITY (START ${numbering.origin} INCREMENT ${numbering.step})`
    : `${notNull ? ' NOT NULL' : ''}${fallback ? ` DEFAULT ${fallback}` : ''}`;
  return `${displayName(name)} ${displayType(type)}${rule}`;
}

function constraintTexts(table: Table): string[] {
  const named = (name: string): string => (name === `${table.name}_pkey` ? '' : `CONSTRAINT ${displayName(name)} `);
  const keys = uniqueKeys(table).map(({ name, columnIds }, i) => {
    const columns = columnIds.map((id) => displayName(columnById(table, id).name));
    return `${named(name)}${i === 0 && table.key.length > 0 ? 'PRIMARY KEY' : 'UNIQUE'} (${columns.join(', ')})`;
  });
  return [...keys, ...(table.checks ?? []).map(({ name, text }) => `${named(name)}CHECK (${text})`)];
}

function statementFor(object: Definable, catalog: Catalog): string {
  const name = catalog.fullName(object);
  const comment = (text: string | undefined): string => (text === undefined ? '' : ` COMMENT ${quoteText(text)}`);
  const properties = Object.entries({
    data_retention_days: 'retentionDays' in object ? object.retentionDays : undefined,
    ...(object.kind === 'table' && {
      schema_evolution: object.evolves,
      reject_retention_days: object.rejectRetentionDays,
    }),
    ...(isStored(object) && formatProperties(catalog, object)),
  }).flatMap(([key, value]) => (value === undefined ? [] : `'${key}' = ${quoteText(String(value))}`));
  const rest = comment(object.comment) + (properties.length > 0 ? ` PROPERTIES (${properties.join(', ')})` : '');
  const titles = ({ columns }: Pick<DynamicTable, 'columns'>): string =>
    `(${columns.map((column) => displayName(column.name) + comment(column.comment)).join(', ')})`;
  switch (object.kind) {
    case 'table': {
      const columns = object.columns.map((column) => columnText(column) + comment(column.comment));
      return `CREATE TABLE ${name} (${[...columns, ...constraintTexts(object)].join(', ')})${rest}`;
    }
    case 'view':
      return `CREATE VIEW ${name} ${titles(object)}${rest} AS ${queryText(catalog, object.query)}`;
    case 'dynamic table':
      return `CREATE DYNAMIC TABLE ${name} ${titles(object)}${scheduleText(object.schedule)} REFRESH_MODE = ${object.refreshMode} VCLUSTER = ${quoteText(object.cluster)} TIME_ZONE = ${quoteText(engineZone(object.timeZone).postgres)}${rest} AS ${queryText(catalog, object.query)}`;
    case 'stream': {
      const [table, key] = [catalog.stored(object.tableId), keyText(object, { catalog })];
      const on = isDirectory(table)
        ? `VOLUME ${catalog.fullName(catalog.get(table.volumeId, 'volume'))}`
        : `TABLE ${catalog.fullName(table)}`;
      return `CREATE TABLE STREAM ${name} ON ${on}${rest} WITH PROPERTIES ('TABLE_STREAM_MODE' = '${object.mode}'${key ? `, 'KEY' = ${quoteText(key)}` : ''})`;
    }
    case 'sink': {
      const given = {
        connection: catalog.get(object.connectionId, 'connection').name,
        topic: object.topic,
        key: keyText(object, { catalog }),
        on_error: object.onError,
        vcluster: object.cluster,
      };
      const options = Object.entries(given).flatMap(([option, value]) =>
        value === undefined ? [] : `${option.toUpperCase()} => ${quoteText(value)}`,
      );
      return `CREATE SINK ${name} FROM ${catalog.fullName(catalog.stored(object.tableId))} INTO KAFKA (${options.join(', ')})${rest}`;
    }
    case 'task': {
      const { schedule, parentId, condition } = object;
      const start = schedule
        ? ` SCHEDULE = ${quoteText(schedule.text)}`
        : parentId
          ? ` AFTER ${catalog.fullName(catalog.get(parentId, 'task'))}`
          : '';
      return `CREATE TASK ${name}${start} VCLUSTER = ${quoteText(object.cluster)} TIME_ZONE = ${quoteText(object.settings.TimeZone ?? UTC)}${rest}${condition ? ` WHEN ${condition}` : ''} AS ${object.statement}`;
    }
    case 'pipe':
      return `CREATE PIPE ${name} ${pipeProperties(object)
        .map(([key, value]) => `${key.toUpperCase()} = ${quoteText(String(value))}`)
        .join(' ')}${rest} AS ${object.statement}`;
  }
}

export const definitions = listView(
  (observed) => visible(observed, 'table', 'view', 'dynamic table', 'stream', 'pipe', 'task', 'sink'),
  {
    kind: ['VARCHAR', (object) => object.kind],
    schema_name: SCHEMA_NAME,
    name: NAME,
    statement: ['VARCHAR', (object, { catalog }) => statementFor(object, catalog)],
  },
);

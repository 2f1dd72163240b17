/** `sys.definitions`: the statement that would create each object as it is now. */

import { displayName, quoteText } from '../../../parser/quote.ts';
import { type Catalog, isDirectory, isStored } from '../../../storage/catalog/catalog.ts';
import type { DynamicTable, ObjectOf } from '../../../storage/catalog/objects.ts';
import { UTC } from '../../../storage/engine/engine.ts';
import { engineZone } from '../../execution/time-zone.ts';
import { queryText } from '../ddl/definition-text.ts';
import { scheduleText } from '../dynamic-tables/type.ts';
import { formatProperties } from '../iceberg/properties.ts';
import { pipeProperties } from '../pipes/system-views.ts';
import { keyText } from '../streams/system-views.ts';
import { listView, NAME, SCHEMA_NAME, visible } from '../system-view.ts';
import { columnText, constraintTexts } from '../tables/type.ts';

type Definable = ObjectOf<'table' | 'view' | 'dynamic table' | 'stream' | 'pipe' | 'task' | 'sink'>;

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

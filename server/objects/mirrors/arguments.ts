/** The arguments of READ_POSTGRES. */

import { SqlError } from '../../../parser/error.ts';
import { Cursor } from '../../../parser/syntax/cursor.ts';
import { tokenize } from '../../../parser/syntax/lexer.ts';
import type { MirrorCopy } from '../../../parser/tree/copy.ts';
import { type NameScope, resolveSpelled } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { SourceName } from '../../../storage/catalog/mirrors.ts';
import type { Connection } from '../../../storage/catalog/objects.ts';

/** Without a name, it stands for every table of the schema. `alias` is the table's name here. */
export interface TablePattern {
  readonly schema: string;
  readonly name?: string;
  readonly alias?: string;
}

export interface MirrorArguments {
  readonly connection: Connection;
  readonly publication?: string;
  /** Empty if all of the publication's tables are meant. */
  readonly tables: readonly TablePattern[];
  readonly textColumns: readonly (SourceName & { readonly column: string })[];
}

const KNOWN = ['connection', 'tables', 'publication', 'text_columns'] as const;
const DEFAULT_SCHEMA = 'public';

function tablePattern(cursor: Cursor): TablePattern {
  const first = cursor.identifier();
  if (cursor.accept('. *')) return { schema: first };
  const [schema, name] = cursor.accept('.') ? [first, cursor.identifier()] : [DEFAULT_SCHEMA, first];
  return { schema, name, alias: cursor.accept('as') ? cursor.identifier() : undefined };
}

function columnPath(cursor: Cursor): MirrorArguments['textColumns'][number] {
  const [column, name, schema = DEFAULT_SCHEMA, more] = cursor.name().path.toReversed();
  return column && name && !more ? { schema, name, column } : cursor.fail();
}

export function readArguments(names: NameScope, copy: MirrorCopy, notice: (message: string) => void): MirrorArguments {
  const options = new Options(copy.arguments, { known: KNOWN, aliases: { table: 'tables' } }, notice);
  const items = <T>(option: (typeof KNOWN)[number], item: (cursor: Cursor) => T, example: string): T[] =>
    (options.values(option) ?? []).flatMap((text) => {
      try {
        const cursor = new Cursor(text, tokenize(text));
        const all = cursor.list(() => item(cursor));
        cursor.expectEnd();
        return all;
      } catch (error) {
        throw error instanceof SqlError ? options.invalid(option, `must be a list such as '${example}'`) : error;
      }
    });
  const tables = items('tables', tablePattern, 'public.orders, sales.*, old.orders AS old_orders');
  const publication = options.text('publication');
  if (tables.length === 0 && !publication) throw options.invalid('tables', 'is required, unless PUBLICATION is given');
  const connection = names.access.require(
    resolveSpelled(names, options.required('connection'), 'connection', copy.at),
    'USAGE',
    copy.at,
  );
  if (connection.endpoint.type !== 'POSTGRES')
    throw new SqlError('wrong_object_type', `connection ${connection.name} is not of TYPE POSTGRES`, { at: copy.at });
  return { connection, publication, tables, textColumns: items('text_columns', columnPath, 'public.orders.total') };
}

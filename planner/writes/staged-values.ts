/**
 * The rows of a large INSERT ... VALUES reach the engine as data. Each cell is bound as in a small statement, and is
 * then staged as a text and the number of the expression that reads it. Cells that fit no such expression stay SQL.
 */

import { present } from '../../parser/error.ts';
import { functionTraits } from '../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { digitsOf, isDecimal, isExact, isFloat, isInteger, JSONB } from '../../parser/syntax/types.ts';
import { cast, column, form, NULL, number, operator, select, text } from '../../parser/tree/build.ts';
import { isPauseDue, pause } from '../../parser/tree/pacing.ts';
import type { Cast, Cte, Expr, From, Query } from '../../parser/tree/query.ts';
import { contains, mapInTurn, substitute } from '../../parser/tree/walk.ts';
import type { Column, Table } from '../../storage/catalog/objects.ts';
import type { Binder } from '../binder/binder.ts';
import { castsLongDocument } from '../binder/long-constants.ts';
import { numberLiteral, numeralOf } from '../expressions/numerals.ts';
import { checkUnpacked, splitConstant, type TypedText, typedText, withText } from '../expressions/packed-constants.ts';
import { isAggregateOrWindow } from '../expressions/scope.ts';
import { stringOf } from '../expressions/template.ts';
import { literalCast } from '../postgres/casts/casts.ts';
import { constantCast } from '../postgres/casts/number-casts.ts';
import { TIME_TYPES } from '../postgres/time-input/time-literals.ts';
import type { StagedColumn } from '../relations/sources.ts';
import { assigned, assignment, isDefault } from './columns.ts';

type Rows = readonly (readonly Expr[])[];

/** Below these sizes, SQL is quicker than a temporary table. */
const [MANY_ROWS, MANY_CELLS, LONG_TEXT] = [16, 256, 2 ** 20];
/** The most expressions that the cells of one column share. */
const MAX_READERS = 200;
/** Stands for the number of a reader where the cell stays SQL. */
const WRITTEN = -1;
/** With the numbers, these are the types whose strings `castMeaning` hands straight to `literalCast`. */
const SCALARS = new Set(['VARCHAR', 'BOOLEAN', 'UUID', 'BLOB', 'JSON', JSONB, ...TIME_TYPES]);
const [STAGED, OTHERS, PLACE] = [`${PRIVATE}staged`, `${PRIVATE}others`, `${PRIVATE}place`];
const DEFAULT = form('DEFAULT');

/** How one cell is staged: which of its column's readers gives its value, and from what text. */
interface StagedCell {
  readonly reader: number;
  readonly text?: string;
}

function givenValue(cell: Expr, { context: { parameters } }: Binder): Expr {
  return cell.kind === 'parameter' && parameters !== 'open' ? (parameters[cell.index - 1] ?? cell) : cell;
}

/** The cells of one column of the table. */
class ColumnStager {
  private readonly texts: (string | undefined)[] = [];
  private readonly choices: number[] = [];
  /** The cells that stay SQL, unbound, by their row. */
  readonly written = new Map<number, Expr>();
  private readonly readers: Expr[] = [];
  private readonly shapes = new Map<string, number>();
  /** The parser gives equal cells, such as those that call now(), one node. */
  private readonly known = new Map<Expr, StagedCell>();
  private readonly target: Cast;
  private readonly source: Expr;
  private readonly isScalar: boolean;
  private readonly isDecimal: boolean;
  /** For a decimal column, matches the plain numbers that it keeps without rounding. */
  private readonly exactNumeral?: RegExp;
  /** Whether a number is converted for this column by its type alone, whatever its digits. */
  private readonly convertsByType: boolean;

  constructor(
    private readonly binder: Binder,
    private readonly column: Column,
    private readonly aggregates: ReadonlySet<string>,
  ) {
    this.target = assignment(column, NULL);
    this.source = this.staged('text');
    const { type } = this.target;
    this.isDecimal = isDecimal(type);
    const room = this.isDecimal ? digitsOf(type) : undefined;
    if (room?.whole)
      this.exactNumeral = new RegExp(`^-?\\d{1,${room.whole}}${room.scale ? `(\\.\\d{1,${room.scale}})?` : ''}$`);
    this.convertsByType = isInteger(type) || isFloat(type) || type === 'VARCHAR';
    this.isScalar = this.isDecimal || this.convertsByType || SCALARS.has(type);
  }

  private staged(part: string): Expr {
    return column(STAGED, `${part}${this.column.id}`);
  }

  /** Stages the next row's cell. Usual constants take no promise, which would cost more than they do. */
  add(cell: Expr): Promise<void> | undefined {
    const quick = this.isScalar ? this.quickly(cell) : undefined;
    const staged = quick ?? this.known.get(cell) ?? this.bound(cell);
    if (staged instanceof Promise) return staged.then((each) => this.push(each, cell));
    return void this.push(staged, cell);
  }

  private push({ reader, text }: StagedCell, cell: Expr): void {
    if (reader === WRITTEN) this.written.set(this.choices.length, cell);
    this.choices.push(reader);
    this.texts.push(text);
  }

  /** Applies the binder's own rules for a constant, without its search for the rule. */
  private quickly(cell: Expr): StagedCell | Promise<StagedCell> | undefined {
    const { target } = this;
    const isOwnCast = cell.kind === 'cast' && cell.type === target.type && !cell.modifier && !cell.orNull;
    if (isOwnCast && !this.isDecimal) {
      const operand = givenValue(cell.operand, this.binder);
      return this.string({ ...cell, operand });
    }
    if (cell.kind !== 'literal' && cell.kind !== 'parameter') return undefined;
    if (cell.kind === 'literal' && cell.type !== 'bit' && this.exactNumeral?.test(cell.text))
      return this.split(cast(text(cell.text), target.type));
    const value =
      cell.kind === 'literal' && cell.type === 'number' ? numberLiteral(cell) : givenValue(cell, this.binder);
    if (value.kind === 'literal' && value.type === 'string')
      return target.type === 'VARCHAR' ? this.split(value) : this.string({ ...target, operand: value });
    if (castsLongDocument(value)) return undefined;
    const numeral = this.isDecimal ? numeralOf(value) : undefined;
    if (numeral) return this.split(constantCast(target, numeral));
    const typed = this.isDecimal ? undefined : typedText(value);
    if (typed?.type === target.type) return this.split(value);
    if (!typed || !this.convertsByType) return undefined;
    const reader = this.shapes.get(`from ${typed.type}`);
    if (reader !== undefined) return { reader, text: typed.text };
    return isExact(typed.type) || isFloat(typed.type) ? this.converted(typed) : undefined;
  }

  private string(typed: Cast): StagedCell | undefined {
    return stringOf(typed.operand) === undefined || castsLongDocument(typed)
      ? undefined
      : this.split(literalCast(typed));
  }

  /** Binds the conversion of any number of one type. */
  private async converted({ type, text }: TypedText): Promise<StagedCell> {
    const from: From = { kind: 'relation', slot: -1, alias: STAGED, columns: [{ name: PLACE, type }] };
    const bound = await this.binder.expr(assignment(this.column, column(PLACE)), { from });
    const read = (part: Expr): Expr | undefined =>
      part.kind === 'column' && part.path.at(-1) === PLACE ? cast(this.source, type) : undefined;
    return { reader: this.reader(`from ${type}`, () => substitute(bound, read)), text };
  }

  private async bound(cell: Expr): Promise<StagedCell> {
    // A call is seldom a constant, so it is not bound here once it could get no reader of its own.
    if (cell.kind === 'call' && this.readers.length >= MAX_READERS / 2) return { reader: WRITTEN };
    const value = await assigned(this.column, cell);
    // In a select list these would read the staged rows, or be evaluated once for all of them.
    const needsValues = (part: Expr): boolean =>
      ['column', 'star', 'position', 'subquery'].includes(part.kind) || isAggregateOrWindow(part, this.aggregates);
    const { constantCharacters } = this.binder;
    const bound = contains(value, needsValues) ? undefined : await this.binder.expr(value);
    const split = bound && this.split(bound);
    if (split) this.binder.constantCharacters = constantCharacters;
    const isBlank = bound?.kind === 'cast' && isNullConstant(bound.operand);
    const shape = isBlank ? 'null' : `cell ${this.choices.length}`;
    const staged = split ?? { reader: bound ? this.reader(shape, () => bound, !isBlank) : WRITTEN };
    if (cell.kind !== 'parameter' && (cell.kind !== 'literal' || cell.type !== 'string')) this.known.set(cell, staged);
    return staged;
  }

  private split(bound: Expr): StagedCell | undefined {
    const split = splitConstant(bound);
    return split && { reader: this.reader(split.shape, () => withText(bound, this.source)), text: split.text };
  }

  /** The number of the reader for a shape. Cells that may each be unique leave half of the room to constants. */
  private reader(shape: string, build: () => Expr, mayBeUnique = false): number {
    const known = this.shapes.get(shape);
    if (known !== undefined) return known;
    if (this.readers.length >= (mayBeUnique ? MAX_READERS / 2 : MAX_READERS)) return WRITTEN;
    this.shapes.set(shape, this.readers.length);
    return this.readers.push(build()) - 1;
  }

  /** The column's value in each staged row, and the staged columns that it reads. */
  result(): { value: Expr; columns: StagedColumn[] } {
    const { id } = this.column;
    const options = this.written.size > 0 ? [...this.readers, column(OTHERS, `value${id}`)] : this.readers;
    const columns: StagedColumn[] = [];
    if (this.texts.some((each) => each !== undefined))
      columns.push({ name: `text${id}`, type: 'VARCHAR', values: this.texts });
    if (options.length === 1) return { value: present(options[0]), columns };
    columns.push({ name: `reader${id}`, type: 'INTEGER', values: this.choices });
    const cases = options.slice(0, -1).flatMap((each, i) => [operator('=', this.staged('reader'), number(i)), each]);
    return { value: form('CASE', ...cases, present(options.at(-1))), columns };
  }
}

function isNullConstant(expr: Expr): boolean {
  return expr.kind === 'cast' ? isNullConstant(expr.operand) : expr.kind === 'literal' && expr.type === 'null';
}

export function hasManyRows(rows: Rows): boolean {
  return rows.length >= MANY_ROWS && rows.length * (rows[0]?.length ?? 0) >= MANY_CELLS;
}

/** Whether rows should travel as data. Only a SELECT can call an external function, and only SQL has open parameters. */
export function shouldStage(binder: Binder, rows: Rows): boolean {
  const { parameters, callee } = binder.context;
  const isLong = (part: Expr): boolean =>
    contains(givenValue(part, binder), (inner) => (stringOf(inner)?.length ?? 0) >= LONG_TEXT);
  const callsOut = (part: Expr): boolean => part.kind === 'call' && callee?.(part) !== undefined;
  const has = (test: (part: Expr) => boolean): boolean => rows.some((row) => row.some((cell) => contains(cell, test)));
  const isLongArray = (part: Expr): boolean =>
    part.kind === 'form' && part.form === 'ARRAY' && part.args.length >= MANY_CELLS;
  return parameters !== 'open' && (hasManyRows(rows) || has(isLong) || has(isLongArray)) && !has(callsOut);
}

/** The cells that stay SQL, as a FROM item that has a row for each staged row with any such cell. */
async function writtenCells(
  binder: Binder,
  columns: readonly (readonly [Column, ReadonlyMap<number, Expr>])[],
  ctes: readonly Cte[],
): Promise<From> {
  const places = [...new Set(columns.flatMap(([, cells]) => [...cells.keys()]))];
  checkUnpacked(places.length * columns.length);
  const rows = await mapInTurn(places, async (place) => [
    cast(text(String(place)), 'INTEGER'),
    ...(await mapInTurn(columns, async ([each, cells]) =>
      cells.has(place) ? assigned(each, cells.get(place)) : assignment(each, NULL),
    )),
  ]);
  const query = await binder.query({ ...select([{ kind: 'star' }], { kind: 'values', rows }), with: ctes });
  return { kind: 'derived', query, alias: OTHERS, columnAliases: [PLACE, ...columns.map(([{ id }]) => `value${id}`)] };
}

/** A bound query of the rows, with every column of the table. `filled` has the column of each cell of a row. */
export async function stagedRows(
  binder: Binder,
  table: Table,
  filled: readonly Column[],
  rows: Rows,
  ctes: readonly Cte[],
): Promise<Query> {
  const { aggregates } = await functionTraits();
  const stagers = await mapInTurn(table.columns, async (each) => {
    const [stager, place] = [new ColumnStager(binder, each, aggregates), filled.indexOf(each)];
    for (const row of rows) {
      const cell = row[place];
      const size = cell ? (stringOf(givenValue(cell, binder))?.length ?? 0) : 0;
      if (isPauseDue(1 + (size >> 4))) await pause(binder.context.signal);
      const pending = stager.add(!cell || isDefault(cell) ? DEFAULT : cell);
      if (pending) await pending;
    }
    return [each, stager] as const;
  });
  const results = stagers.map(([, stager]) => stager.result());
  const written = stagers.flatMap(([each, { written }]) => (written.size > 0 ? [[each, written] as const] : []));
  const columns = results.flatMap((result) => result.columns);
  if (written.length > 0 || columns.length === 0)
    columns.push({ name: PLACE, type: 'INTEGER', values: rows.map((_, i) => i) });
  const typed = columns.map(({ name, type }) => ({ name, type }));
  const left = binder.relation({ kind: 'staged', columns }, STAGED, typed);
  const values = results.map(({ value }) => value);
  if (written.length === 0) return select(values, left);
  const [right, place] = [await writtenCells(binder, written, ctes), column(STAGED, PLACE)];
  const on = operator('=', place, column(OTHERS, PLACE));
  return {
    ...select(values, { kind: 'join', type: 'LEFT', method: 'REGULAR', left, right, on }),
    orderBy: [{ expr: place, descending: false, nullsFirst: false }],
  };
}

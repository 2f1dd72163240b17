/**
 * The algebra as a query for Trino. Every name in it is resolved and unique, so none of the two engines' different rules
 * for names, stars and aliases come into play.
 */

import { present } from '../../parser/error.ts';
import { engineType, isFloat } from '../../parser/syntax/types.ts';
import { allOf, call, cast, column, crossJoin, number, operator, select, TRUE } from '../../parser/tree/build.ts';
import type { Expr, From, Order, Query, Select, SelectItem } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { columnsOf, isCorrelated, type Rel, type RelOf, readsOnly, valueColumns } from '../incremental/algebra.ts';
import { ordersFor } from './aggregates.ts';
import { ExprTranslator, type TranslationContext } from './expressions.ts';
import { checkType, refused, UNTYPED } from './typed.ts';

type ColumnTypes = ReadonlyMap<string, string>;

interface TrinoRelation {
  readonly query: Query;
  /** The types of its columns, in order. */
  readonly types: ColumnTypes;
}

export interface TranslatedQuery {
  /** Each relation's slot is an index into `scans`. */
  readonly query: Query;
  readonly scans: readonly RelOf<'scan'>[];
  readonly types: readonly string[];
}

const merged = (...all: ColumnTypes[]): ColumnTypes => new Map(all.flatMap((each) => [...each]));
const passed = (types: ColumnTypes): SelectItem[] => [...types.keys()].map((name) => ({ expr: column(name) }));
const derived = ({ query }: TrinoRelation): From => ({ kind: 'derived', query });

function rowsFrom(from: From, types: ColumnTypes, more: Partial<Select> = {}): TrinoRelation {
  return { query: { kind: 'select', items: passed(types), from, ...more }, types };
}

/** `kept` has the columns of `from` that go on, before the new ones. */
function withColumns(
  from: From,
  kept: ColumnTypes,
  added: readonly (readonly [name: string, Expr, type: string])[],
  more?: Partial<Select>,
): TrinoRelation {
  const items = [...passed(kept), ...added.map(([alias, expr]) => ({ expr, alias }))];
  return rowsFrom(from, merged(kept, new Map(added.map(([name, , type]) => [name, type]))), { items, ...more });
}

class RelTranslator {
  readonly scans: RelOf<'scan'>[] = [];

  constructor(
    private readonly context: TranslationContext,
    private readonly columnName: (tableId: number, columnId: number) => string,
  ) {}

  over(...types: ColumnTypes[]): ExprTranslator {
    return new ExprTranslator(this.context, merged(...types));
  }

  private condition(expr: Expr, ...types: ColumnTypes[]): Promise<Expr> {
    const expressions = this.over(...types);
    return expressions.as(expressions.prepared(expr), 'BOOLEAN');
  }

  /** `outer` has the columns of the enclosing queries. */
  async rows(rel: Rel, outer: ColumnTypes): Promise<TrinoRelation> {
    switch (rel.kind) {
      case 'scan':
        return this.scan(rel);
      case 'function':
        throw refused(`the table function ${rel.call.name}()`);
      case 'values': {
        const one: TrinoRelation = rowsFrom(
          { kind: 'values', rows: [[TRUE]], alias: 'one', columnAliases: ['one'] },
          new Map([['one', 'BOOLEAN']]),
        );
        const outputsOf = (row: readonly Expr[]) => row.map((expr, i) => ({ name: present(rel.columns[i]), expr }));
        return this.union(await mapInTurn(rel.rows, (row) => this.project(one, outputsOf(row), outer)));
      }
      case 'union':
        return this.union(await mapInTurn(rel.inputs, (input) => this.rows(input, outer)));
      case 'join': {
        const inputs = await mapInTurn(rel.inputs, (input) => this.rows(input, outer));
        const types = merged(...inputs.map((input) => input.types));
        return rowsFrom(inputs.map(derived).reduce(crossJoin), types, {
          where: await this.condition(allOf(rel.conditions), outer, types),
        });
      }
      default:
        return this.above(await this.rows(rel.input, outer), rel, outer);
    }
  }

  private async above(
    input: TrinoRelation,
    rel: Extract<Rel, { input: Rel }>,
    outer: ColumnTypes,
  ): Promise<TrinoRelation> {
    const [from, expressions] = [derived(input), this.over(outer, input.types)];
    switch (rel.kind) {
      case 'filter':
      case 'sliding':
        return rowsFrom(from, input.types, { where: await this.condition(rel.condition, outer, input.types) });
      case 'project':
        return this.project(input, rel.outputs, outer);
      case 'dependent':
        return this.dependent(input, await this.rows(rel.right, merged(outer, input.types)), rel, outer);
      case 'aggregate':
      case 'window': {
        const calls = await mapInTurn(
          rel.calls,
          async ({ name, call }) => [name, ...(await expressions.aggregate(call))] as const,
        );
        if (rel.kind === 'window') return withColumns(from, input.types, calls);
        const keys = rel.keys.map((name) => column(name));
        const kept = new Map(rel.keys.map((name) => [name, present(input.types.get(name) ?? outer.get(name))]));
        return withColumns(from, kept, calls, {
          groupBy: keys.length > 0 ? { keys, sets: [[...keys.keys()]] } : undefined,
        });
      }
      case 'top': {
        const over = { partitionBy: rel.keys.map((name) => column(name)), orderBy: rel.orderBy };
        const ranked = withColumns(from, input.types, [
          [rel.name, ...(await expressions.aggregate({ ...call(rel.ranking), over }))],
        ]);
        return rowsFrom(derived(ranked), ranked.types, { where: operator('<=', column(rel.name), number(rel.limit)) });
      }
    }
  }

  /** Iceberg has no small integers, so those are cast back. */
  private scan(rel: RelOf<'scan'>): TrinoRelation {
    const columns = rel.columns.map(({ id, name, type }) => ({
      name,
      type: checkType(engineType(type), `column ${this.columnName(rel.tableId, id)}`),
    }));
    const from: From = { kind: 'relation', slot: this.scans.push(rel) - 1, alias: 'stored', columns };
    return withColumns(
      from,
      new Map(),
      columns.map(({ name, type }) => [name, cast(column(name), type), type]),
    );
  }

  /** The only set-returning call supported is `unnest(range(n))`, by which EXCEPT ALL and INTERSECT ALL repeat rows. */
  private async project(
    input: TrinoRelation,
    outputs: RelOf<'project'>['outputs'],
    outer: ColumnTypes,
  ): Promise<TrinoRelation> {
    const expressions = this.over(outer, input.types);
    let from = derived(input);
    const added = await mapInTurn(outputs, async ({ name, expr: written }) => {
      const expr = expressions.prepared(written);
      const [list] = expr.kind === 'call' && expr.name === 'unnest' && from.kind === 'derived' ? expr.args : [];
      if (list?.kind !== 'call' || list.name !== 'range' || list.args.length !== 1)
        return [name, await expressions.as(expr), await expressions.typeOf(expr)] as const;
      const count = await expressions.as(call('greatest', present(list.args[0]), number(0)), 'INTEGER');
      const numbers = call('slice', call('sequence', number(0), count), number(1), count);
      from = crossJoin(from, {
        kind: 'function',
        call: call('unnest', numbers),
        ordinality: false,
        alias: 'copies',
        columnAliases: [name],
      });
      return [name, column(name), 'BIGINT'] as const;
    });
    return withColumns(from, new Map(), added);
  }

  private async union(inputs: readonly TrinoRelation[]): Promise<TrinoRelation> {
    const [first, second] = inputs;
    if (!first || !second) return present(first);
    const types = new Map<string, string>();
    for (const name of first.types.keys()) {
      const own = [...new Set(inputs.map((input) => present(input.types.get(name))))].filter(
        (type) => type !== UNTYPED,
      );
      const samples = own.map((type) => `SELECT CAST(NULL AS ${type})`).join(' UNION ALL ');
      types.set(name, own.length > 1 ? present((await this.context.describe(samples))[0]).type : (own[0] ?? UNTYPED));
    }
    const aligned = await mapInTurn(inputs, async (input) => {
      const added = await mapInTurn(
        [...types],
        async ([name, type]) => [name, await this.over(input.types).as(column(name), type), type] as const,
      );
      return withColumns(derived(input), new Map(), added).query;
    });
    return { query: { kind: 'set', operator: 'UNION', all: true, inputs: aligned }, types };
  }

  /** Translates `operand op ANY (subquery)`. Undefined for floats, as Trino cannot test for NaN inside ANY. */
  private async quantified(
    operand: Expr,
    comparison: string,
    value: Expr,
    right: TrinoRelation,
    types: ColumnTypes,
  ): Promise<Expr | undefined> {
    const expressions = this.over(types, right.types);
    const sides = [operand, value].map((side) => expressions.prepared(side));
    const type = await expressions.commonType(sides);
    const [left, each] = await mapInTurn(sides, (side) => expressions.as(side, type));
    if (isFloat(type)) return undefined;
    const query = select([present(each)], derived(right));
    const any = (how: string): Expr => ({ kind: 'subquery', test: 'any', operand: left, comparison: how, query });
    // Trino finds a NULL unequal to some row as soon as two rows differ.
    return comparison === '<>' ? operator('OR', any('<'), any('>')) : any(comparison);
  }

  private async dependent(
    input: TrinoRelation,
    right: TrinoRelation,
    rel: RelOf<'dependent'>,
    outer: ColumnTypes,
  ): Promise<TrinoRelation> {
    const [{ pairing }, from, visible] = [rel, derived(input), merged(outer, input.types)];
    const exists = (where?: Expr): Expr => ({
      kind: 'subquery',
      test: 'exists',
      query: select([TRUE], derived(right), where),
    });
    if (pairing.kind === 'value') {
      const [name, another] = valueColumns(rel);
      if (another !== undefined) throw refused('a comparison of a row with a subquery');
      const value = column(present(name));
      const test: Expr | undefined = pairing.operand
        ? await this.quantified(pairing.operand, present(pairing.comparison), value, right, visible)
        : pairing.test === 'exists'
          ? exists()
          : { kind: 'subquery', test: 'scalar', query: select([value], derived(right)) };
      if (!test) throw refused('ANY or NOT IN over floating-point numbers');
      return withColumns(from, input.types, [
        [pairing.name, test, pairing.test === 'scalar' ? present(right.types.get(present(name))) : 'BOOLEAN'],
      ]);
    }
    const { type, condition } = pairing;
    if (type === 'ASOF' || type === 'ASOF LEFT') throw refused('ASOF JOIN');
    const on = await this.condition(condition, visible, right.types);
    if (type === 'INNER' || type === 'LEFT' || type === 'FULL') {
      const side: From = { kind: 'derived', query: right.query, isLateral: isCorrelated(rel.right) };
      return rowsFrom(
        { kind: 'join', type, method: 'REGULAR', left: from, right: side, on },
        merged(input.types, right.types),
      );
    }
    if (type === 'ANTI') return rowsFrom(from, input.types, { where: operator('NOT', exists(on)) });
    // Trino has a quicker plan for IN than for EXISTS.
    const [left, other] =
      condition.kind === 'operator' && condition.operator === '=' && !isCorrelated(rel.right) ? condition.args : [];
    const isIn = left && other && readsOnly(left, columnsOf(rel.input)) && readsOnly(other, columnsOf(rel.right));
    return rowsFrom(from, input.types, {
      where: (isIn && (await this.quantified(left, '=', other, right, visible))) || exists(on),
    });
  }
}

/** The types that Trino's JSON protocol carries exactly. The others travel as text. */
const SENT_AS_THEY_ARE = /^(BOOLEAN|TINYINT|SMALLINT|INTEGER|FLOAT|DOUBLE|VARCHAR|JSON|BLOB|NULL)$/;

export interface QueryToTranslate {
  readonly rel: Rel;
  readonly columns: readonly string[];
  readonly orderBy?: readonly Order[];
  readonly limit?: Expr;
  readonly offset?: Expr;
}

/** `columnName` names a stored column, for errors. */
export async function forTrino(
  { rel, columns, orderBy = [], limit, offset }: QueryToTranslate,
  context: TranslationContext,
  columnName: (tableId: number, columnId: number) => string,
): Promise<TranslatedQuery> {
  const translator = new RelTranslator(context, columnName);
  const rows = await translator.rows(rel, new Map());
  const types = columns.map((name) => present(rows.types.get(name)));
  const items = columns.map((name, i) => ({
    expr: SENT_AS_THEY_ARE.test(present(types[i])) ? column(name) : cast(column(name), 'VARCHAR'),
    alias: `result${i}`,
  }));
  const expressions = translator.over(rows.types);
  const orders = await ordersFor(
    orderBy.map((order) => ({ ...order, expr: expressions.prepared(order.expr) })),
    expressions,
  );
  return {
    query: { kind: 'select', items, from: derived(rows), orderBy: orders, limit, offset },
    scans: translator.scans,
    types,
  };
}

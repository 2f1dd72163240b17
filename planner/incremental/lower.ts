/** A bound query into the algebra. Whatever has no incremental form yet throws `NotIncremental`. */
import { allOf, column, operator } from '../../parser/build.ts';
import { present } from '../../parser/error.ts';
import { printExpr } from '../../parser/printer.ts';
import type { Call, Cte, Expr, From, Join, Query, Select, SelectItem } from '../../parser/query.ts';
import type { FunctionTraits } from '../../parser/scratch-database.ts';
import { contains, mapChildren, substitute } from '../../parser/walk.ts';
import type { Source } from '../binder.ts';
import { NotIncremental, type Output, type Rel } from './algebra.ts';
import { extend, filter, innerJoin } from './build.ts';
import { splitDistinct } from './distinct-aggregates.ts';
import { expandStar, findColumn, sameName, type Visible } from './resolve.ts';

export interface Lowered {
  readonly rel: Rel;
  readonly visible: readonly Visible[];
}

export class Lowering {
  private count = 0;
  private readonly ctes = new Map<string, Cte>();
  private readonly resolved = new WeakSet<Expr>();

  constructor(
    private readonly sources: readonly Source[],
    private readonly traits: FunctionTraits,
  ) {}

  private readonly fresh = (): string => `x${++this.count}`;

  query(query: Query): Lowered {
    for (const cte of query.with ?? []) this.ctes.set(cte.name, cte);
    if (query.limit || query.offset) throw new NotIncremental('LIMIT');
    if (query.kind === 'set') throw new NotIncremental(query.operator);
    return this.select(query);
  }

  private from(from: From): Lowered {
    if (from.kind === 'join') return this.join(from);
    if (from.sample) throw new NotIncremental('TABLESAMPLE');
    const named = ({ rel, visible }: Lowered, names: readonly string[] = []): Lowered => ({
      rel,
      visible: visible.map((each, i) => ({
        table: from.alias,
        name: from.columnAliases?.[i] ?? names[i] ?? each.name,
        expr: each.expr,
      })),
    });
    if (from.kind === 'derived') return named(this.query(from.query));
    if (from.kind === 'table') {
      const cte = present(this.ctes.get(from.name.path.join('.')));
      if (cte.recursive) throw new NotIncremental('WITH RECURSIVE');
      return named(this.query(cte.query), cte.columns);
    }
    const source = from.kind === 'relation' ? this.sources[from.slot] : undefined;
    if (from.kind !== 'relation' || source?.kind !== 'table')
      throw new NotIncremental(`${from.kind.toUpperCase()} in FROM`);
    const columns = from.columns.map(({ type }, i) => ({ id: present(source.columnIds[i]), name: this.fresh(), type }));
    const visible = from.columns.map(({ name }, i) => ({ name, expr: column(present(columns[i]).name) }));
    return named({ rel: { kind: 'scan', tableId: source.table.id, columns }, visible });
  }

  private join(join: Join): Lowered {
    if (join.type !== 'INNER') throw new NotIncremental(`${join.type} JOIN`);
    if (join.method === 'ASOF' || join.method === 'POSITIONAL') throw new NotIncremental(`${join.method} JOIN`);
    const [left, right] = [this.from(join.left), this.from(join.right)];
    const shared =
      join.method === 'NATURAL'
        ? left.visible
            .filter((each) => !each.qualifiedOnly && findColumn(right.visible, [each.name]))
            .map((each) => each.name)
        : (join.using ?? []);
    const equalities = shared.map((name) =>
      operator('=', present(findColumn(left.visible, [name])), present(findColumn(right.visible, [name]))),
    );
    const visible = [
      ...left.visible,
      ...right.visible.map((each) =>
        shared.some((name) => sameName(name, each.name)) ? { ...each, qualifiedOnly: true } : each,
      ),
    ];
    return {
      rel: innerJoin(
        left.rel,
        right.rel,
        join.on ? this.expr(join.on, visible) : shared.length > 0 ? allOf(equalities) : undefined,
      ),
      visible,
    };
  }

  private expr(expr: Expr, visible: readonly Visible[]): Expr {
    if (this.resolved.has(expr)) return expr;
    if (expr.kind === 'column') {
      const found = findColumn(visible, expr.path);
      if (!found) throw new NotIncremental(`the reference ${expr.path.join('.')}`);
      return found;
    }
    if (expr.kind === 'lambda') {
      const parameters = expr.parameters.map((name) => ({ name, expr: column(this.fresh()) }));
      return {
        kind: 'lambda',
        parameters: parameters.map((each) => (each.expr.kind === 'column' ? each.expr.path.join() : '')),
        body: this.expr(expr.body, [...parameters, ...visible]),
      };
    }
    if (expr.kind === 'subquery') throw new NotIncremental('a subquery in an expression');
    if (expr.kind === 'star' || expr.kind === 'position' || expr.kind === 'collate')
      throw new NotIncremental(`a ${expr.kind} expression`);
    if (expr.kind === 'call' && expr.over) throw new NotIncremental('a window function');
    return mapChildren(expr, (child) => this.expr(child, visible));
  }

  private isAggregate(expr: Expr): expr is Call {
    return expr.kind === 'call' && !expr.over && this.traits.aggregates.has(expr.name);
  }

  private select(select: Select): Lowered {
    if (select.distinctOn) throw new NotIncremental('DISTINCT');
    if (select.qualify) throw new NotIncremental('QUALIFY');
    if (select.sample) throw new NotIncremental('USING SAMPLE');
    if (!select.from) throw new NotIncremental('a SELECT without FROM');
    const input = this.from(select.from);
    const mark = (expr: Expr): Expr => {
      this.resolved.add(expr);
      return expr;
    };
    const written = select.items.flatMap((item): SelectItem[] =>
      item.expr.kind === 'star' ? expandStar(item.expr, input.visible, mark) : [item],
    );
    let items: Visible[] = [];
    for (const { expr, alias } of written) {
      items.push({
        name: alias ?? (expr.kind === 'column' ? present(expr.path.at(-1)) : ''),
        expr: this.expr(expr, [...input.visible, ...items]),
      });
    }
    const visible = [...input.visible, ...items];
    let rel = filter(input.rel, select.where && this.expr(select.where, visible));
    const having = select.having && this.expr(select.having, visible);
    const aggregates = (expr: Expr): boolean => contains(expr, (part) => this.isAggregate(part));
    if (select.groupBy || having || items.some((item) => aggregates(item.expr))) {
      const { groupBy = { keys: [], sets: [[]] } } = select;
      if (groupBy !== 'all' && groupBy.sets.length > 1) throw new NotIncremental('GROUPING SETS');
      const exprs =
        groupBy === 'all'
          ? items
              .map((item) => item.expr)
              .filter((expr) => !aggregates(expr) && contains(expr, (part) => part.kind === 'column'))
          : groupBy.keys.map((key) =>
              key.kind === 'literal' && key.type === 'number'
                ? present(items[Number(key.text) - 1]).expr
                : this.expr(key, visible),
            );
      const keys = new Map(exprs.map((expr): [string, Output] => [printExpr(expr), { name: this.fresh(), expr }]));
      const calls = new Map<string, { name: string; call: Call }>();
      const grouped = (expr: Expr): Expr =>
        substitute(expr, (part) => {
          const id = printExpr(part);
          if (this.isAggregate(part) && !calls.has(id)) calls.set(id, { name: this.fresh(), call: part });
          const found = part.kind === 'literal' ? undefined : (keys.get(id) ?? calls.get(id));
          return found && column(found.name);
        });
      items = items.map((item) => ({ ...item, expr: grouped(item.expr) }));
      const condition = having && grouped(having);
      const names = [...keys.values()].map((key) => key.name);
      rel = filter(
        splitDistinct(
          { kind: 'aggregate', input: extend(rel, [...keys.values()]), keys: names, calls: [...calls.values()] },
          this.fresh,
        ),
        condition,
      );
    }
    const outputs = items.map(({ expr }) => ({ name: this.fresh(), expr }));
    return {
      rel: { kind: 'project', input: rel, outputs },
      visible: items.map(({ name }, i) => ({ name, expr: column(present(outputs[i]).name) })),
    };
  }
}

/** The query tree back to DuckDB's SQL. Every name and string goes through `quote.ts`. */

import { present } from '../error.ts';
import { positionMark, quoteName, quoteText } from '../quote.ts';
import type {
  Call,
  Cte,
  Expr,
  FrameBound,
  From,
  Join,
  OperatorExpr,
  Order,
  Pivot,
  Query,
  Relation,
  SampleClause,
  Select,
  SelectItem,
  SpecialFormName,
  Star,
  TypedColumn,
  Window,
} from '../tree/query.ts';
import { contains, mapChildren } from '../tree/walk.ts';
import { printedFrom } from './lateral-lists.ts';
import { markedAsRare } from './rare-branches.ts';
import { guardedCall, type Surroundings } from './size-guards.ts';

export interface PrintOptions {
  /** Gives the query that reads a relation's columns in order. By default a relation prints as typed, empty rows. */
  readonly scan?: (relation: Relation) => string;
  /** Whether to mark where each expression stood in the user's text. */
  readonly positions?: boolean;
  readonly parameter?: (index: number) => string;
  /** Whether to drop the widening casts (`isWidening`) from aggregates' inputs. The query is faster but may overflow. */
  readonly narrowSums?: boolean;
}

/** The functions whose separator must be a constant. */
const TAKES_CONSTANTS = /^(string_agg|listagg|group_concat|(list_|array_)?aggr(egate)?)$/;

/** Whether a SELECT has GROUP BY, sum, count, min or max, and so reads all of its input before it returns a row. */
export function isAggregation({ groupBy, items }: Select): boolean {
  const isAggregate = (part: Expr): boolean =>
    part.kind === 'call' && !part.over && /^(sum|count(_star)?|min|max)$/.test(part.name);
  return groupBy !== undefined || items.some(({ expr }) => contains(expr, isAggregate));
}

function withoutWidening(expr: Expr): Expr {
  // TRY would turn the overflow into a NULL.
  if (expr.kind === 'form' && expr.form === 'TRY') return expr;
  return expr.kind === 'cast' && expr.isWidening ? withoutWidening(expr.operand) : mapChildren(expr, withoutWidening);
}

/** A query with the given columns and no rows. */
export function emptyRows(columns: readonly TypedColumn[]): string {
  return `SELECT ${columns.map((c) => `CAST(NULL AS ${c.type}) AS ${quoteName(c.name)}`).join(', ')} WHERE false`;
}

function names(list: readonly string[]): string {
  return list.map(quoteName).join(', ');
}

function path(parts: readonly string[]): string {
  return parts.map(quoteName).join('.');
}

export function clause(keyword: string, body: string | undefined): string {
  return body ? ` ${keyword} ${body}` : '';
}

function sample(keyword: string, of: SampleClause | undefined): string {
  if (!of) return '';
  const seed = of.seed === undefined ? '' : ` REPEATABLE (${of.seed})`;
  return ` ${keyword} ${of.method}(${of.size} ${of.percent ? 'PERCENT' : 'ROWS'})${seed}`;
}

/** Prints DuckDB's dialect. A subclass overrides the parts that its dialect spells differently. */
export class Printer {
  private surroundings: Surroundings = 'expression';

  constructor(private readonly options: PrintOptions) {}

  private mark(at: number | undefined): string {
    return this.options.positions && at !== undefined ? positionMark(at) : '';
  }

  private within(surroundings: Surroundings, print: () => string): string {
    const outer = this.surroundings;
    this.surroundings = surroundings;
    const text = print();
    this.surroundings = outer;
    return text;
  }

  private list(exprs: readonly Expr[] = []): string {
    return exprs.map((expr) => this.expr(expr)).join(', ');
  }

  protected optional(expr: Expr | undefined): string | undefined {
    return expr && this.expr(expr);
  }

  private items(items: readonly SelectItem[]): string {
    return items.map((item) => this.expr(item.expr) + clause('AS', item.alias && quoteName(item.alias))).join(', ');
  }

  orders(orders: readonly Order[] = []): string {
    const one = (o: Order): string =>
      `${this.expr(o.expr)} ${o.descending ? 'DESC' : 'ASC'} NULLS ${o.nullsFirst ? 'FIRST' : 'LAST'}`;
    return orders.map(one).join(', ');
  }

  expr(expr: Expr): string {
    switch (expr.kind) {
      case 'column':
        return this.mark(expr.at) + path(expr.path);
      case 'literal':
        if (expr.type === 'string') return quoteText(expr.text);
        if (expr.type === 'bit') return `B${quoteText(expr.text)}`;
        return expr.text.startsWith('-') ? `(${expr.text})` : expr.text;
      case 'parameter':
        return this.options.parameter?.(expr.index) ?? `$${expr.index}`;
      case 'position':
        return `#${expr.index}`;
      case 'operator':
        return this.applied(expr, (args) =>
          args.length === 1
            ? `(${expr.operator} ${args[0]})`
            : `(${args.join(`${this.mark(expr.at)} ${expr.operator} `)})`,
        );
      case 'form':
        if (expr.form !== 'TRY' || this.surroundings !== 'query') return this.form(expr.form, expr.args);
        return this.within('expression', () => this.form(expr.form, expr.args));
      case 'cast': {
        const operand = expr.isRare ? markedAsRare(this.expr(expr.operand)) : this.expr(expr.operand);
        return `${this.mark(expr.at)}${expr.orNull ? 'TRY_CAST' : 'CAST'}(${operand} AS ${this.type(expr.type)})`;
      }
      case 'collate':
        return `(${this.expr(expr.operand)} COLLATE ${path(expr.collation.split('.'))})`;
      case 'lambda':
        return `lambda ${names(expr.parameters)}: ${this.expr(expr.body)}`;
      case 'call':
        if (!expr.size) return this.call(expr);
        return this.applied(expr, (args) => `${this.mark(expr.at)}${quoteName(expr.name)}(${args.join(', ')})`);
      case 'star':
        return this.star(expr);
      case 'subquery': {
        const query = `(${this.query(expr.query)})`;
        if (expr.test === 'any') return `(${this.expr(present(expr.operand))} ${expr.comparison} ANY ${query})`;
        return expr.test === 'exists' ? `(EXISTS ${query})` : query;
      }
    }
  }

  /** Prints a call or an operator from its printed arguments, with a check of its result's size if it has one. */
  protected applied({ args, size }: Call | OperatorExpr, spell: (args: readonly string[]) => string): string {
    const texts = args.map((arg) => this.expr(arg));
    return size ? guardedCall(size, args, texts, spell, this.surroundings) : spell(texts);
  }

  private form(form: SpecialFormName, exprs: readonly Expr[]): string {
    const args = exprs.map((arg) => this.expr(arg));
    const [first, ...rest] = args;
    switch (form) {
      case 'CASE':
        return `CASE ${args.map((arg, i) => `${i === args.length - 1 ? 'ELSE' : i % 2 ? 'THEN' : 'WHEN'} ${arg}`).join(' ')} END`;
      case 'BETWEEN':
        return `(${first} BETWEEN ${rest.join(' AND ')})`;
      case 'IN':
        return `(${first} IN (${rest.join(', ')}))`;
      case 'IS NULL':
      case 'IS NOT NULL':
        return `(${first} ${form})`;
      case 'COALESCE':
      case 'TRY':
      case 'GROUPING':
      case 'UNPACK':
        return `${form}(${args.join(', ')})`;
      case 'ARRAY':
        return `(ARRAY[${args.join(', ')}])`;
      case 'SUBSCRIPT':
        return `(${first})[${rest[0]}]`;
      case 'SLICE': {
        // The grammar gives an omitted bound as an empty list, and wants a dash for one between two colons.
        const bounds = exprs.slice(1).map((bound, i) => {
          const omitted = bound.kind === 'call' && bound.name === 'list_value' && bound.args.length === 0;
          return !omitted ? `(${rest[i]})` : i === 1 && rest.length === 3 ? '-' : '';
        });
        return `(${first})[${bounds.join(':')}]`;
      }
      case 'FIELD': {
        const field = present(exprs[1]);
        return field.kind === 'literal' ? `(${first}).${quoteName(field.text)}` : `struct_extract(${args.join(', ')})`;
      }
      case 'DEFAULT':
        return form;
    }
  }

  private around({ name }: Call, arg: Expr, place: number): Surroundings {
    if (this.surroundings === 'loop' || (arg.kind === 'lambda' && name !== 'invoke')) return 'loop';
    return arg.kind === 'lambda' || (place > 0 && TAKES_CONSTANTS.test(name)) ? 'expression' : this.surroundings;
  }

  private call(call: Call): string {
    const [first, second] = call.args;
    const isExtreme = (call.name === 'min' || call.name === 'max') && !call.over && !second;
    if (this.options.narrowSums && isExtreme && first?.kind === 'cast' && first.isWidening)
      return `CAST(${this.call({ ...call, args: [withoutWidening(first)] })} AS ${first.type})`;
    const isNarrow = this.options.narrowSums && call.name === 'sum' && !call.over;
    const args = (isNarrow ? call.args.map(withoutWidening) : call.args).map((arg, i) => {
      const name = call.argNames?.[i];
      return (name ? `${quoteName(name)} := ` : '') + this.within(this.around(call, arg, i), () => this.expr(arg));
    });
    const inside = (call.distinct ? 'DISTINCT ' : '') + args.join(', ') + clause('ORDER BY', this.orders(call.orderBy));
    return (
      `${this.mark(call.at)}${quoteName(call.name)}(${inside}${call.ignoreNulls ? ' IGNORE NULLS' : ''})` +
      clause('FILTER', call.filter && `(WHERE ${this.expr(call.filter)})`) +
      (call.exportState ? ' EXPORT_STATE' : '') +
      clause('OVER', call.over && `(${this.window(call.over).trim()})`)
    );
  }

  private window({ partitionBy, orderBy, frame }: Window): string {
    const bound = (b: FrameBound): string => (b.offset ? `${this.expr(b.offset)} ${b.edge}` : b.edge);
    const range = frame ? ` ${frame.unit} BETWEEN ${bound(frame.start)} AND ${bound(frame.end)}` : '';
    return (
      clause('PARTITION BY', this.list(partitionBy)) +
      clause('ORDER BY', this.orders(orderBy)) +
      range +
      clause('EXCLUDE', frame?.exclude)
    );
  }

  private star(star: Star): string {
    const group = (items: readonly string[] = []): string | undefined =>
      items.length > 0 ? `(${items.join(', ')})` : undefined;
    const all =
      (star.relation ? `${quoteName(star.relation)}.*` : '*') +
      clause('EXCLUDE', group(star.exclude?.map(path))) +
      clause('REPLACE', group(star.replace?.map((item) => `${this.expr(item.expr)} AS ${quoteName(item.name)}`))) +
      clause('RENAME', group(star.rename?.map((item) => `${path(item.path)} AS ${quoteName(item.name)}`)));
    return star.columns ? `COLUMNS(${this.optional(star.columns.picker) ?? all})` : all;
  }

  private from(from: From): string {
    if (from.kind === 'join') return this.join(from);
    const columns =
      from.kind === 'relation' ? from.columns.map((c, i) => from.columnAliases?.[i] ?? c.name) : from.columnAliases;
    const alias = from.alias && quoteName(from.alias) + (columns?.length ? `(${names(columns)})` : '');
    return this.source(from) + clause('AS', alias) + sample('TABLESAMPLE', from.sample);
  }

  protected source(from: Exclude<From, Join>): string {
    switch (from.kind) {
      case 'table':
        return path(from.name.path);
      case 'relation':
        return `(${this.options.scan?.(from) ?? emptyRows(from.columns)})`;
      case 'derived':
        return `(${this.query(from.query)})`;
      case 'values':
        return `(VALUES ${from.rows.map((row) => `(${this.list(row)})`).join(', ')})`;
      case 'function':
        return this.call(from.call) + (from.ordinality ? ' WITH ORDINALITY' : '');
      case 'summary':
        return `(${from.verb} ${this.query(from.query)})`;
      case 'pivot':
        return this.pivot(from);
    }
  }

  private join(join: Join): string {
    const right = join.right.kind === 'join' ? `(${this.from(join.right)})` : this.from(join.right);
    const words = {
      CROSS: 'CROSS',
      POSITIONAL: 'POSITIONAL',
      REGULAR: join.type,
      NATURAL: `NATURAL ${join.type}`,
      ASOF: `ASOF ${join.type}`,
    }[join.method];
    const using = join.using?.length ? `(${names(join.using)})` : undefined;
    return `${this.from(join.left)} ${words} JOIN ${right}${clause('ON', this.optional(join.on))}${clause('USING', using)}`;
  }

  private pivot(pivot: Pivot): string {
    const source = pivot.source.kind === 'join' ? `(${this.from(pivot.source)})` : this.from(pivot.source);
    const axes = pivot.axes.map((axis) => `(${this.list(axis.on)}) IN (${this.items(axis.entries)})`).join(' ');
    if (!pivot.unpivot)
      return `${source} PIVOT (${this.items(pivot.values)} FOR ${axes}${clause('GROUP BY', names(pivot.groupBy))})`;
    return `${source} UNPIVOT ${pivot.unpivot.includeNulls ? 'INCLUDE NULLS ' : ''}((${this.items(pivot.values)}) FOR ${axes})`;
  }

  private cte(cte: Cte): string {
    const columns = cte.columns.length > 0 ? `(${names(cte.columns)})` : '';
    const key = cte.recursive?.key.length ? ` USING KEY (${this.list(cte.recursive.key)})` : '';
    const hint = cte.materialized === undefined ? '' : cte.materialized ? 'MATERIALIZED ' : 'NOT MATERIALIZED ';
    return `${quoteName(cte.name)}${columns}${key} AS ${hint}(${this.query(cte.query)})`;
  }

  private groupBy(groupBy: Select['groupBy']): string | undefined {
    if (groupBy === undefined || groupBy === 'all') return groupBy && 'ALL';
    const sets = groupBy.sets.map((set) => this.list(set.map((index) => present(groupBy.keys[index]))));
    return sets.length === 1 && sets[0] ? sets[0] : `GROUPING SETS (${sets.map((set) => `(${set})`).join(', ')})`;
  }

  protected fromOf(select: Select): From | undefined {
    return printedFrom(select);
  }

  private select(select: Select): string {
    const { distinctOn, where } = select;
    const from = this.fromOf(select);
    const isNarrow = where && this.options.narrowSums && isAggregation(select);
    const distinct = !distinctOn ? '' : distinctOn.length > 0 ? `DISTINCT ON (${this.list(distinctOn)}) ` : 'DISTINCT ';
    return (
      `SELECT ${distinct}${this.items(select.items)}` +
      clause('FROM', from && this.from(from)) +
      clause('WHERE', this.optional(isNarrow ? withoutWidening(where) : where)) +
      clause('GROUP BY', this.groupBy(select.groupBy)) +
      clause('HAVING', this.optional(select.having)) +
      clause('QUALIFY', this.optional(select.qualify)) +
      sample('USING SAMPLE', select.sample)
    );
  }

  query(query: Query): string {
    const ctes = query.with ?? [];
    const recursive = ctes.some((cte) => cte.recursive) ? 'RECURSIVE ' : '';
    const body =
      query.kind === 'select'
        ? this.within('query', () => this.select(query))
        : query.inputs
            .map((input) => `(${this.query(input)})`)
            .join(` ${query.operator}${query.all ? ' ALL' : ''}${query.byName ? ' BY NAME' : ''} `);
    const sole = query.orderBy?.length === 1 ? query.orderBy[0]?.expr : undefined;
    const byAll = sole?.kind === 'star' && printExpr(sole) === 'COLUMNS(*)';
    const orders = this.orders(query.orderBy);
    return (
      (ctes.length > 0 ? `WITH ${recursive}${ctes.map((cte) => this.cte(cte)).join(', ')} ` : '') +
      body +
      clause('ORDER BY', byAll ? `ALL${orders.slice('COLUMNS(*)'.length)}` : orders) +
      this.paging(query)
    );
  }

  protected paging({ limit, limitIsPercent, offset }: Query): string {
    return (
      clause('LIMIT', limit && `(${this.expr(limit)})${limitIsPercent ? ' %' : ''}`) +
      clause('OFFSET', this.optional(offset))
    );
  }

  protected type(type: string): string {
    return type;
  }
}

export function printQuery(query: Query, options: PrintOptions = {}): string {
  return new Printer(options).query(query);
}

/** With no options, two expressions print the same text exactly when they are the same expression. */
export function printExpr(expr: Expr, options: PrintOptions = {}): string {
  return new Printer(options).expr(expr);
}

export function printOrders(orders: readonly Order[]): string {
  return new Printer({}).orders(orders);
}

/**
 * Plans the query of a COPY INTO ... FROM (SELECT ...). The query must treat each record by itself, so that batching
 * cannot affect the result. Each record's number is carried through every level, so a failure rejects only its record.
 */

import { unsupported } from '../../parser/error.ts';
import type { FunctionTraits } from '../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { allOf, column, form, NULL, select, text } from '../../parser/tree/build.ts';
import type { Cte, Expr, From, Query, Select } from '../../parser/tree/query.ts';
import { allParts, childrenOf, contains, type TreeNode } from '../../parser/tree/walk.ts';
import type { InputColumn } from '../../storage/catalog/objects.ts';
import { METADATA_COLUMNS } from '../../storage/formats/path-fields.ts';
import { isAggregateOrWindow } from '../expressions/scope.ts';
import { multipliesRows } from '../postgres/arrays/sets.ts';

/** The column that numbers the records. It comes last in both the input and the result. */
export const PLACE = `${PRIVATE}place`;

export interface Transform {
  readonly query: Query;
  /** From the lowest level up: queries of the `place` and `reason` of the records on which that level fails. */
  readonly probes: readonly Query[];
}

function refuse(construct: string): never {
  throw unsupported(`${construct} over the input of a COPY INTO`, {
    hint: 'Load the rows as they are, and put a dynamic table on them.',
  });
}

/** A rewritten FROM, with the alias of the item in it that has the PLACE column. */
interface TracedFrom {
  readonly from: From;
  readonly alias?: string;
  /** Whether that item is the input itself. */
  readonly isInput?: boolean;
}

class RecordTracer {
  readonly probes: Query[] = [];
  /** The CTEs that read the input. */
  private readonly carrying = new Set<string>();

  constructor(
    private readonly slot: number,
    private readonly hidden: readonly string[],
    private readonly traits: FunctionTraits,
  ) {}

  private reads(part: Query | From | Expr): boolean {
    return allParts(part).some(
      (each) =>
        (each.kind === 'relation' && each.slot === this.slot) ||
        (each.kind === 'table' && this.carrying.has(each.name.path[0] ?? '')),
    );
  }

  private from(from: From, ctes: readonly Cte[]): TracedFrom {
    if (from.kind === 'relation' || from.kind === 'table')
      return { from, alias: from.alias, isInput: from.kind === 'relation' };
    if (from.kind === 'derived') return { from: { ...from, query: this.query(from.query, ctes) }, alias: from.alias };
    if (from.kind !== 'join') return refuse('PIVOT, SUMMARIZE or a table function');
    const isLeft = this.reads(from.left);
    if (isLeft && this.reads(from.right)) refuse('a join of the input to itself');
    if (
      from.method === 'POSITIONAL' ||
      !(isLeft ? ['INNER', 'LEFT', 'SEMI', 'ANTI'] : ['INNER', 'RIGHT']).includes(from.type)
    )
      refuse('a join that keeps rows which no record matches');
    const inner = this.from(isLeft ? from.left : from.right, ctes);
    return { ...inner, from: { ...from, [isLeft ? 'left' : 'right']: inner.from } };
  }

  /** Tests for whether `expr` fails. TRY takes no subquery, volatile or set-returning call, so it gets their parts. */
  private failures(expr: Expr): Expr[] {
    const isPlain =
      !multipliesRows(expr) &&
      !contains(
        expr,
        (part) =>
          part.kind === 'subquery' ||
          part.kind === 'star' ||
          (part.kind === 'call' &&
            (part.name === 'error' || (this.traits.unstable.has(part.name) && part.name !== 'now'))),
      );
    if (!isPlain)
      return expr.kind === 'call' || expr.kind === 'cast'
        ? childrenOf(expr).flatMap((child) => this.failures(child))
        : [];
    return ['column', 'literal', 'lambda'].includes(expr.kind)
      ? []
      : [form('IS NULL', form('TRY', form('IS NULL', expr)))];
  }

  private probe(level: Select, ctes: readonly Cte[]): void {
    const filter = level.where ? this.failures(level.where) : [];
    const passes = !level.where ? [] : [filter.length > 0 ? form('TRY', level.where) : level.where];
    const cases = [
      ...filter.flatMap((test) => [test, text('the WHERE clause fails on this record')]),
      ...level.items.flatMap(({ expr, alias }, i) =>
        this.failures(expr).flatMap((test) => [
          allOf([...passes, test]),
          text(
            `expression ${i + 1}${alias && alias !== '?column?' ? ` (${alias})` : ''} of the query fails on this record`,
          ),
        ]),
      ),
    ];
    if (cases.length === 0) return;
    const reason = form('CASE', ...cases, NULL);
    this.probes.push({
      ...select([], level.from),
      with: ctes,
      items: [
        { expr: column(PLACE), alias: 'place' },
        { expr: reason, alias: 'reason' },
      ],
    });
  }

  query(query: Query, outer: readonly Cte[]): Query {
    const own: Cte[] = [];
    for (const cte of query.with ?? []) {
      const carries = this.reads(cte.query);
      if (carries && cte.recursive) refuse('recursion');
      own.push(carries ? { ...cte, query: this.query(cte.query, [...outer, ...own]) } : cte);
      if (carries) this.carrying.add(cte.name);
    }
    const ctes = [...outer, ...own];
    if (query.limit || query.offset || query.orderBy?.length) refuse('ORDER BY or LIMIT');
    if (query.kind === 'set') {
      if (query.operator !== 'UNION' || !query.all || query.byName || !query.inputs.every((input) => this.reads(input)))
        refuse(query.operator);
      return { ...query, with: own, inputs: query.inputs.map((input) => this.query(input, ctes)) };
    }
    const exprs = [...query.items.map(({ expr }) => expr), ...(query.where ? [query.where] : [])];
    if (!query.from || !this.reads(query.from) || exprs.some((expr) => this.reads(expr)))
      return refuse('a subquery in an expression');
    const combines = exprs.some((expr) => contains(expr, (part) => isAggregateOrWindow(part, this.traits.aggregates)));
    if (combines || query.groupBy || query.having || query.qualify || query.distinctOn)
      refuse('an aggregate, a window or DISTINCT');
    const { from, alias, isInput } = this.from(query.from, ctes);
    const unseen = [PLACE, ...(isInput ? this.hidden : [])].map((name) => [name]);
    const items = query.items.map((item) => {
      const { expr } = item;
      const showsPlace =
        expr.kind === 'star' && (expr.relation === undefined || expr.relation.toLowerCase() === alias?.toLowerCase());
      return showsPlace ? { ...item, expr: { ...expr, exclude: [...(expr.exclude ?? []), ...unseen] } } : item;
    });
    this.probe({ ...query, from }, ctes);
    return { ...query, with: own, from, items: [...items, { expr: column(PLACE) }] };
  }
}

/** `query` is bound. The relation in `slot` is the input, and has PLACE as its last column. `*` leaves out its `hidden` ones. */
export function planTransform(
  query: Query,
  slot: number,
  hidden: readonly string[],
  traits: FunctionTraits,
): Transform {
  const tracer = new RecordTracer(slot, hidden, traits);
  return { query: tracer.query(query, []), probes: tracer.probes };
}

/** Leaves as text the inferred columns that the query only passes through, since a guessed type could alter them. */
export function withoutNeedlessTypes(query: Query, columns: readonly InputColumn[]): InputColumn[] {
  const parts = allParts(query);
  const passed = new Set<TreeNode>(
    parts.flatMap((part) =>
      part.kind === 'select' ? part.items.flatMap(({ expr, alias }) => (part === query || !alias ? [expr] : [])) : [],
    ),
  );
  const used = parts.flatMap((part): (string | undefined)[] => {
    if (part.kind === 'join')
      return part.method === 'NATURAL' ? columns.map(({ name }) => name) : [...(part.using ?? [])];
    if ('columnAliases' in part && part.columnAliases?.length) return columns.map(({ name }) => name);
    if (passed.has(part)) return [];
    if (part.kind === 'column') return [...part.path];
    return part.kind === 'parameter' ? [columns[part.index - 1]?.name] : [];
  });
  const isUsed = (name: string): boolean => used.some((each) => each?.toLowerCase() === name);
  return columns.map((each) =>
    isUsed(each.name) || each.type === 'JSON' ? each : { name: each.name, type: 'VARCHAR' },
  );
}

/** The columns of a file's path and time that a query names, and that its input does not declare. */
export function metadataNamedIn(query: Query, columns: readonly InputColumn[]): InputColumn[] {
  const named = allParts(query).flatMap((part) =>
    part.kind === 'column' ? (part.path.at(-1)?.toLowerCase() ?? []) : [],
  );
  return METADATA_COLUMNS.filter(({ name }) => named.includes(name) && !columns.some((each) => each.name === name));
}

/** Drops the columns that nothing reads, so that state tables do not store them, and folds projections together. */

import { TRUE } from '../../parser/tree/build.ts';
import { multipliesRows } from '../postgres/arrays/sets.ts';
import { columnsOf, mapInputs, type NamedExpr, namesUsedBy, outerNames, type Rel, valueColumns } from './algebra.ts';
import { inlined, nameOf, passed } from './build.ts';
import { asChain, MAX_JOIN_INPUTS } from './long-joins.ts';

/** A join passes on all its inputs' columns. They are projected away once there are more than this many unread. */
const MAX_UNREAD_COLUMNS = 6;

/** The items that are needed. At least one is kept, since SQL has no rows without columns. */
function wanted<T extends { readonly name: string }>(items: readonly T[], needed: ReadonlySet<string>): T[] {
  const kept = items.filter((item) => needed.has(item.name));
  return kept.length > 0 ? kept : items.slice(0, 1);
}

function wantedColumns(rel: Rel, needed: ReadonlySet<string>): string[] {
  return wanted(passed(columnsOf(rel)), needed).map(({ name }) => name);
}

function projection(input: Rel, outputs: readonly NamedExpr[]): Rel {
  const columns = columnsOf(input);
  if (
    outputs.length === columns.length &&
    outputs.every(({ name, expr }, i) => name === columns[i] && nameOf(expr) === name)
  )
    return input;
  // Only a projection that merely renames is folded in. Any other could be computed twice, or change a literal's type.
  const renames = (list: readonly NamedExpr[]): boolean => list.every(({ expr }) => expr.kind === 'column');
  const folds =
    input.kind === 'project' &&
    !input.outputs.some(({ expr }) => multipliesRows(expr)) &&
    (renames(input.outputs) || renames(outputs));
  if (!folds) return { kind: 'project', input, outputs };
  return {
    kind: 'project',
    input: input.input,
    outputs: outputs.map(({ name, expr }) => ({ name, expr: inlined(expr, input.outputs) })),
  };
}

/** Simplifies a tree so that it gives exactly these columns, in this order. */
export function narrowed(rel: Rel, columns: readonly string[]): Rel {
  return projection(simplify(rel, new Set(columns)), passed(columns));
}

/** Keeps the rows of a chain of joins from growing wider with each. */
function trimmed(input: Rel, needed: ReadonlySet<string>): Rel {
  const rel = simplify(input, needed);
  const columns = wantedColumns(rel, needed);
  return columnsOf(rel).length - columns.length > MAX_UNREAD_COLUMNS ? projection(rel, passed(columns)) : rel;
}

function simplify(rel: Rel, needed: ReadonlySet<string>): Rel {
  const below = (node: Rel, passedOn: Iterable<string> = needed): Rel => {
    const names = new Set([...passedOn, ...namesUsedBy(node)]);
    return mapInputs(node, (input) => simplify(input, names));
  };
  switch (rel.kind) {
    case 'scan':
      return { ...rel, columns: wanted(rel.columns, needed) };
    case 'project': {
      const isRead = (output: NamedExpr): boolean => needed.has(output.name) || multipliesRows(output.expr);
      const outputs = rel.outputs.some(isRead)
        ? rel.outputs.filter(isRead)
        : rel.outputs.slice(0, 1).map(({ name, expr }) => ({ name, expr: expr.kind === 'column' ? expr : TRUE }));
      return projection(simplify(rel.input, new Set(namesUsedBy({ ...rel, outputs }))), outputs);
    }
    case 'union': {
      const columns = wantedColumns(rel, needed);
      return { ...rel, inputs: rel.inputs.map((input) => narrowed(input, columns)) };
    }
    case 'aggregate': {
      const calls = rel.keys.length > 0 ? rel.calls.filter(({ name }) => needed.has(name)) : wanted(rel.calls, needed);
      return below({ ...rel, calls }, []);
    }
    case 'window':
    case 'top': {
      const node = rel.kind === 'window' ? { ...rel, calls: rel.calls.filter(({ name }) => needed.has(name)) } : rel;
      if (node.kind === 'window' && node.calls.length === 0) return simplify(node.input, needed);
      const stored = wantedColumns(node.input, new Set([...needed, ...namesUsedBy(node)]));
      return { ...node, input: narrowed(node.input, stored) };
    }
    case 'dependent': {
      const names = new Set([...needed, ...namesUsedBy(rel)]);
      const isValue = rel.pairing.kind === 'value' && rel.pairing.test !== 'exists';
      const right = isValue ? narrowed(rel.right, valueColumns(rel)) : trimmed(rel.right, names);
      return { ...rel, right, input: trimmed(rel.input, new Set([...names, ...outerNames(right)])) };
    }
    case 'join': {
      if (rel.inputs.length > MAX_JOIN_INPUTS) return simplify(asChain(rel), needed);
      const names = new Set([...needed, ...namesUsedBy(rel)]);
      return mapInputs(rel, (input) => trimmed(input, names));
    }
    default:
      return below(rel);
  }
}

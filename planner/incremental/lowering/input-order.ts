/** The algebra's rows have no order, so a query that relies on a subquery's or a view's ORDER BY is not lowered. */
import type { Call, Expr, From, Query, Select } from '../../../parser/tree/query.ts';
import { childrenOf } from '../../../parser/tree/walk.ts';
import { NotIncremental } from '../algebra.ts';
import { isLimited } from './ordering.ts';

const AGGREGATES =
  'list array_agg string_agg group_concat listagg first last any_value arbitrary json_group_array json_group_object'.split(
    ' ',
  );
const WINDOWS = 'row_number lag lead ntile first_value last_value nth_value'.split(' ');

type CteQuery = (name: string) => Query | undefined;

function isOrdered(source: From | Query | undefined, cteQuery: CteQuery, entered: readonly Query[] = []): boolean {
  const inside = (part: From | Query | undefined): boolean => isOrdered(part, cteQuery, entered);
  switch (source?.kind) {
    case 'join':
      return inside(source.left) || inside(source.right);
    case 'derived':
      return inside(source.query);
    case 'table': {
      const query = cteQuery(source.name.path.join('.'));
      return query !== undefined && !entered.includes(query) && isOrdered(query, cteQuery, [...entered, query]);
    }
    case 'select':
    case 'set': {
      const known: CteQuery = (name) => source.with?.find((cte) => cte.name === name)?.query ?? cteQuery(name);
      const inputs = source.kind === 'set' ? (source.all ? source.inputs : []) : source.groupBy ? [] : [source.from];
      return Boolean(source.orderBy?.length) || inputs.some((input) => isOrdered(input, known, entered));
    }
    default:
      return false;
  }
}

function orderSensitiveCall(expr: Expr): Call | undefined {
  if (expr.kind === 'call' && !expr.orderBy?.length && !expr.over?.orderBy.length) {
    if (
      AGGREGATES.includes(expr.name) ||
      (expr.over && (WINDOWS.includes(expr.name) || expr.over.frame?.unit === 'ROWS'))
    )
      return expr;
  }
  return childrenOf(expr).map(orderSensitiveCall).find(Boolean);
}

function callOrClause(select: Select): string | undefined {
  const call = [...select.items.map(({ expr }) => expr), select.having ?? [], select.qualify ?? []]
    .flat()
    .map(orderSensitiveCall)
    .find(Boolean);
  return call ? `${call.name}()` : select.distinctOn?.length && !select.orderBy?.length ? 'DISTINCT ON' : undefined;
}

export function checkInputOrder(query: Query, cteQuery: CteQuery): void {
  const construct =
    (query.kind === 'select' && callOrClause(query)) || (isLimited(query) && !query.orderBy?.length && 'LIMIT');
  if (construct && (query.kind === 'select' ? [query.from] : query.inputs).some((input) => isOrdered(input, cteQuery)))
    throw new NotIncremental(`${construct} over an ordered subquery, with no ORDER BY of its own`);
}

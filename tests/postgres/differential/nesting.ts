/** Calls whose arguments are calls, so that rewrites meet one another. */
import { isApproximate, rowsOf, written } from './calls.ts';
import type { Signature } from './catalog.ts';
import { poolOf, poolsFor } from './pools.ts';
import { constant, draw, generated, type Probe, type Random, type Subject, type Value } from './subject.ts';

/** The last digits and the trailing zeros of these may differ, and would not stay the last in a call around them. */
const INEXACT = /float|numeric|json/;

export function nestingOf(signatures: readonly Signature[]): Subject {
  const scalars = signatures.filter(({ kind, types }) => /^(function|operator|cast)$/.test(kind) && types.length > 0);
  const inner = scalars.filter(({ types, result = '' }) => ![...types, result].some((type) => INEXACT.test(type)));
  const query = (random: Random): Probe => {
    const [columns, constants]: [Value[], Value[]] = [[], []];
    const call = (signature: Signature, depth: number): string => {
      const args = poolsFor(signature.name, signature.types).map((pool) => {
        const choices =
          depth > 0 && pool === poolOf(pool.type) ? inner.filter(({ result }) => result === pool.type) : [];
        if (choices.length > 0 && random.chance(0.7)) return `(${call(random.pick(choices), depth - 1)})`;
        const value = draw(random, pool, 0.1);
        if (!pool.isOption && columns.length < 6 && random.chance(0.7)) return `a${columns.push(value) - 1}.v`;
        constants.push(value);
        return constant(value);
      });
      return written(signature, args);
    };
    const value = call(random.pick(scalars.filter(({ name }) => name !== 'array_fill' && !isApproximate(name))), 2);
    return {
      sql: `SELECT ${value} FROM ${rowsOf([columns])}`,
      values: [...columns, ...constants],
      isOrdinary: false,
      hasIdleParts: true,
    };
  };
  return generated('nesting', 60, query);
}

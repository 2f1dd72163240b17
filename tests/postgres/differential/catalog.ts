/** The functions, operators, casts and aggregates of a real PostgreSQL, over the types that Penstock has. */
import { TYPES } from './pools.ts';
import type { Client } from './runner.ts';

export interface Signature {
  /** `set` returns rows, and `ordered` takes WITHIN GROUP. A cast's name is its target. */
  readonly kind: 'function' | 'set' | 'operator' | 'cast' | 'aggregate' | 'ordered' | 'window';
  readonly name: string;
  readonly types: readonly string[];
  /** Undefined where it depends on the arguments. */
  readonly result?: string;
}

/** Functions whose answer depends on the server or the moment. */
const ADMINISTRATIVE =
  /^(_?pg_(?!size_)|has_|txid_|inet_|current_|session_user|getpg|getdatabase|row_security|binary_upgrade|ts_|xml|version$|now$|(statement|transaction)_timestamp$|.*_description$|.*_to_xml|to_reg)/;

/** Leaves out what only implements an operator, a cast, an index, an aggregate or a type's text. */
const ROUTINES = `
  SELECT CASE WHEN aggkind IN ('o', 'h') THEN 'ordered' WHEN prokind = 'a' THEN 'aggregate' WHEN prokind = 'w' THEN 'window'
              WHEN proretset THEN 'set' ELSE 'function' END,
         proname, array_to_string(ARRAY(SELECT typname FROM unnest(proargtypes) WITH ORDINALITY a(t, n) JOIN pg_type ON oid = t ORDER BY n), ' '),
         (SELECT typname FROM pg_type WHERE oid = prorettype), provariadic <> 0, pronargdefaults
  FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid
  WHERE pronamespace = 'pg_catalog'::regnamespace AND provolatile <> 'v'
    AND coalesce(obj_description(p.oid, 'pg_proc'), '') !~ '^(implementation of|I/O|aggregate |less-equal-greater|hash|window RANGE|deprecated)'
    AND (proname = 'date' OR p.oid NOT IN (SELECT castfunc FROM pg_cast))
    AND p.oid NOT IN (SELECT amproc FROM pg_amproc UNION SELECT rngsubdiff FROM pg_range)
    AND p.oid NOT IN (SELECT unnest(ARRAY[aggtransfn, aggminvtransfn]) FROM pg_aggregate)
  ORDER BY 2, 3`;

const OPERATORS = `
  SELECT 'operator', oprname, concat_ws(' ', l.typname, r.typname), t.typname, false, 0
  FROM pg_operator LEFT JOIN pg_type l ON l.oid = oprleft JOIN pg_type r ON r.oid = oprright JOIN pg_type t ON t.oid = oprresult
  ORDER BY 2, 3`;

const CASTS = `
  SELECT s.typname, t.typname FROM pg_cast JOIN pg_type s ON s.oid = castsource JOIN pg_type t ON t.oid = casttarget
  ORDER BY 1, 2`;

const SCALARS = [...TYPES.keys()].filter((type) => !type.endsWith('[]'));
const ELEMENTS = [...TYPES.keys()].filter((type) => type.endsWith('[]')).map((type) => type.slice(0, -2));
const DECLARED: Readonly<Record<string, string>> = {
  bpchar: 'char(3)',
  varchar: 'varchar(5)',
  bit: 'bit(4)',
  name: 'text',
};

function spelled(type: string): string {
  return type.startsWith('_') ? `${type.slice(1)}[]` : (DECLARED[type] ?? type);
}

/** The lists of types that a list with polymorphic ones stands for. */
function instances(types: readonly string[]): string[][] {
  const isArray = (type: string): boolean => /^any(compatible)?array$/.test(type);
  const isOpen = (type: string): boolean => /^any(element|nonarray|compatible)?$/.test(type);
  const choices = types.some(isArray) ? ELEMENTS : types.some(isOpen) ? [...SCALARS, 'int4[]', 'text[]'] : [''];
  const lists = choices.map((choice) =>
    types.map((type) => (isArray(type) ? `${choice}[]` : isOpen(type) ? choice : spelled(type))),
  );
  // A declared numeric takes other paths than a plain one.
  const declared = types.includes('numeric')
    ? lists.map((list) => list.map((type) => type.replace(/^numeric$/, 'numeric(12,2)')))
    : [];
  return [...lists, ...declared].filter((list) => list.every((type) => TYPES.has(type)));
}

async function routines(postgres: Client): Promise<Signature[]> {
  const rows = [...(await postgres.rows(ROUTINES)), ...(await postgres.rows(OPERATORS))] as string[][];
  return rows.flatMap(([kind, name = '', list = '', result = '', isVariadic, defaults]) => {
    const declared = list.split(' ').filter(Boolean);
    const isKnown = TYPES.has(spelled(result)) || /^(any|record$|_)/.test(result);
    // age(x) counts from today.
    if (!isKnown || ADMINISTRATIVE.test(name) || (name === 'age' && declared.length === 1)) return [];
    if (name !== 'convert_from' && name !== 'convert_to' && declared.includes('name')) return [];
    const last = declared.at(-1)?.replace(/^_/, '') ?? '';
    const lists =
      isVariadic === 't'
        ? [
            [...declared.slice(0, -1), last],
            [...declared.slice(0, -1), kind === 'ordered' ? last : 'text', last],
          ]
        : [declared, ...(Number(defaults) > 0 ? [declared.slice(0, -1)] : [])];
    return lists.flatMap(instances).map((types) => ({
      kind: kind as Signature['kind'],
      name,
      types,
      result: TYPES.has(spelled(result)) ? spelled(result) : undefined,
    }));
  });
}

/** Besides those in the catalog, every type can be cast to text and from it. */
async function casts(postgres: Client): Promise<Signature[]> {
  const listed = ((await postgres.rows(CASTS)) as string[][]).filter((pair) => !pair.includes('name'));
  const pairs = [
    ...listed.flatMap(instances),
    ...[...TYPES.keys()].flatMap((type) => [
      [type, 'text'],
      ['text', type],
    ]),
    ...['numeric(5,1)', 'numeric(20,0)'].flatMap((target) =>
      ['numeric', 'float8', 'int4'].map((type) => [type, target]),
    ),
    ...ELEMENTS.flatMap((from) => ['int4[]', 'text[]'].map((target) => [`${from}[]`, target])),
  ];
  return pairs.map(([from = '', name = '']) => ({ kind: 'cast', name, types: [from], result: name }));
}

export function nameOf({ kind, name, types }: Signature): string {
  return `${kind} ${name}(${types.join(', ')})`;
}

export async function signaturesOf(postgres: Client): Promise<Signature[]> {
  const all = [...(await routines(postgres)), ...(await casts(postgres))];
  return [...new Map(all.map((signature) => [nameOf(signature), signature])).values()];
}

/** What each of Postgres's privilege functions takes, and what it answers for a role and an object given by name. */
import { present, SqlError, unsupported } from '../../parser/error.ts';
import { labelName, quoteName, type RAISABLE } from '../../parser/quote.ts';
import { DATABASE, DATABASE_ID, EVERYONE, visibleColumns } from '../../storage/catalog/catalog.ts';
import type { CatalogObject, ObjectOf } from '../../storage/catalog/objects.ts';
import { AccessControl } from '../catalog/access-control.ts';
import { lookUp, type NameScope, nameInText, resolve, SYSTEM_SCHEMA, splitName } from '../catalog/names.ts';
import { isRewritten } from '../postgres/meaning.ts';
import { streamColumns } from '../relations/streams.ts';

export interface NameParameter {
  /** Every text that names something, once normalized. `previous` is the argument before it, if that is constant. */
  spellings(names: NameScope, previous: string | undefined): readonly string[];
  /** Template text that folds a text as Postgres does before it looks it up. */
  normalized(value: string): string;
  /** The error for a text that names nothing: its condition, and the words around the text. */
  readonly unknown: readonly [(typeof RAISABLE)[number], string, string];
}

export interface PrivilegeFunction {
  /** The first parameter is the role, which a call may leave out. */
  readonly parameters: readonly NameParameter[];
  /** Throws Postgres's error for a text that names nothing. */
  answer(names: NameScope, texts: readonly string[]): boolean;
}

type CatalogRelation = ObjectOf<'table' | 'dynamic table' | 'view' | 'stream'>;

const GRANT_OPTION = ' WITH GRANT OPTION';
const CATALOG_SCHEMAS = ['pg_catalog', 'information_schema'];

function named(
  what: string,
  condition: NameParameter['unknown'][0],
  spellings: NameParameter['spellings'],
  normalized: NameParameter['normalized'] = (value) => value,
): NameParameter {
  return { spellings, normalized, unknown: [condition, `${what} "`, '" does not exist'] };
}

function missing({ unknown: [condition, before, after] }: NameParameter, text: string): SqlError {
  return new SqlError(condition, before + text + after);
}

/** Throws unless the text is exactly one of the parameter's spellings. */
function checkKnown(parameter: NameParameter, names: NameScope, text: string): void {
  if (!parameter.spellings(names, undefined).includes(text)) throw missing(parameter, text);
}

function privileges(...known: string[]): NameParameter {
  return {
    spellings: () => known.flatMap((each) => [each, each + GRANT_OPTION]),
    normalized: (value) => `upper(trim(${value}))`,
    unknown: ['invalid_parameter_value', 'unrecognized privilege type: "', '"'],
  };
}

function listed(parameter: NameParameter, names: NameScope, list: string): string[] {
  const known = parameter.spellings(names, undefined);
  return list.split(',').map((each) => {
    if (!known.includes(each.trim().toUpperCase())) throw missing(parameter, each.trim());
    return each.trim().toUpperCase();
  });
}

/** Every spelling that resolves to one of the objects: with or without its schema, and with or without quotes. */
function spellingsOf(names: NameScope, objects: readonly CatalogObject[]): string[] {
  const forms = (name: string): string[] => [...new Set([labelName(name), quoteName(name)])];
  return objects.flatMap((object) => {
    const schema = names.catalog.get(present(object.schemaId), 'schema');
    const isOpen = !names.catalog.temporaryHome(schema) && names.access.holds(schema, 'USAGE');
    return [
      ...(lookUp(names, { path: [object.name] }, object.kind) === object ? forms(object.name) : []),
      ...(isOpen ? forms(schema.name).flatMap((home) => forms(object.name).map((name) => `${home}.${name}`)) : []),
    ];
  });
}

const roleNames = ({ catalog }: NameScope): string[] => catalog.all('role').map(({ name }) => name);
const ROLE = named('role', 'undefined_object', roleNames);
const GRANTEE = named('role', 'undefined_object', (names) => [...roleNames(names), EVERYONE]);
const RELATION = named(
  'relation',
  'undefined_table',
  (names) =>
    spellingsOf(
      names,
      names.catalog.all('table', 'dynamic table', 'view', 'stream').filter(({ schemaId }) => schemaId !== undefined),
    ),
  (value) => `CASE WHEN strpos(${value}, '"') > 0 THEN ${value} ELSE lower(${value}) END`,
);
const COLUMN = named('column', 'undefined_column', (names, table) => {
  if (table === undefined) throw unsupported('has_column_privilege with a table and a column that both vary by row');
  return columnsOf(names, relationNamed(names, table));
});
const SCHEMA = named('schema', 'invalid_schema_name', ({ catalog }) => [
  ...catalog.all('schema').map(({ name }) => name),
  SYSTEM_SCHEMA,
  ...CATALOG_SCHEMAS,
]);
const FUNCTION = named('function', 'undefined_function', () => {
  throw unsupported('has_function_privilege of a function that varies by row');
});
const ON_COLUMNS = privileges('SELECT', 'INSERT', 'UPDATE', 'REFERENCES');
const ON_TABLES = privileges('SELECT', 'INSERT', 'UPDATE', 'DELETE', 'TRUNCATE', 'REFERENCES', 'TRIGGER', 'CONSUME');
const ON_ROLES: NameParameter = {
  ...privileges(),
  spellings: () => ['MEMBER', 'USAGE'].flatMap((each) => [each, each + GRANT_OPTION, `${each} WITH ADMIN OPTION`]),
};

function accessOf(parameter: NameParameter, names: NameScope, role: string): AccessControl {
  if (!names.catalog.role(role) && !(parameter === GRANTEE && role === EVERYONE)) throw missing(parameter, role);
  return new AccessControl(names.catalog, role);
}

function relationNamed(names: NameScope, text: string): CatalogRelation {
  const written = nameInText(text, undefined);
  const { schema } = splitName(written);
  if (schema !== undefined && [SYSTEM_SCHEMA, ...CATALOG_SCHEMAS].includes(schema))
    throw unsupported(`asking here for privileges on a view of ${schema}`, { hint: 'Every role may read those.' });
  if (schema !== undefined && schema !== 'pg_temp' && !names.catalog.named('schema', undefined, schema))
    throw missing(SCHEMA, schema);
  return resolve(names, written, 'table', 'dynamic table', 'view', 'stream');
}

function columnsOf({ catalog }: NameScope, relation: CatalogRelation): string[] {
  const columns =
    relation.kind === 'stream'
      ? streamColumns(visibleColumns(catalog.stored(relation.tableId)))
      : visibleColumns(relation);
  return columns.map(({ name }) => name);
}

/** Only an owner has the grant option, and the privileges that Penstock cannot grant. */
function holds(access: AccessControl, object: CatalogObject, privilege: string): boolean {
  const wanted = privilege === 'TEMP' ? 'TEMPORARY' : privilege;
  return access.owns(object) || (object.grants ?? []).some((g) => g.privilege === wanted && access.isMemberOf(g.role));
}

/** `object` gives the object that the texts between the role and the privileges name. Any of the privileges will do. */
function onObject(
  objectParameters: readonly NameParameter[],
  wanted: NameParameter,
  object: (names: NameScope, texts: readonly string[]) => CatalogObject,
): PrivilegeFunction {
  return {
    parameters: [GRANTEE, ...objectParameters, wanted],
    answer(names, [role = '', ...texts]) {
      const [access, found] = [accessOf(GRANTEE, names, role), object(names, texts)];
      return listed(wanted, names, texts.at(-1) ?? '').some((privilege) => holds(access, found, privilege));
    },
  };
}

/** What is built in belongs to the database's owner, and everyone may use it. */
function builtIn({ catalog }: NameScope, privilege: 'USAGE' | 'EXECUTE'): CatalogObject {
  return { ...catalog.get(DATABASE_ID, 'database'), grants: [{ role: EVERYONE, privilege }] };
}

/** A function has one signature here, so its name alone finds it. */
function functionNamed(names: NameScope, signature: string): CatalogObject {
  const [, name] = /^([^(]*)\(.*\)\s*$/s.exec(signature) ?? [];
  if (name === undefined) throw new SqlError('invalid_text_representation', 'expected a left parenthesis');
  const written = nameInText(name, undefined);
  const own = lookUp(names, written, 'function');
  if (own) return own;
  if (isRewritten(written.path.join('.').replace(/^pg_catalog\./, ''))) return builtIn(names, 'EXECUTE');
  throw missing(FUNCTION, signature);
}

const DATABASE_NAME = named('database', 'invalid_catalog_name', () => [DATABASE]);

export const PRIVILEGE_FUNCTIONS: ReadonlyMap<string, PrivilegeFunction> = new Map(
  Object.entries<PrivilegeFunction>({
    pg_has_role: {
      parameters: [ROLE, ROLE, ON_ROLES],
      // A member has all the privileges of its roles, and only a superuser can grant a role.
      answer(names, [member = '', role = '', wanted = '']) {
        const [access, { user }] = [accessOf(ROLE, names, member), accessOf(ROLE, names, role)];
        return listed(ON_ROLES, names, wanted).some((each) =>
          each.endsWith('OPTION') ? access.isSuperuser : access.actsAs(user),
        );
      },
    },
    has_table_privilege: onObject([RELATION], ON_TABLES, (names, [table = '']) => relationNamed(names, table)),
    has_any_column_privilege: onObject([RELATION], ON_COLUMNS, (names, [table = '']) => relationNamed(names, table)),
    has_column_privilege: onObject([RELATION, COLUMN], ON_COLUMNS, (names, [table = '', column = '']) => {
      const relation = relationNamed(names, table);
      if (columnsOf(names, relation).includes(column)) return relation;
      throw new SqlError('undefined_column', `column "${column}" of relation "${relation.name}" does not exist`);
    }),
    has_schema_privilege: onObject([SCHEMA], privileges('USAGE', 'CREATE'), (names, [name = '']) => {
      const schema = names.catalog.named('schema', undefined, name);
      if (!schema) checkKnown(SCHEMA, names, name);
      return schema ?? builtIn(names, 'USAGE');
    }),
    has_database_privilege: onObject(
      [DATABASE_NAME],
      privileges('CONNECT', 'CREATE', 'TEMPORARY', 'TEMP'),
      (names, [database = '']) => {
        checkKnown(DATABASE_NAME, names, database);
        return names.catalog.get(DATABASE_ID, 'database');
      },
    ),
    has_function_privilege: onObject([FUNCTION], privileges('EXECUTE'), (names, [signature = '']) =>
      functionNamed(names, signature),
    ),
  }),
);

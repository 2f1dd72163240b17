/** The places where the blanks that fill a `char(n)` show or are ignored. */

import { unsupported } from '../../../parser/error.ts';
import type { Describe } from '../../../parser/queries/scratch-database.ts';
import { call, column, select, text } from '../../../parser/tree/build.ts';
import type { Expr, Padding, Query, Subquery } from '../../../parser/tree/query.ts';
import { contains, isCaseResult, mapInTurn } from '../../../parser/tree/walk.ts';
import { type Scope, typesIn } from '../../expressions/scope.ts';
import { sql, stringOf, textOf } from '../../expressions/template.ts';
import { typedAs } from '../casts/casts.ts';
import { trimmed } from '../casts/sized-text.ts';
import { fieldsOf } from '../rows.ts';
import { nameOf } from '../scoping/from-columns.ts';
import { commonKind, commonKinds, isPadding, kindOf, resultKinds, type StringKind } from '../scoping/paddings.ts';
import { typeNamed } from '../text/strings.ts';
import { dimensions } from '../values/dimensions.ts';
import { eachElement } from '../values/text-forms.ts';
import { withoutOperand } from '../values/volatile-operands.ts';

const COMPARING = /^([<>]=?|=|<>|IS (NOT )?DISTINCT FROM|IN|BETWEEN|array_position|array_positions)$/;
/** Functions and forms that return one of their arguments, or an array of them. */
const CHOOSING = /^(COALESCE|CASE|ARRAY|nullif|greatest|least)$/;
const PASSING =
  /^(min|max|any_value|lag|lead|(first|last|nth)_value|\|\||array_(agg|append|cat|fill|remove|replace)|trim_array)$/;
const MATCHING = /^(!?~~?\*?|(not_)?i?like_escape|similar_to)$/;
const PRINTING =
  /^(concat|concat_ws|format|octet_length|struct_pack|array_to_string|(row|array)_to_json|to_jsonb?|jsonb?_(build_(object|array)|(object_)?agg))$/;

/** Gives `char(n)` its meaning in the expressions of one scope, which are already bound. */
export class BpcharRewriter {
  constructor(
    private readonly scope: Scope,
    private readonly describe: Describe,
  ) {}

  private kind(expr: Expr): Promise<StringKind> {
    return kindOf(expr, this.scope, this.describe);
  }

  private typeOf(expr: Expr): Promise<string | undefined> {
    return typesIn(this.scope, this.describe)(expr);
  }

  /** Changes a string, or each string of an array. */
  private async eachString(value: Expr, change: (string: Expr) => Promise<Expr>): Promise<Expr> {
    const within = (part: Expr, depth: number): Promise<Expr> =>
      depth === 0 ? change(part) : eachElement(part, depth, (inner) => within(inner, depth - 1));
    return within(value, dimensions(await this.typeOf(value)));
  }

  filled(value: Expr, { length, constants }: Padding): Promise<Expr> {
    if (length === undefined)
      throw unsupported(
        'showing a value that is char(n) in some rows, and a string of another length or type in others,',
        {
          hint: 'Cast it to text, which drops the trailing blanks.',
        },
      );
    const cases = constants.map((_, i) => `WHEN $1 = $${2 * i + 2} THEN $${2 * i + 3}`).join(' ');
    const full = `rpad($1, ${length}, ' ')`;
    const spellings = constants.flatMap((constant) => [text(trimmed(constant)), text(constant)]);
    return this.eachString(value, (string) =>
      sql(cases ? `CASE ${cases} ELSE ${full} END` : full, string, ...spellings),
    );
  }

  /** Restores the blanks of a `char(n)`. `maySplit` pads a CASE by branch, which a group key does not allow. */
  async padded(expr: Expr, maySplit = false): Promise<Expr> {
    const kind = await this.kind(expr);
    if (!isPadding(kind)) return expr;
    const choice = expr.kind === 'cast' ? expr.operand : expr;
    const splits =
      kind.length === undefined ||
      (maySplit && kind.constants.length > 0 && kind.constants.every((each) => each === trimmed(each)));
    if (!splits || choice.kind !== 'form' || !CHOOSING.test(choice.form)) return this.filled(expr, kind);
    const args = await mapInTurn(choice.args, async (arg, i) =>
      choice.form !== 'CASE' || isCaseResult(i, choice.args) ? this.padded(arg, maySplit) : arg,
    );
    return { ...choice, args };
  }

  /** Trims a value to compare it with a `char(n)`. A constant or a `varchar` is trimmed, and `text` is not. */
  private async unpadded(expr: Expr, kind: StringKind): Promise<Expr> {
    const constant = stringOf(expr);
    if (constant !== undefined) return text(trimmed(constant));
    return kind === 'varchar' ? this.eachString(expr, (string) => sql("rtrim($1, ' ')", string)) : expr;
  }

  /** Converts a value of kind `own` to `common`, the kind of the column that it shares with other values. */
  private async aligned(value: Expr, own: StringKind, common: StringKind): Promise<Expr> {
    const constant = stringOf(value);
    if (!isPadding(common) || !(own === 'varchar' || constant?.endsWith(' '))) return value;
    const kind = constant === undefined ? common : { length: common.length, constants: [constant] };
    return this.marked(await this.unpadded(value, own), kind);
  }

  /** Gives each column of a VALUES list one string kind. */
  async alignedRows(rows: readonly (readonly Expr[])[]): Promise<Expr[][]> {
    const kinds = await mapInTurn(rows, (row) => mapInTurn(row, (cell) => this.kind(cell)));
    const common = commonKinds(kinds);
    const mayEqual = (cell: Expr, constant: string): boolean =>
      stringOf(cell) === undefined &&
      contains(
        cell,
        (part) =>
          part.kind === 'column' || part.kind === 'subquery' || stringOf(part)?.startsWith(constant.trimEnd()) === true,
      );
    const aligned = async (cell: Expr, own: StringKind, i: number): Promise<Expr> => {
      const [constant, kind] = [stringOf(cell), common[i]];
      const isOther = isPadding(kind) && constant !== undefined && [...constant].length !== kind.length;
      // A constant of another length cannot be told from an equal char(n), so the column's length is left unknown.
      if (isOther && rows.some((row) => row[i] && mayEqual(row[i], constant)))
        return this.marked(await this.unpadded(cell, own), { length: undefined, constants: [] });
      return this.aligned(cell, own, kind);
    };
    return mapInTurn(rows, (row, n) => mapInTurn(row, (cell, i) => aligned(cell, kinds[n]?.[i], i)));
  }

  /** Gives each column of a set operation's inputs one string kind. */
  async alignedInputs(inputs: readonly Query[]): Promise<Query[]> {
    const kinds = await mapInTurn(inputs, (input) => resultKinds(input, this.scope, this.describe));
    const common = commonKinds(kinds);
    return mapInTurn(inputs, async (input, n) => {
      if (input.kind !== 'select' || input.items.length !== common.length) return input;
      const inner = new BpcharRewriter(
        { parent: { parent: this.scope, with: input.with }, from: input.from },
        this.describe,
      );
      const items = await mapInTurn(input.items, async (item, i) => {
        const expr = await inner.aligned(item.expr, kinds[n]?.[i], common[i]);
        return expr === item.expr ? item : { expr, alias: nameOf(item) };
      });
      return { ...input, items };
    });
  }

  /** Trims the fields of compared rows wherever the same field of another row is a `char(n)`. */
  private async unpaddedFields(rows: readonly Expr[]): Promise<Expr[]> {
    const kinds = await mapInTurn(rows, (row) => mapInTurn(fieldsOf(row) ?? [], (field) => this.kind(field)));
    return mapInTurn(rows, async (row, n) => {
      const fields = await mapInTurn(fieldsOf(row) ?? [], async (field, i) =>
        kinds.some((each) => isPadding(each[i])) ? this.unpadded(field, kinds[n]?.[i]) : field,
      );
      return fields.length > 0 ? call('row', ...fields) : row;
    });
  }

  /** Records that a value is `char(n)`, or an array of it. */
  async marked(value: Expr, kind: StringKind): Promise<Expr> {
    const type = isPadding(kind) ? await this.typeOf(withoutOperand(value)) : undefined;
    return isPadding(kind) && type?.startsWith('VARCHAR')
      ? { kind: 'cast', operand: value, type, padding: kind }
      : value;
  }

  /** Marks an element or a slice as `char(n)` if its array is. */
  async partOf(array: Expr, part: Expr): Promise<Expr> {
    return this.marked(part, await this.kind(array));
  }

  private async quantified(expr: Subquery): Promise<Subquery> {
    if (!expr.operand) return expr;
    const [own, [other]] = [await this.kind(expr.operand), await resultKinds(expr.query, this.scope, this.describe)];
    if (isPadding(other)) return { ...expr, operand: await this.unpadded(expr.operand, own) };
    if (!isPadding(own) || expr.query.kind !== 'select') return expr;
    const [item] = expr.query.items;
    const array = item?.expr.kind === 'call' && item.expr.name === 'unnest' ? item.expr.args[0] : undefined;
    if (other !== 'varchar' && !stringOf(array)?.includes(' ')) return expr;
    const query = array && stringOf(array) ? select([call('unnest', typedAs(array, 'VARCHAR[]'))]) : expr.query;
    const rows = { kind: 'derived', query, alias: 'strings', columnAliases: ['string'] } as const;
    return { ...expr, query: select([call('rtrim', column('strings', 'string'), text(' '))], rows) };
  }

  /** Applies the rules of `char(n)` to an expression. The callback `meaning` applies all of Postgres's other rules. */
  async meaning(expr: Expr, meaning: (expr: Expr) => Promise<Expr>): Promise<Expr> {
    if (expr.kind === 'subquery') return meaning(await this.quantified(expr));
    if (expr.kind === 'cast') {
      const own = await this.kind(expr.operand);
      if (expr.type === 'BPCHAR' && isPadding(own)) return expr.operand;
      const isPrinted = expr.type === 'VARCHAR' && (await this.typeOf(expr.operand)) !== 'VARCHAR';
      const value = await meaning(isPrinted ? { ...expr, operand: await this.padded(expr.operand, true) } : expr);
      return dimensions(expr.type) > 0 ? this.marked(value, await this.kind(expr)) : value;
    }
    if (expr.kind !== 'call' && expr.kind !== 'operator' && expr.kind !== 'form') return meaning(expr);
    const name = expr.kind === 'call' ? expr.name : expr.kind === 'operator' ? expr.operator : expr.form;
    const [first, second] = expr.args;
    const [sorted] = expr.kind === 'call' && /^(mode|quantile_disc)$/.test(name) ? (expr.orderBy ?? []) : [];
    if (sorted) return this.marked(await meaning(expr), commonKind([await this.kind(sorted.expr)]));
    if (!first) return meaning(expr);
    if (name === 'pg_typeof' && isPadding(await this.kind(first)))
      return typeNamed(first, dimensions(await this.typeOf(first)) > 0 ? 'character[]' : 'character');
    if (PRINTING.test(name)) return meaning({ ...expr, args: await mapInTurn(expr.args, (arg) => this.padded(arg)) });
    if (MATCHING.test(name)) {
      // Blanks at the end make no difference to a pattern that ends in % and cannot match one.
      const isBlind = /^!?~~/.test(name) && /^[^ _\\]*%$/.test(textOf(second) ?? '');
      return meaning(isBlind ? expr : { ...expr, args: expr.args.with(0, await this.padded(first)) });
    }
    if (PASSING.test(name)) {
      const kind = await this.kind(first);
      const keepsKind = name !== '||' || (isPadding(kind) && dimensions(await this.typeOf(first)) > 0);
      const fallback = /^(lag|lead)$/.test(name) && expr.args[2] ? [await this.kind(expr.args[2])] : [];
      return this.marked(await meaning(expr), keepsKind ? commonKind([kind, ...fallback]) : undefined);
    }
    if (!COMPARING.test(name) && !CHOOSING.test(name)) return meaning(expr);
    if (COMPARING.test(name) && fieldsOf(first))
      return meaning({ ...expr, args: await this.unpaddedFields(expr.args) });
    const kinds = await mapInTurn(expr.args, async (arg, i) =>
      name !== 'CASE' || isCaseResult(i, expr.args) ? this.kind(arg) : 'null',
    );
    // The ELSE of a CASE counts as its first result.
    const chosen = name === 'nullif' ? kinds[0] : commonKind(name === 'CASE' ? [kinds.at(-1), ...kinds] : kinds);
    if (!(CHOOSING.test(name) ? isPadding(chosen) : kinds.some(isPadding))) return meaning(expr);
    const args = await mapInTurn(expr.args, (arg, i) => this.unpadded(arg, kinds[i]));
    const value = await meaning({ ...expr, args });
    return CHOOSING.test(name) ? this.marked(value, chosen) : value;
  }
}

/** Colours SQL. The colours are only for display, so a word that is classed wrongly does no harm. */
import { type Child, html } from './dom.ts';

const TOKEN = /(--.*|\/\*[\s\S]*?\*\/|'[^']*'|"[^"]*"|[\p{L}\d_$]+)/u;
const KEYWORDS = new Set(
  `after all alter and as asc begin between by case comment commit copy create delete desc distinct drop dynamic else end
  except execute exists explain external false filter from full grant group having if in inner insert intersect interval
  into is join key left like limit matched merge not null on or order over partition pipe primary properties qualify
  refresh refresh_mode replace resume right schedule schema select set show sink stream suspend table target_lag task then
  true union update using values vcluster view volume when where with`.split(/\s+/),
);

function classOf(token: string): string | undefined {
  if (/^(--|\/\*)/.test(token)) return 'sql-comment';
  if (/^['\d]/.test(token)) return 'sql-literal';
  return KEYWORDS.has(token.toLowerCase()) ? 'sql-keyword' : undefined;
}

/** The server writes a definition's clauses on one line. This moves the query after AS to a new line. */
export function withBodyApart(definition: string): string {
  const parts = definition.split(TOKEN);
  const at = parts.findIndex((part, i) => part === 'AS' && parts[i + 1] === ' ' && parts[i + 2] !== 'IDENTITY');
  return (at < 0 ? parts : parts.with(at + 1, '\n')).join('');
}

export function highlighted(sql: string): Child {
  const all = document.createDocumentFragment();
  for (const [i, text] of sql.split(TOKEN).entries()) {
    const name = i % 2 === 1 ? classOf(text) : undefined;
    all.append(name ? html('span', { class: name }, text) : text);
  }
  return all;
}

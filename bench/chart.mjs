// Draws docs/benchmarks.svg from the rows of docs/benchmarks.md that have a ratio and a target.
import { readFileSync, writeFileSync } from 'node:fs';

const DOCS = new URL('../docs/', import.meta.url);
const [WIDTH, ROW, TOP, AXIS, DOUBLING] = [900, 18, 44, 660, 80];
const COLOURS = { met: '#0f6fbf', missed: '#c2410c' };

const rows = readFileSync(new URL('benchmarks.md', DOCS), 'utf8')
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.trim().replaceAll(/[`*]/g, '')))
  .flatMap(([, name, ratio, target = '']) => {
    const [, sign, wanted] = /^([≤≥]) ([\d.]+)/.exec(target) ?? [];
    return sign
      ? { name, margin: sign === '≥' ? Number.parseFloat(ratio) / wanted : wanted / Number.parseFloat(ratio) }
      : [];
  })
  .sort((a, b) => a.margin - b.margin);

const xOf = (margin) => AXIS + Math.round(DOUBLING * Math.max(-2, Math.min(2.5, Math.log2(margin))));
const label = (x, y, anchor, text) =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${text.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
const height = TOP + rows.length * ROW + 12;
const grid = [
  [0.25, '4x worse'],
  [0.5, '2x worse'],
  [1, 'target'],
  [2, '2x better'],
  [4, '4x better'],
].map(
  ([margin, text]) =>
    `<path d="M${xOf(margin)} ${TOP - 8}V${height - 8}" stroke="${margin === 1 ? '#333' : '#ddd'}"/>${label(xOf(margin), TOP - 16, 'middle', text)}`,
);
const bars = rows.map(({ name, margin }, i) => {
  const [x, y] = [xOf(margin), TOP + i * ROW];
  const bar = `<rect x="${Math.min(x, AXIS)}" y="${y}" width="${Math.max(1, Math.abs(x - AXIS))}" height="${ROW - 6}" fill="${margin < 1 ? COLOURS.missed : COLOURS.met}"/>`;
  return label(xOf(0.25) - 12, y + 10, 'end', name) + bar;
});
const svg = [
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="12" fill="#222" role="img">`,
  '<title>Each benchmark beside its target</title><rect width="100%" height="100%" fill="#fff"/>',
  ...grid,
  ...bars,
  '</svg>\n',
];
writeFileSync(new URL('benchmarks.svg', DOCS), svg.join('\n'));

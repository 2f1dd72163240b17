/** Lays out the graph. dagre lays out each pipeline by itself, left to right, and the pipelines are set in rows. */
import { Graph, layout, type Point } from './dagre.js';
import { inputsOf, type ObjectsById, outputsIn, type PipelineObject, reach } from './pipeline.ts';

/** The card's size must match graph.css. The gap under a card has room for the cause of a stall. */
const [CARD_WIDTH, CARD_HEIGHT] = [184, 94];
const [GAP_ACROSS, GAP_DOWN, MARGIN] = [60, 44, 24];

export interface Size {
  readonly width: number;
  readonly height: number;
}

export interface Edge {
  readonly from: string;
  readonly to: string;
  readonly path: string;
}

/** A card's top left corner. */
export interface CardPosition extends Point {
  readonly id: string;
}

interface GraphLayout extends Size {
  /** The cards are listed in reading order. */
  readonly positions: readonly CardPosition[];
  readonly edges: readonly Edge[];
}

function pipelinesIn(objects: ObjectsById): PipelineObject[][] {
  const [outputs, left] = [outputsIn(objects), new Set(objects.values())];
  const pipelines: PipelineObject[][] = [];
  for (const first of left) {
    const joined = reach([first], (each) => [...inputsOf(each, objects), ...(outputs.get(each.id) ?? [])]);
    for (const each of joined) left.delete(each);
    pipelines.push([...joined]);
  }
  return pipelines;
}

/** dagre keeps the order in which it is given nodes and edges only if their keys do not look like numbers. */
const [keyOf, idOf] = [(id: string): string => `#${id}`, (key: string): string => key.slice(1)];

function laidOut(pipeline: readonly PipelineObject[], objects: ObjectsById): Graph {
  const graph = new Graph().setGraph({ rankdir: 'LR', ranksep: GAP_ACROSS, nodesep: GAP_DOWN });
  // Sorting by mean input id puts a join between the other readers of its inputs, which avoids crossed edges.
  const weight = ({ id, inputs }: PipelineObject): number =>
    inputs.length === 0 ? Number(id) : inputs.reduce((sum, each) => sum + Number(each), 0) / inputs.length;
  const ordered = pipeline.toSorted((a, b) => weight(a) - weight(b));
  for (const { id } of ordered) graph.setNode(keyOf(id), { width: CARD_WIDTH, height: CARD_HEIGHT });
  for (const object of ordered)
    for (const { id } of inputsOf(object, objects)) graph.setEdge(keyOf(id), keyOf(object.id), {});
  layout(graph);
  return graph;
}

/** Returns an SVG path through the centres of the columns. It is level across a column, and bends only in the gaps. */
function pathThrough(middles: readonly Point[]): string {
  const [first, last] = [middles[0], middles.at(-1)];
  if (!first || !last) return '';
  const half = (Math.sign(last.x - first.x) * CARD_WIDTH) / 2;
  const curves = middles.slice(1).map((to, i) => {
    const from = middles[i] ?? first;
    const bend = (from.x + to.x) / 2;
    return `H${from.x + half}C${bend} ${from.y} ${bend} ${to.y} ${to.x - half * 1.06} ${to.y}`;
  });
  return `M${first.x + half} ${first.y}${curves.join('')}`;
}

export function layOut(objects: ObjectsById): GraphLayout {
  // Sorting by height gives the pipelines in one row similar heights.
  const graphs = pipelinesIn(objects)
    .map((pipeline) => laidOut(pipeline, objects))
    .toSorted((a, b) => b.graph().height - a.graph().height);
  const sizes: Size[] = graphs.map((graph) => graph.graph());
  const area = sizes.reduce((sum, { width, height }) => sum + (width + GAP_DOWN) * (height + GAP_DOWN), 0);
  const rowWidth = Math.max(Math.sqrt(area * 2), ...sizes.map(({ width }) => width));
  const [positions, edges] = [[] as CardPosition[], [] as Edge[]];
  let [left, top, right, bottom] = [0, 0, 0, 0];
  for (const graph of graphs) {
    const { width, height }: Size = graph.graph();
    if (left + width > rowWidth) [left, top] = [0, bottom + GAP_DOWN];
    const moved = ({ x, y }: Point): Point => ({ x: x + left + MARGIN, y: y + top + MARGIN });
    const cards = graph.nodes().map((key) => ({ id: idOf(key), ...moved(graph.node(key)) }));
    for (const { id, x, y } of cards.toSorted((a, b) => a.x - b.x || a.y - b.y))
      positions.push({ id, x: x - CARD_WIDTH / 2, y: y - CARD_HEIGHT / 2 });
    for (const { v: from, w: to } of graph.edges()) {
      // dagre gives a point in each column and in each gap.
      const between = (graph.edge(from, to).points as Point[]).slice(1, -1).filter((_, i) => i % 2 === 1);
      edges.push({
        from: idOf(from),
        to: idOf(to),
        path: pathThrough([graph.node(from), ...between, graph.node(to)].map(moved)),
      });
    }
    [right, bottom] = [Math.max(right, left + width), Math.max(bottom, top + height)];
    left += width + 2 * GAP_ACROSS;
  }
  return { positions, edges, width: right + 2 * MARGIN, height: bottom + MARGIN + GAP_DOWN };
}

/** Figures over time: the server's samples, binned in SQL, and the page's own polls. Times are in seconds. */
import type { PipelineObject, PipelineStatus } from './pipeline.ts';
import { rowsOf } from './sql.ts';

const SAMPLE_SECONDS = 10;
/** How long the page's own polls are kept, and the span of a card's trend. */
export const RECENT_SECONDS = 300;
const BINS = 120;

export interface MetricSample {
  readonly time: number;
  readonly rate: number;
  readonly lag: number;
}

export interface Point {
  readonly time: number;
  readonly value: number;
  readonly isFailure?: boolean;
}

/** Keeps the samples from the page's own polls for `RECENT_SECONDS`. */
export class RecentSamples {
  private samples = new Map<string, MetricSample[]>();

  add({ time, objects }: PipelineStatus): void {
    const old = this.samples;
    this.samples = new Map();
    for (const { id, rate = 0, lag = 0 } of objects.values())
      this.samples.set(id, [
        ...(old.get(id) ?? []).filter((each) => each.time > time - RECENT_SECONDS),
        { time, rate, lag },
      ]);
  }

  of(id: string): readonly MetricSample[] {
    return this.samples.get(id) ?? [];
  }
}

const SINCE = 'now() - to_seconds($1::double)';

/** Missing samples count as a rate of zero, except one for each bin, which may have fallen into the next bin. */
export async function readSamples({ id }: PipelineObject, span: number, signal: AbortSignal): Promise<MetricSample[]> {
  const sql = `SELECT avg(epoch(time)) AS time, max(epoch(lag)) AS lag,
      avg(rows_per_second) * least(1, (count(*) + 1) * ${SAMPLE_SECONDS} / $2::double) AS rate
    FROM sys.pipeline_history WHERE id = $3::bigint AND time > ${SINCE} GROUP BY floor(epoch(time) / $2::double) ORDER BY 1`;
  const rows = await rowsOf({ sql, parameters: [String(span), String(span / BINS), id] }, signal);
  return rows.map(({ time, rate = 0, lag = 0 }) => ({ time: Number(time), rate: Number(rate), lag: Number(lag) }));
}

/** Returns the recent rates of the busiest objects, by object id. */
export async function readTrends(signal: AbortSignal): Promise<ReadonlyMap<string, readonly MetricSample[]>> {
  const sql = `SELECT id, string_agg(round(epoch(time)) || ' ' || rows_per_second, ',' ORDER BY time) AS samples
    FROM sys.pipeline_history WHERE rows_per_second > 0 AND time > ${SINCE} GROUP BY id ORDER BY sum(rows_per_second) DESC`;
  const rows = await rowsOf({ sql, parameters: [String(RECENT_SECONDS)] }, signal);
  const sampleOf = (text: string): MetricSample => {
    const [time = 0, rate = 0] = text.split(' ').map(Number);
    return { time, rate, lag: 0 };
  };
  return new Map(rows.map(({ id = '', samples = '' }) => [id, samples.split(',').map(sampleOf)]));
}

/** Returns a query of an object's runs that did work. Only tasks and dynamic tables log runs; others are sampled. */
function runsOf({ kind }: PipelineObject): string {
  const kept = "SELECT start_time, duration, state = 'FAILED' AS failed FROM";
  const own = 'schema_name = $3 AND name = $4';
  if (kind === 'task') return `${kept} sys.task_history WHERE state <> 'SKIPPED' AND ${own}`;
  if (kind === 'dynamic table')
    return `${kept} sys.refresh_history WHERE refresh_mode IS DISTINCT FROM 'NO_DATA' AND ${own}`;
  return `SELECT time AS start_time, last_duration AS duration, health = 'stalled' AS failed FROM sys.pipeline_history
    WHERE id = $5::bigint AND last_duration IS NOT NULL`;
}

/** Returns the longest run in each bin. */
export async function readDurations(object: PipelineObject, span: number, signal: AbortSignal): Promise<Point[]> {
  const { id, schema, name } = object;
  const sql = `SELECT max(epoch(start_time)) AS time, max(epoch(duration)) AS value, bool_or(failed) AS failed
    FROM (${runsOf(object)}) runs WHERE start_time > ${SINCE} GROUP BY floor(epoch(start_time) / $2::double) ORDER BY 1`;
  const rows = await rowsOf({ sql, parameters: [String(span), String(span / BINS), schema ?? null, name, id] }, signal);
  return rows.map(({ time, value, failed }) => ({
    time: Number(time),
    value: Number(value),
    isFailure: failed === 't',
  }));
}

/** Returns one figure over the span that ends `now`. A healthy, idle object leaves no samples, so a gap is zero. */
export function lineOf(samples: readonly MetricSample[], figure: 'rate' | 'lag', now: number, span: number): Point[] {
  const step = Math.max(SAMPLE_SECONDS, span / BINS);
  const points: Point[] = [];
  let last = now - span;
  for (const sample of samples
    .filter(({ time }) => time >= now - span && time <= now)
    .toSorted((a, b) => a.time - b.time)) {
    if (sample.time - last > 2.2 * step)
      points.push({ time: points.length > 0 ? last + step : last, value: 0 }, { time: sample.time - step, value: 0 });
    points.push({ time: sample.time, value: sample[figure] });
    last = sample.time;
  }
  return points;
}

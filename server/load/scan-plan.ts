/** What a scan names: its volume or its topics, and how to read them. */

import type { Scan } from '../../parser/tree/copy.ts';
import type { Names } from '../../planner/catalog/names.ts';
import type { Outside } from '../../storage/connectors/connectors.ts';
import type { FilesPlan } from './files/plan.ts';
import { planFiles } from './files/plan.ts';
import type { KafkaPlan } from './kafka/plan.ts';
import { planKafka } from './kafka/plan.ts';

type Notice = (message: string) => void;

export type ScanPlan = FilesPlan | KafkaPlan;

export function planScan(names: Names, scan: Scan, outside: Outside, notice: Notice): ScanPlan {
  return scan.kind === 'kafka' ? planKafka(names, scan, outside, notice) : planFiles(names, scan, notice);
}

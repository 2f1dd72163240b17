/** What a scan names: its volume or its topics, and how to read them. */

import type { Scan } from '../../parser/tree/copy.ts';
import type { NameScope } from '../../planner/catalog/names.ts';
import type { Connectors } from '../../storage/connectors/connectors.ts';
import type { FilesPlan } from './files/plan.ts';
import { planFiles } from './files/plan.ts';
import type { KafkaPlan } from './kafka/plan.ts';
import { planKafka } from './kafka/plan.ts';

type Notice = (message: string) => void;

export type ScanPlan = FilesPlan | KafkaPlan;

export function planScan(names: NameScope, scan: Scan, connectors: Connectors, notice: Notice): ScanPlan {
  return scan.kind === 'kafka' ? planKafka(names, scan, connectors, notice) : planFiles(names, scan, notice);
}

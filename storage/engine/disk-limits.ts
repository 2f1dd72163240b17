/** The limits on the disk space that is not stored data: temporary tables, the engine's spill and the server's spools. */

import { statfsSync } from 'node:fs';
import { SqlError } from '../../parser/error.ts';

const [MB, GB] = [1e6, 1e9];

/** A limit's default is `most`, or `share` of the disk's free space if that is less. */
const KINDS = {
  temporaryTables: {
    what: 'temporary tables',
    flag: '--temp-table-limit',
    advice:
      'Drop a temporary table and commit (deleted and truncated rows count until the next clean-up), write fewer rows',
    most: 8 * GB,
    share: 1 / 4,
  },
  spill: {
    what: 'data that statements have spilled to disk',
    flag: '--spill-limit',
    advice: 'Sort, join or group fewer rows at once',
    most: 64 * GB,
    share: 1 / 2,
  },
  spools: {
    what: 'unread results and the data of COPY FROM STDIN',
    flag: '--spool-limit',
    advice: 'Read results without pausing, close cursors, copy in smaller parts',
    most: 16 * GB,
    share: 1 / 4,
  },
} as const;

/** The limits that were given, in bytes. */
export type DiskLimits = { readonly [Kind in keyof typeof KINDS]?: number };

/** A server that starts on a full disk must still be of use once space is freed. */
const LEAST_DEFAULT = 256 * MB;
/** The free space that is left for commits and checkpoints. */
const RESERVE = 256 * MB;
/** A holder of less than this share of a limit is small. Only small holders may use the part beyond `SHARE_FOR_ALL`. */
const SMALL_SHARE = 0.01;
const SHARE_FOR_ALL = 0.9;
/** A holder of fewer bytes may use the reserve. */
const HARMLESS = 16 * MB;

function sizeText(bytes: number): string {
  const [unit, name] = bytes >= GB ? [GB, 'GB'] : bytes >= MB ? [MB, 'MB'] : [1000, 'kB'];
  return `${Number((bytes / unit).toFixed(1))} ${name}`;
}

function freeBytes(dataDir: string): number {
  const { bavail, bsize } = statfsSync(dataDir);
  return bavail * bsize;
}

/** One limit, which all sessions and jobs share. */
export class DiskLimit {
  readonly bytes: number;

  constructor(
    private readonly kind: keyof typeof KINDS,
    private readonly dataDir: string,
    given: DiskLimits = {},
  ) {
    const { most, share } = KINDS[kind];
    this.bytes = given[kind] ?? Math.floor(Math.min(most, Math.max(LEAST_DEFAULT, share * freeBytes(dataDir))));
  }

  exceeded(detail?: string): SqlError {
    const { what, flag, advice } = KINDS[this.kind];
    return new SqlError('configuration_limit_exceeded', `the limit of ${sizeText(this.bytes)} on ${what} is reached`, {
      detail,
      hint: `${advice}, or raise ${flag}.`,
    });
  }

  /** Why a holder may not have `own` bytes, when all together then have `total`. Undefined if it may. */
  refusal(own: number, total: number): SqlError | undefined {
    if (total > this.bytes * (own < this.bytes * SMALL_SHARE ? 1 : SHARE_FOR_ALL))
      return this.exceeded(
        `This would take ${sizeText(own)}, and others hold ${sizeText(total - own)}. The last tenth is kept for small uses.`,
      );
    if (own < HARMLESS || freeBytes(this.dataDir) >= RESERVE) return undefined;
    const { what, advice } = KINDS[this.kind];
    return new SqlError('disk_full', `the data directory's disk has too little room for ${what}`, {
      detail: `The last ${sizeText(RESERVE)} are kept for stored data.`,
      hint: `${advice}, or free space on that disk.`,
    });
  }
}

/** Limits on input, set well above real use. Input that exceeds a limit is rejected, and the error names it. */
const MB = 2 ** 20;

export const MAX_RECORD_BYTES = 16 * MB;
export const MAX_BATCH_BYTES = 256 * MB;

/** What a compressed file may unpack to. */
export function maxUnpackedBytes(packedBytes: number): number {
  return 256 * MB + 250 * packedBytes;
}

export function sizeText(bytes: number): string {
  return `${Math.round(bytes / MB)} MB`;
}

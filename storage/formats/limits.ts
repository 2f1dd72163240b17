/** Limits on input, set well above real use. What passes one is rejected, with the limit named. */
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

// Record batches as they lie on a broker's disk. A broker checks one when it is written, and later serves it unread.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32c } from '@node-rs/crc32';

/** Where the fields of a record batch begin. */
const [LENGTH, CHECKSUM, ATTRIBUTES, RECORDS] = [8, 17, 21, 61];

const firstSegment = (logs, topic) => join(logs, `${topic}-0`, `${'0'.repeat(20)}.log`);

function* batchesIn(segment) {
  for (let at = 0; at < segment.length; ) {
    const batch = segment.subarray(at, at + LENGTH + 4 + segment.readInt32BE(at + LENGTH));
    at += batch.length;
    yield {
      codec: batch.readInt16BE(ATTRIBUTES) & 7,
      records: batch.subarray(RECORDS),
      /** Sets the codec, and makes the checksum right again. */
      seal(codec) {
        batch.writeInt16BE(codec, ATTRIBUTES);
        batch.writeUInt32BE(crc32c(batch.subarray(ATTRIBUTES)), CHECKSUM);
      },
    };
  }
}

/** The batches of a topic's first partition. */
export const storedBatches = (logs, topic) => [...batchesIn(readFileSync(firstSegment(logs, topic)))];

/** Calls `edit` with the batches of a topic's first partition, and stores what it has done to them. */
export function editBatches(logs, topic, edit) {
  const segment = readFileSync(firstSegment(logs, topic));
  edit([...batchesIn(segment)]);
  writeFileSync(firstSegment(logs, topic), segment, { flag: 'r+' });
}

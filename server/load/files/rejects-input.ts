import { present } from '../../../parser/error.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { Format } from '../../../storage/catalog/objects.ts';
import { fromCsv, fromJson, type ValueDecoder } from '../../../storage/connectors/kafka/messages.ts';
import { csvPositions } from '../../../storage/formats/csv.ts';
import type { WantedFields } from '../../../storage/formats/field-names.ts';
import type { FileLayout } from '../../../storage/formats/staged-file.ts';
import type { FileRecord, InputRecord } from '../../../storage/records/rejects.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { jsonInput, type LoadInput } from '../loader/inputs.ts';
import type { Loader } from '../loader/loader.ts';
import type { ConvertedRecords } from '../loader/records.ts';
import { decoded, staged } from '../loader/staged-records.ts';

/** The records must share a layout. CSV records were stored with standard quotes, and all others as JSON. */
async function rejectsInput(
  transaction: Transaction,
  records: readonly FileRecord[],
  format: Format,
  wanted: WantedFields,
): Promise<LoadInput> {
  const layout = JSON.parse(present(records[0]).layout) as FileLayout;
  const files = new Map(
    records.map(({ source, fileTime }) => [`${fileTime} ${source}`, { url: source, modifiedAt: fileTime }]),
  );
  const indexes = new Map([...files.keys()].map((key, i) => [key, i]));
  const paths = { origins: [...files.values()], folders: layout.folders, file: 'file' };
  const stage = (decode: ValueDecoder): Promise<string> =>
    staged(
      transaction,
      records.map((record) => decoded(record, decode)),
      {
        columns: 'file INTEGER',
        append: (appender, i) =>
          appender.appendInteger(present(indexes.get(`${records[i]?.fileTime} ${records[i]?.source}`))),
      },
    );
  if (layout.type !== 'csv') return jsonInput(await stage(fromJson), { ...format, type: layout.type }, { paths });
  const names = csvPositions(layout, format, { ...wanted, lenient: true }).map(
    (position, i) => wanted.names[position ?? -1] ?? layout.header?.[i] ?? `f${i}`,
  );
  const { separator } = layout;
  const decode = fromCsv({ separator, quote: '"', escape: '"' }, format, names, names.length);
  return jsonInput(await stage(decode), { ...format, type: 'csv' }, { paths, separator });
}

export function convertFileRejects(loader: Loader, rejects: readonly InputRecord[]): Promise<ConvertedRecords[]> {
  const all = rejects.filter((each) => 'layout' in each);
  return mapInTurn([...new Set(all.map(({ layout }) => layout))], async (layout) => {
    const records = all.filter((each) => each.layout === layout);
    const input = await rejectsInput(loader.transaction, records, loader.load.format, loader.wanted);
    const originOf = (index: number): string => `record ${records[index]?.record} of ${records[index]?.source}`;
    return { records, result: await loader.convert(input), originOf };
  });
}

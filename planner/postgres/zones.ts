/** To Postgres an abbreviation is one offset all year. DuckDB takes some for regions, and not always the same ones. */
export const OFFSETS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    '-10:00': 'hst',
    '-09:00': 'akst',
    '-08:00': 'pst akdt',
    '-07:00': 'mst pdt',
    '-06:00': 'cst mdt',
    '-05:00': 'est cdt act',
    '-04:00': 'ast edt',
    '-03:30': 'nst',
    '-03:00': 'adt art brt',
    '-02:30': 'ndt',
    '+00:00': 'wet',
    '+01:00': 'bst cet met wat',
    '+02:00': 'cest mest eet ist sast',
    '+03:00': 'eest eat msk idt',
    '+05:00': 'pkt',
    '+07:00': 'ict',
    '+08:00': 'awst hkt sgt pht',
    '+09:00': 'jst kst',
    '+09:30': 'acst',
    '+10:00': 'aest',
    '+10:30': 'acdt',
    '+11:00': 'aedt',
    '+12:00': 'nzst',
    '+13:00': 'nzdt',
  }).flatMap(([offset, names]) => names.split(' ').map((name) => [name, offset] as const)),
);

/** East of Greenwich, for an abbreviation or a POSIX offset, whose sign is the other way round. */
export function fixedOffset(zone: string): string | undefined {
  const [, sign, hours, minutes = '00'] = /^(?:utc|gmt)?([+-])(\d\d?)(?::(\d\d))?$/i.exec(zone) ?? [];
  return hours ? `${sign === '+' ? '-' : '+'}${hours.padStart(2, '0')}:${minutes}` : OFFSETS.get(zone.toLowerCase());
}

/** What the statements and views of pipes ask of a mirror. */

import { SqlError } from '../../../parser/error.ts';
import { isMirrored } from '../../../storage/catalog/catalog.ts';
import type { MirrorPipe } from '../../../storage/catalog/objects.ts';
import { sourceName } from '../../../storage/connectors/postgres/source-tables.ts';
import type { PipeSource } from '../../load/source.ts';

export const mirrorSource: PipeSource<MirrorPipe> = {
  terms: { pipeKind: 'POSTGRES', object: 'connection', unit: 'row' },
  rejectStreak: Infinity,
  options: { alterable: [], atCreation: [] },
  withOptions: (pipe) => pipe,

  checkRequest({ action, name: { at } }) {
    if (action === 'replay' || action === 'load')
      throw new SqlError('wrong_object_type', 'a mirror keeps no rejects and passes over no duplicates', { at });
  },

  objectId: ({ connectionId }) => connectionId,
  privileges: (_, connection) => [[connection, 'USAGE']],
  summary({ tableIds }, catalog) {
    const tables = tableIds.map((id) => catalog.find(id)).filter(isMirrored);
    return { path: tables.map(({ mirror }) => sourceName(mirror.source)).join(','), properties: {} };
  },
};

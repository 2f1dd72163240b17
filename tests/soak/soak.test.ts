// A minute of the soak. It leaves out the steady stretch, whose verdict depends on the machine.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { launch } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

const SOAK = join(import.meta.dirname, 'run.mjs');

test.runIf(available('kafka', 'minio', 'pyiceberg', 'initdb'))(
  'a whole pipeline stays exact through kills and outages',
  { timeout: 400_000 },
  async () => {
    const flags = ['--minutes', '1', '--steady-minutes', '0', '--seed', process.env.SEED ?? '1'];
    const soak = launch(process.execPath, [SOAK, ...flags]);
    // SIGKILL would leave its server and its bucket running.
    onTestFinished(() => soak.stop('SIGTERM'), 200_000);
    expect(await soak.exited, soak.output).toBe(0);
    expect(soak.output).toMatch(/Outages: [1-9]\d* of the broker and [1-9]\d* of the bucket/);
    expect(soak.output).toMatch(/Audit passed: [1-9]\d* rows and [1-9]\d* rejects/);
  },
);

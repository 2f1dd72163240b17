import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    root: import.meta.dirname,
    include: ['**/*.test.ts'],
    globalSetup: 'support/kafka-shared.mjs',
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
    testTimeout: 180_000,
    hookTimeout: 90_000,
    // Many tests wait on a schedule or a restart, so three files at once keep two cores busy.
    maxWorkers: 3,
  },
});

import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    root: import.meta.dirname,
    include: ['*.check.ts'],
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
    testTimeout: 300_000,
    // The first run downloads Spark.
    hookTimeout: 1_800_000,
  },
});

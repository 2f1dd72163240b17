#!/usr/bin/env node
// Each running query holds one of libuv's threads, and the default four would let four long queries block the rest.
// The pool is sized at first use, and loading an ES module already uses it, so this launcher is CommonJS.
process.env.UV_THREADPOOL_SIZE ??= '128';
import('../dist/server/cli.js');

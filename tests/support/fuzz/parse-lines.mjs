// Parses each line of input, a JSON string, and answers with a line. It runs nothing. As a process of its own, it can
// crash or hang without taking the test along.
import { createInterface } from 'node:readline';
import { SqlError } from '../../../dist/parser/error.js';
import { parseScript } from '../../../dist/parser/parse.js';

function verdictOn(error) {
  if (error instanceof SqlError) return { code: error.code, message: error.message.slice(0, 300) };
  // As a connection reports it.
  if (error instanceof RangeError && error.message.includes('call stack')) return { code: '54001' };
  return { code: 'XX000', message: error.stack.slice(0, 600) };
}

for await (const line of createInterface(process.stdin))
  console.log(JSON.stringify(await parseScript(JSON.parse(line)).then(() => ({ code: '00000' }), verdictOn)));

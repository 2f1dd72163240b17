// Loaded with --require, this moves the process's clock by CLOCK_SHIFT_MS. SQL's now() stays where it is, and so does
// the time that Amazon's SDK sees, as a bucket refuses a request that was signed at another.
const shift = Number(process.env.CLOCK_SHIFT_MS);
const realNow = Date.now;

function nowFor(asked) {
  const trace = {};
  Error.captureStackTrace(trace, asked);
  return realNow() + (/@aws-sdk|@smithy/.test(trace.stack.split('\n')[1]) ? 0 : shift);
}

const now = () => nowFor(now);
const construct = (real, args, target) => Reflect.construct(real, args.length > 0 ? args : [nowFor(construct)], target);
globalThis.Date = new Proxy(Date, { construct, get: (real, name) => (name === 'now' ? now : real[name]) });

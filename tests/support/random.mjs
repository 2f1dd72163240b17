/** Choices that a seed repeats, for runs that draw them as they go. The generator is mulberry32. */
export function seeded(seed) {
  let state = seed;
  const fraction = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  /** Both ends are included. */
  const between = (low, high) => low + Math.floor(fraction() * (high - low + 1));
  return {
    between,
    chance: (share) => fraction() < share,
    pick: (items) => items[between(0, items.length - 1)],
    /** A generator of its own for a loop whose pace must not disturb the others' choices. */
    fork: () => seeded(between(0, 2 ** 31)),
  };
}

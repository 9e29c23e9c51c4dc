import { inspect, isDeepStrictEqual } from 'node:util';
import { LanceError } from 'lancewright';

expect.extend({
  /** The promise rejects with a LanceError of this code, whose message and properties match. */
  async toFailWith(promise, code, message = /./, properties = {}) {
    const outcome = await Promise.resolve(
      typeof promise === 'function' ? (async () => promise())() : promise,
    ).then(
      (value) => ({ resolved: value }),
      (error) => error,
    );
    const pass =
      outcome instanceof LanceError &&
      outcome.code === code &&
      (typeof message === 'string' ? outcome.message.includes(message) : message.test(outcome.message)) &&
      Object.entries(properties).every(([name, value]) => this.equals(outcome[name], value));
    return {
      pass,
      message: () => `Expected ${code} ${message} ${inspect(properties)}, got ${inspect(outcome)}`,
    };
  },

  /** Like toStrictEqual on arrays, but fast, and showing only the first row that differs. */
  toHaveRows(actual, expected) {
    const row = expected.findIndex((wanted, index) => !isDeepStrictEqual(actual[index], wanted));
    const show = (value) => inspect(value, { depth: 8, maxArrayLength: 12, maxStringLength: 200 });
    return {
      pass: row < 0 && actual.length === expected.length,
      message: () =>
        `Expected ${expected.length} rows, got ${actual.length}. Row ${row} should be\n${show(expected[row])}\nbut is\n${show(actual[row])}`,
    };
  },
});

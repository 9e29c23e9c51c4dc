// Generated queries and DML must give DuckDB's answer, or be refused. PROPERTY_SEED and PROPERTY_SCALE widen the search.
import { freshPath, range } from '../support/datasets';
import { type Size, Trial, type Verdict } from '../support/sql-generator/trial';

const seed = process.env.PROPERTY_SEED ?? '1';
const scale = Number(process.env.PROPERTY_SCALE ?? 1);

/** For each size of tables, the number of trials and of statements in each. */
const PLAN: [Size, number, number][] = [
  ['small', 6, 75],
  ['padded', 1, 45],
  ['large', 1, 5],
];

const verdicts: Verdict['outcome'][] = [];

describe.each(PLAN)('over %s tables', (size, trials, statements) => {
  test.each(range(trials * scale, (trial) => `${seed}-${size}-${trial}`))(
    'the statements of seed %s give no wrong answer',
    async (own) => {
      const trial = await Trial.begin(own, size, freshPath('lake'));
      const faults: Verdict[] = [];
      for (let index = 0; index < statements; index++) {
        const verdict = await trial.run(index);
        verdicts.push(verdict.outcome);
        if (verdict.outcome === 'different' || verdict.outcome === 'crashed') faults.push(verdict);
      }
      await trial.close();
      expect(faults).toEqual([]);
    },
  );
});

test('nine in ten statements are answered and judged', () => {
  const counts = Object.fromEntries(
    [...new Set(verdicts)].map((outcome) => [outcome, verdicts.filter((one) => one === outcome).length]),
  );
  if (scale > 1) console.info(counts);
  expect(counts.same / verdicts.length).toBeGreaterThan(0.9);
});

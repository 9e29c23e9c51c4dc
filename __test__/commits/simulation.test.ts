// Processes change one dataset at once, with real files, under a seeded scheduler that also brings faults,
// pauses and jumps of the clock. Each version must hold what its operation would make of the one before.
import fc from 'fast-check';
import { openDataset } from 'lancewright';
import { parseManifestKey } from '../../dist/table/manifest-file.js';
import { expectRightBTrees } from '../support/btrees';
import { range } from '../support/datasets';
import { randomFrom, search } from '../support/samples';
import { KEYS, type Model, OPERATIONS } from '../support/simulated-operations';
import { World } from '../support/world';

const NAMES = Object.keys(OPERATIONS);
const MIX = [
  ...NAMES,
  ...NAMES.filter((name) =>
    /cleanup of|upsert|patch|fill|delete|compact|createIndex|updateInd|write: append/.test(name),
  ),
];
/** From this many versions on, a writer on a disk counts them instead of listing them. */
const LONG_HISTORY = 41;

const normal = ({ rows, checkpoint }: Model) => ({
  checkpoint,
  rows: rows
    .map((row) =>
      JSON.stringify(
        Object.entries(row)
          .filter(([, value]) => value !== null)
          .toSorted(),
      ),
    )
    .toSorted(),
});

/** Runs three processes. Gives their tasks, and each version with the task that made it. */
async function simulate(world: World, seed: number, firstVersions: number) {
  const access = { storage: (uri) => (uri === world.base.uri ? world.base : world.store) };
  const modelOf = async (store, version?) => {
    const dataset = await openDataset(store, { ...access, version });
    const rows = await dataset.scan().toArray();
    await expectRightBTrees(store, dataset.version, access);
    for (const row of rows) row.file &&= await row.file.text();
    return { rows, checkpoint: dataset.checkpoints.queue };
  };
  const versions = [{ task: undefined, held: { rows: [] } }];
  const strays = new Set();
  // A cleanup may remove a version at once, so each is read as soon as it exists.
  world.onManifest = async (key, task) => {
    const { version } = parseManifestKey(key);
    if (version === versions.length)
      versions.push({ task, held: await modelOf(world.store, version).catch((error) => error) });
    else strays.add(version);
  };

  const [first, ...processes] = range(4, (index) =>
    world.process(randomFrom(seed + index + 1), { maxRowsPerFile: 5 }),
  );
  for (let count = 0; count < firstVersions; count++)
    await first.writer.write(
      range(KEYS, (id) => ({ id, by: 'first' })),
      { mode: 'overwrite' },
    );
  if (firstVersions > 0 && seed % 2 === 0) await first.writer.createIndex('by', { kind: 'btree' });

  const [tasks, clones] = [[], []];
  await world.run(processes, async (process) => {
    const index = processes.indexOf(process);
    const random = randomFrom(seed + index + 10);
    for (let count = 0; count < 6; count++) {
      const name = random.pick(MIX);
      const task = {
        name,
        ...OPERATIONS[name](random, `${index}-${count}`, clones),
        result: undefined,
        error: undefined,
      };
      tasks.push((process.task = task));
      await task.call(process).then(
        (result) => (task.result = result),
        (error) => (task.error = error),
      );
    }
  });

  for (const { store, version } of clones)
    expect(normal(await modelOf(store))).toEqual(normal(versions[version].held));
  const remaining = versions.length > 1 ? await (await openDataset(world.store)).versions() : [];
  for (const { version } of remaining.filter((one) => !strays.has(one.version)))
    expect((await (await openDataset(world.store, { ...access, version })).verify()).problems).toEqual([]);
  expect(remaining.at(-1)?.version ?? 0).toBe(versions.length - 1);
  return { tasks, versions };
}

function expectSerial({ tasks, versions }, { faults, pauses }) {
  const [history, landed] = [[], new Map()];
  for (const [version, { task, held }] of versions.entries()) {
    const label = `version ${version}, by ${task?.name}`;
    if (held instanceof Error) throw new Error(`${label}, cannot be read`, { cause: held });
    if (task)
      expect([label, normal(held)]).toEqual([label, normal(task.apply(history.at(-1), history, held))]);
    if (task && !task.isUpkeep) expect([label, landed.get(task)]).toEqual([label, undefined]);
    landed.set(task, version);
    history.push(held);
  }
  for (const task of tasks) {
    const { name, error, result, apply, isUpkeep } = task;
    const allowed = [
      'CONFLICT',
      'NOT_FOUND',
      'ALREADY_EXISTS',
      ...(faults ? ['STORAGE'] : []),
      ...(faults || pauses ? ['COMMIT_UNKNOWN'] : []),
    ];
    if (name === 'columns') allowed.push('INVALID_ARGUMENT');
    // Staged writes whose columns were cast in between do not fit each other.
    if (name.startsWith('staged')) allowed.push('SCHEMA_MISMATCH');
    if (error && !allowed.includes(error.code))
      throw new Error(`${name} failed in a way that it must not`, { cause: error });
    if (isUpkeep || error?.code === 'COMMIT_UNKNOWN') continue;
    if (error) expect([name, error.message, landed.get(task)]).toEqual([name, error.message, undefined]);
    else if (landed.has(task))
      expect([name, result?.duplicate ? landed.get(task) : (result?.version ?? landed.get(task))]).toEqual([
        name,
        landed.get(task),
      ]);
    else {
      // One that made no version had nothing to do at the version that it reported, or at some version.
      const isIdle = (model) =>
        JSON.stringify(normal(apply(model, history))) === JSON.stringify(normal(model));
      expect([name, (result ? [history[result.version]] : history).some(isIdle)]).toEqual([name, true]);
    }
  }
}

test.each([
  ['a remote store', false, [0, 1, 1]],
  ['a disk', true, [0, 1, LONG_HISTORY]],
])(
  'on %s, each operation lands once or not at all, as its caller was told, and as if it ran alone',
  async (_, isDisk, starts) => {
    const seen = new Set();
    const anyMishaps = fc.record({
      faults: fc.constantFrom(0, 0.01),
      pauses: fc.constantFrom(0, 0.01, 0.03),
      clockJumps: fc.constantFrom(0, 0.01),
    });
    const property = fc.asyncProperty(
      fc.noBias(fc.nat()),
      anyMishaps,
      fc.constantFrom(...starts),
      async (seed, mishaps, firstVersions) => {
        const run = await simulate(new World(randomFrom(seed), mishaps, isDisk), seed, firstVersions);
        expectSerial(run, mishaps);
        for (const { name, error } of run.tasks) seen.add(error?.code ?? name);
      },
    );
    await fc.assert(property, { ...search(50), endOnFailure: true });
    expect([...seen]).toEqual(
      expect.arrayContaining([...NAMES.filter((name) => name !== 'create'), 'CONFLICT', 'STORAGE']),
    );
  },
);

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { openDataset } from 'lancewright';
import { parseJson } from '../../dist/json.js';

let judge;

export function setting(name: string): string {
  const value = process.env[name];
  if (!value)
    throw new Error(`${name} is not set. Run the tests with "npm test", which installs what they need.`);
  return value;
}

/** Runs the body of a Python function that has `lance`, `pa` and these variables, and gives its result. */
export async function py(code: string, variables = {}) {
  if (!judge) {
    const env = { ...process.env, LANCE_LOG: 'error', PYTHONUTF8: '1', AWS_EC2_METADATA_DISABLED: 'true' };
    const child = spawn(setting('TEST_PYTHON'), [join(__dirname, 'judge.py')], {
      stdio: ['pipe', 'pipe', 'inherit'],
      env,
    });
    judge = { child, answers: createInterface(child.stdout)[Symbol.asyncIterator]() };
  }
  judge.child.stdin.write(`${JSON.stringify({ code, arguments: variables })}\n`);
  const { done, value: line } = await judge.answers.next();
  if (done) throw new Error('Python has died.');
  const { value, error } = parseJson(line);
  if (error) throw new Error(error);
  return value;
}

const OPEN = 'ds = lance.dataset(path); ds.validate()';

/** What pylance reads from a dataset that it finds valid. For values that JSON can hold. */
export const pylanceRows = (path: string) => py(`${OPEN}; return ds.to_table().to_pylist()`, { path });

/** The same for any values, in the form of `Sample.exact`. */
export const pylanceExact = (path: string) => py(`${OPEN}; return exact_rows(ds.to_table())`, { path });

export const pylanceTypes = (path: string) =>
  py(`${OPEN}; return {f.name: str(f.type) for f in ds.schema}`, { path });

afterAll(async () => {
  if (!judge || judge.child.exitCode !== null || judge.child.signalCode !== null) return;
  judge.child.stdin.end();
  await once(judge.child, 'exit');
});

/** What pylance and we both read, in stored order. It fails if they disagree. */
export async function agreedRows(path: string) {
  const ours = await (await openDataset(path)).scan({ int64: 'number' }).toArray();
  expect(await pylanceRows(path)).toEqual(ours);
  return ours;
}

/** Runs Python in which `ds` is the dataset at `path`. */
export const withPylance = (path: string, code: string, variables = {}) =>
  py(`ds = lance.dataset(path)\n${code}`, { path, ...variables });

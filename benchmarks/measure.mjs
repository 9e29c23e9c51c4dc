// Runs one contender and samples it.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import Benchmark from 'benchmark';
import { s3Store } from 'lancewright';
import { SQL, compile, install } from '../scripts/addons.mjs';
import { root, run } from '../scripts/run.mjs';
import { startS3 } from '../scripts/s3-server.mjs';
import { TPCH, arrowFile, makeTpch, ndjsonFile, tpchFolder } from './data.mjs';
import { quantile } from './quantile.mjs';

const TABLES = join(root, 'benchmarks/tables.py');
const PYTHON_KINDS = /^(pylance|parquet)/;
/** These change a dataset, and get a fresh copy of it for each run. */
const CHANGING_KINDS = /(upsert|compact)$/;
const STALL_RUNS = 5;

/** A slow contender is sampled less often, not for longer. */
const SAMPLING = { minSamples: 3, maxTime: 4, minTime: 1e-9, delay: 0.02 };

export class Bench {
  #python;
  #s3;
  #results = new Map();

  constructor(python) {
    this.#python = python;
  }

  /** The times of a contender, its stalls and its bytes on disk. Each is measured once per run. */
  time(spec) {
    const key = JSON.stringify(spec);
    if (!this.#results.has(key))
      this.#results.set(
        key,
        this.#session(spec, (contender) => sample(contender, spec)),
      );
    return this.#results.get(key);
  }

  /** One write in a fresh process. */
  once(spec) {
    return this.#session(spec, (contender) => contender.write());
  }

  /** Builds the SQL addon optimised, and makes TPC-H's tables. */
  prepareSql() {
    install(SQL, compile(SQL));
    return makeTpch(this.#python);
  }

  /** The S3 server, started on first use. */
  s3() {
    return (this.#s3 ??= startS3());
  }

  #commandOf({ kind, data }, given) {
    if (kind === 'datafusion') return [this.#python, [TPCH, 'contend', tpchFolder]];
    if (PYTHON_KINDS.test(kind)) return [this.#python, [TABLES, 'contend', arrowFile(data), given]];
    // The peak of a stream is measured with V8's own heap limits.
    const flags = kind === 'stream' ? [] : ['--max-old-space-size=8192'];
    return [process.execPath, [...flags, join(root, 'benchmarks/contender.mjs'), given]];
  }

  async #session(spec, use) {
    console.error(`  ${JSON.stringify(spec)}`);
    const scratch = mkdtempSync(join(tmpdir(), 'lancewright-bench-'));
    const [folder, input] = [join(scratch, 'out'), join(scratch, 'in')];
    mkdirSync(folder);
    const s3 = spec.toS3 ? await this.s3() : undefined;
    let path = join(folder, 'out.lance');
    const given = JSON.stringify({ ...spec, input, s3 });
    const command = this.#commandOf(spec, given);
    const child = spawn(...command, {
      stdio: ['pipe', 'pipe', 'inherit'],
      env: { ...process.env, LANCE_LOG: 'error' },
    });
    const exit = once(child, 'exit');
    const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
    const answer = async () => {
      const { done, value } = await answers.next();
      if (done) throw new Error(`The contender ${JSON.stringify(spec)} failed.`);
      return JSON.parse(value);
    };
    const contender = {
      clear() {
        rmSync(folder, { recursive: true });
        mkdirSync(folder);
        if (CHANGING_KINDS.test(spec.kind)) cpSync(input, path, { recursive: true });
      },
      write(request) {
        if (s3) path = `s3://${s3.bucket}/${randomUUID()}/out.lance`;
        child.stdin.write(`${JSON.stringify({ path, ...request })}\n`);
        return answer();
      },
    };

    try {
      await answer();
      contender.clear();
      const result = await use(contender);
      const check = checkOf(spec, path, given, s3);
      if (check) run(this.#python, check);
      return { ...result, bytes: bytesIn(folder) };
    } finally {
      child.stdin.end();
      await exit;
      rmSync(scratch, { recursive: true });
      if (s3) await emptyBucket(s3);
    }
  }
}

/** The Python program, with its arguments, that checks what a contender of ours has left at `path`. */
function checkOf({ kind, data, copies = 1, count }, path, given, s3) {
  const storage = JSON.stringify(s3?.storageOptions ?? null);
  if (kind === 'rows') return [TABLES, 'check', path, ndjsonFile(data)];
  if (kind === 'arrow') return [TABLES, 'check', path, arrowFile(data), storage];
  if (kind === 'import') return [TABLES, 'check-import', path, arrowFile(data), String(copies)];
  if (kind === 'sql') return [TPCH, 'check', tpchFolder, path];
  if (['upsert', 'compact'].includes(kind)) return [TABLES, 'check-upkeep', path, arrowFile(data), given];
  if (['stream', 'append', 'history', 'parts'].includes(kind))
    return [TABLES, 'check-ids', path, String(count), storage];
}

async function emptyBucket({ bucket, config }) {
  const store = s3Store(`s3://${bucket}`, config);
  for await (const { key } of store.list('')) await store.delete([key]);
}

async function sample(contender, { kind }) {
  await contender.write();
  const reports = [];
  const benchmark = new Benchmark({
    ...SAMPLING,
    defer: true,
    fn: (deferred) =>
      void contender.write().then(({ figures }) => (figures && reports.push(figures), deferred.resolve())),
    onStart: contender.clear,
    onCycle: contender.clear,
  });
  await new Promise((resolve) => benchmark.on('complete', resolve).run());

  const stalls = [];
  const runs = ['rows', 'arrow', 'scan', 'import', 'upsert', 'compact'].includes(kind) ? STALL_RUNS : 1;
  for (let count = 0; count < runs; count++) {
    contender.clear();
    stalls.push((await contender.write({ watchesLoop: true })).stall ?? NaN);
  }
  const times = benchmark.stats.sample;
  const seconds = quantile(times, 0.5);
  const spread = (quantile(times, 0.75) - quantile(times, 0.25)) / 2 / seconds;
  const medianOf = (name) => [
    name,
    quantile(
      reports.map((report) => report[name]),
      0.5,
    ),
  ];
  return {
    figures: Object.fromEntries(Object.keys(reports[0] ?? {}).map(medianOf)),
    seconds,
    spread,
    samples: times.length,
    stall: quantile(stalls, 0.5),
    worstStall: Math.max(...stalls),
  };
}

function bytesIn(folder) {
  const files = readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)));
  return files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
}

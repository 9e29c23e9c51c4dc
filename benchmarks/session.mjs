// A contender's process, its scratch folder, and the check of what it wrote.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { linkSync, mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { root, run } from '../scripts/run.mjs';
import { TPCH, arrowFile, ndjsonFile, tpchFolder } from './data.mjs';
import { FAR_BUCKET } from './far-bucket.mjs';
import { IN_PLACE } from './in-place.mjs';
import { INDICES } from './indices.mjs';
import { MEDIA } from './media.mjs';

const TABLES = join(root, 'benchmarks/tables.py');
const PYTHON_KINDS = /^(pylance|parquet)/;
/** These change a dataset, and get a fresh copy of it for each run. */
const CHANGING_KINDS = /(upsert|compact|in-place|index)$/;

/** Starts the contender that `spec` describes. It is `ready` once its input is loaded. */
export function startSession(spec, python, s3) {
  const scratch = mkdtempSync(join(tmpdir(), 'lancewright-bench-'));
  const [folder, input] = [join(scratch, 'out'), join(scratch, 'in')];
  let path = join(folder, 'out.lance');
  const given = JSON.stringify({ ...spec, input, s3, python });
  const child = spawn(...commandOf(spec, given, python), {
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

  return {
    spec,
    ready: answer(),
    clear() {
      rmSync(folder, { recursive: true, force: true });
      mkdirSync(folder);
      if (CHANGING_KINDS.test(spec.kind)) linkAll(input, path);
    },
    write(request) {
      if (s3) path = `s3://${s3.bucket}/${randomUUID()}/out.lance`;
      child.stdin.write(`${JSON.stringify({ path, ...request })}\n`);
      return answer();
    },
    /** Throws unless the last write is right. Gives its bytes on disk. */
    check(task) {
      const check = checkOf({ ...spec, ...task }, path, given, s3);
      if (check) run(python, check);
      return bytesIn(folder);
    },
    async close() {
      child.stdin.end();
      await exit;
      rmSync(scratch, { recursive: true });
    },
  };
}

function commandOf({ kind, data }, given, python) {
  if (kind === 'datafusion') return [python, [TPCH, 'contend', tpchFolder]];
  if (kind === 'pylance-in-place') return [python, [IN_PLACE, 'contend', given]];
  if (kind === 'pylance-far') return [python, [FAR_BUCKET, 'contend', given, arrowFile('events')]];
  if (kind === 'pylance-index') return [python, [INDICES, 'contend', given]];
  if (kind === 'pylance-media') return [python, [MEDIA, 'contend', given]];
  if (PYTHON_KINDS.test(kind)) return [python, [TABLES, 'contend', arrowFile(data), given]];
  // Peak memory is measured with V8's own heap limits.
  const flags = ['stream', 'export', 'growth', 'huge-blob', 'far', 'index'].includes(kind)
    ? []
    : ['--max-old-space-size=8192'];
  return [process.execPath, [...flags, join(root, 'benchmarks/contender.mjs'), given]];
}

/** The Python program, with its arguments, that checks what a contender of ours has left at `path`. */
function checkOf({ kind, action, data, copies = 1, count, work, isUnchecked }, path, given, s3) {
  const storage = JSON.stringify(s3?.storageOptions ?? null);
  if (kind === 'rows') return [TABLES, 'check', path, ndjsonFile(data)];
  if (action === 'write') return [TABLES, 'check-rows', path, ndjsonFile(`service-${data}`)];
  if (kind === 'arrow') return [TABLES, 'check', path, arrowFile(data), storage];
  if (kind === 'import') return [TABLES, 'check-import', path, arrowFile(data), String(copies)];
  if (kind === 'in-place') return [IN_PLACE, 'check', path, work];
  if (kind === 'index' && !isUnchecked) return [INDICES, 'check', path, given];
  if (kind === 'write-blobs') return [MEDIA, 'check', path];
  if (kind === 'sql') return [TPCH, 'check', tpchFolder, path];
  if (['upsert', 'compact'].includes(kind)) return [TABLES, 'check-upkeep', path, arrowFile(data), given];
  if (['stream', 'append', 'history', 'parts'].includes(kind))
    return [TABLES, 'check-ids', path, String(count), storage];
}

/** Copies a dataset by hard links. Its files never change, and a real copy would keep the disk busy during the run. */
function linkAll(from, to) {
  mkdirSync(to);
  for (const entry of readdirSync(from, { withFileTypes: true }))
    (entry.isDirectory() ? linkAll : linkSync)(join(from, entry.name), join(to, entry.name));
}

function bytesIn(folder) {
  const files = readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)));
  return files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
}

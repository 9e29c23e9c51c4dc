import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import {
  type ErrorCode,
  type ErrorInit,
  LanceError,
  hasCode,
  invalidArgument,
  messageOf,
  show,
} from '../errors.js';
import { parseJson } from '../json.js';
import { VERSION } from '../version.js';
import type { Addon } from './addon.js';
import { binaryName, platformName } from './platform.js';

const MAX_THREADS = 1024;

/** For each addon, the npm script that builds it, and the `packageName` in its napi.json. */
const ADDONS = {
  lancewright: { script: 'build', packagePrefix: '@lancewright/core' },
  'lancewright-sql': { script: 'build:sql', packagePrefix: '@lancewright/sql' },
};

let loaded: Addon | undefined;

/** The addon, loaded on first use. */
export function addon(): Addon {
  loaded ??= configured(loadAddon<Addon>('lancewright'));
  return loaded;
}

/** Makes a call into the addon, and gives its failure as a `LanceError`. */
export function native<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw fromNative(error);
  }
}

export function fromNative(error: unknown): LanceError {
  if (error instanceof LanceError) return error;
  const text = messageOf(error);
  if (!text.startsWith('{"code":')) {
    return new LanceError('INTERNAL', `Internal error: ${text}. This is a bug in lancewright.`, {
      cause: error,
    });
  }
  const { code, message, ...details } = parseJson(text) as ErrorInit & {
    code: ErrorCode;
    message: string;
  };
  return new LanceError(code, message, details);
}

/** From beside this file if it was built here, else from its platform's package. */
export function loadAddon<Exports>(name: keyof typeof ADDONS): Exports {
  const { script, packagePrefix } = ADDONS[name];
  const [beside, published] = [join(__dirname, binaryName(name)), `${packagePrefix}-${platformName()}`];
  try {
    const exports = require(existsSync(beside) ? beside : published) as Exports & { version?(): string };
    if (exports.version?.() === VERSION) return exports;
    throw new Error(`it is of version ${exports.version?.() ?? 'unknown'}, and lancewright of ${VERSION}`);
  } catch (cause) {
    const problem = hasCode(cause, 'MODULE_NOT_FOUND') ? 'it is not there' : messageOf(cause).split('\n')[0];
    const build = `Run "npm run ${script}" in lancewright's folder to make ${beside}`;
    const remedy = existsSync(join(__dirname, 'platform.js'))
      ? `${build}, or install the package ${published}@${VERSION}`
      : "A bundle cannot hold it: mark lancewright as external, as with esbuild's --external:lancewright";
    throw new LanceError(
      'UNSUPPORTED',
      `Cannot load the addon ${name} for ${platformName()}: ${problem}. ${remedy}.`,
      { cause },
    );
  }
}

function configured(core: Addon): Addon {
  const threads = threadCount();
  // Upstream's encoders have a pool of their own, which reads this variable once, in `configure`.
  const isUnset = process.env.LANCE_CPU_THREADS === undefined;
  if (isUnset) process.env.LANCE_CPU_THREADS = String(threads);
  core.configure(threads);
  if (isUnset) delete process.env.LANCE_CPU_THREADS;
  return core;
}

export function threadCount(): number {
  const setting = process.env.LANCEWRIGHT_THREADS;
  if (!setting) return availableParallelism();
  const threads = Number(setting);
  if (Number.isInteger(threads) && threads >= 1 && threads <= MAX_THREADS) return threads;
  throw invalidArgument(
    `LANCEWRIGHT_THREADS must be a whole number from 1 to ${MAX_THREADS}, received ${show(setting)}.`,
  );
}

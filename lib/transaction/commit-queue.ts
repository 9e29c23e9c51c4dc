// A process commits to a table one version at a time, so its own commits never race.
import { crc32 } from 'node:zlib';
import { SerialQueue } from '../async/queue.js';
import type { Environment } from '../table/environment.js';
import type { Table } from '../table/table.js';

interface ProcessState {
  readonly queues: Map<string, SerialQueue>;
  writerSeed: string;
}

const processes = new WeakMap<Environment, ProcessState>();

/** Runs `work` once the commits that this process has begun on the table have ended. */
export function inCommitQueue<T>({ store, environment }: Table, work: () => Promise<T>): Promise<T> {
  return inQueue(environment, `commit ${store.uri}`, work);
}

/** Runs `work` once this process's earlier updates of the table's indices have ended, so that no rows are indexed twice. */
export function inIndexQueue<T>({ store, environment }: Table, work: () => Promise<T>): Promise<T> {
  return inQueue(environment, `index ${store.uri}`, work);
}

/** The id under which the table's commit record keeps the last commit of this process's queue. */
export function writerIdOf({ store, environment }: Table): string {
  return crc32(stateOf(environment).writerSeed + store.uri).toString(36);
}

/**
 * Gives this process a new writer id, so that its later commits do not overwrite the record of an in-doubt
 * one.
 */
export function renewWriterId({ environment }: Table): void {
  stateOf(environment).writerSeed = environment.uuid();
}

async function inQueue<T>(environment: Environment, name: string, work: () => Promise<T>): Promise<T> {
  const { queues } = stateOf(environment);
  const queue = queues.get(name) ?? new SerialQueue();
  queues.set(name, queue);
  try {
    return await queue.add(work);
  } finally {
    if (queue.isIdle && queues.get(name) === queue) queues.delete(name);
  }
}

function stateOf(environment: Environment): ProcessState {
  if (!processes.has(environment))
    processes.set(environment, { queues: new Map(), writerSeed: environment.uuid() });
  return processes.get(environment)!;
}

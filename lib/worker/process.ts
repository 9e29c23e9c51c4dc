// What Node runs on a machine of a Ray cluster: parts, one at a time, until its Python parent goes away.
//
// They exchange lines of JSON on a socket, so that stdout stays the job's own.
import { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { parseJson } from '../json.js';
import { STOP_GRACE_MS } from '../parts/executor.js';
import type { Assignment, PartEvent } from '../parts/wire.js';
import { runPart, stopped } from './run-part.js';

type Order = { readonly run: Assignment } | { readonly go: true } | { readonly stop: true };

const socket = new Socket({ fd: Number(process.argv[2]) });
const send = (message: object): void => void socket.write(`${JSON.stringify(message)}\n`);
const waiting: (() => void)[] = [];
let stop = new AbortController();
let running: Promise<void> = Promise.resolve();

function tell(event: PartEvent): Promise<void> {
  send({ event });
  return new Promise((resolve) => waiting.push(resolve));
}

function obey(order: Order): void {
  if ('go' in order) return waiting.shift()?.();
  if ('stop' in order) return stop.abort(stopped());
  stop = new AbortController();
  running = runPart(order.run, { signal: stop.signal, tell }).then((outcome) => send({ outcome }));
}

/** The part that is running first removes its files. */
function end(): void {
  stop.abort(stopped());
  setTimeout(() => process.exit(1), STOP_GRACE_MS);
  void running.then(() => process.exit(0));
}

socket.on('error', () => {}).on('close', end);
createInterface(socket)
  .on('error', () => {})
  .on('line', (line) => obey(parseJson(line) as Order));

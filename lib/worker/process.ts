// The entry point of the Node process on a machine of a Ray cluster. It runs parts one at a time, until its
// Python parent (ray/machine.py) goes away.
//
// The two exchange lines of JSON on a socket, so that the job can use stdout.
import { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { parseJson } from '../json.js';
import { type Assignment, type PartEvent, STOP_GRACE_MS } from '../parts/index.js';
import { runPart, stopReason } from './run-part.js';

/** A message from the parent: run a part, go on after an event that has been handled, or stop the part. */
type ParentMessage = { readonly run: Assignment } | { readonly go: true } | { readonly stop: true };

const socket = new Socket({ fd: Number(process.argv[2]) });
const send = (message: object): void => void socket.write(`${JSON.stringify(message)}\n`);
/** Resolves each event that the coordinator has not handled yet, oldest first. */
const waiting: (() => void)[] = [];
let stop = new AbortController();
let running: Promise<void> = Promise.resolve();

function sendEvent(event: PartEvent): Promise<void> {
  send({ event });
  return new Promise((resolve) => waiting.push(resolve));
}

function handleMessage(message: ParentMessage): void {
  if ('go' in message) return waiting.shift()?.();
  if ('stop' in message) return stop.abort(stopReason());
  stop = new AbortController();
  running = runPart(message.run, { signal: stop.signal, sendEvent }).then((outcome) => send({ outcome }));
}

/** Exits once the running part has removed its files, or after the grace period. */
function end(): void {
  stop.abort(stopReason());
  setTimeout(() => process.exit(1), STOP_GRACE_MS);
  void running.then(() => process.exit(0));
}

socket.on('error', () => {}).on('close', end);
createInterface(socket)
  .on('error', () => {})
  .on('line', (line) => handleMessage(parseJson(line) as ParentMessage));

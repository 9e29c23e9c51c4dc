import type { Readable } from 'node:stream';

/** Reads the body of a response to its end, or destroys it, so that its connection is free again either way. */
export async function readBody(body: Readable, signal: AbortSignal): Promise<Buffer> {
  const destroy = (): void => void body.destroy(new Error('The download was stopped.'));
  signal.addEventListener('abort', destroy);
  if (signal.aborted) destroy();
  const chunks: Buffer[] = [];
  for await (const chunk of body) chunks.push(chunk as Buffer);
  signal.removeEventListener('abort', destroy);
  return chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
}

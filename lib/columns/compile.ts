const MAX_CACHED = 64;

const cache = new Map<string, unknown>();
let isAllowed = true;

/**
 * Compiles a function of `parameters` with this body. Gives `undefined` if the process forbids making code from
 * strings. Equal bodies give the same function, which keeps what V8 has optimised.
 *
 * A name from the user's data may appear in `body` only by way of {@link literal}.
 */
export function compile<Compiled>(parameters: string, body: string): Compiled | undefined {
  const key = `${parameters}\n${body}`;
  if (!isAllowed || cache.has(key)) return cache.get(key) as Compiled | undefined;
  try {
    // oxlint-disable-next-line no-new-func -- a loop made for the schema is the point of this file
    cache.set(key, new Function(parameters, `'use strict';\n${body}`));
  } catch (error) {
    if ((error as Error).name !== 'EvalError') throw error;
    isAllowed = false;
  }
  if (cache.size > MAX_CACHED) cache.delete(cache.keys().next().value!);
  return cache.get(key) as Compiled | undefined;
}

/** Quotes and escapes `text` as a JavaScript string literal. */
export function literal(text: string): string {
  return JSON.stringify(text);
}

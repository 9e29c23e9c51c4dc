// In Node 24 and 26, JSON.parse can confuse a key that has an escape with another key that it has seen before:
// after {"\\":1}, the key of {"\"":1} is a backslash too. So such keys are replaced before it sees them.
// https://github.com/nodejs/node/issues/63785
import { randomUUID } from 'node:crypto';

/** Matches the end of a key that has an escape: its last escape, its closing quote and the colon. */
const ESCAPED_KEY = /\\.[^"\\]*"\s*:/;

/** Like `JSON.parse`, but gives keys that have escapes correctly on every version of Node. */
export function parseJson(text: string, revive?: (key: string, value: unknown) => unknown): unknown {
  if (!ESCAPED_KEY.test(text)) return JSON.parse(text, revive);
  const { plain, keys } = withPlaceholderKeys(text);
  const restored = (key: string): string => keys.get(key) ?? key;
  return JSON.parse(plain, (name, parsed: unknown) => {
    const isObject = typeof parsed === 'object' && parsed !== null && !Array.isArray(parsed);
    const value = isObject
      ? Object.fromEntries(Object.entries(parsed).map(([key, item]) => [restored(key), item]))
      : parsed;
    return revive ? revive(restored(name), value) : value;
  });
}

/** A deep copy of plain data, without its classes and without keys whose value is undefined. */
export function plainCopy<T>(value: T): T {
  return parseJson(JSON.stringify(value)) as T;
}

/** Replaces each key that has an escape by a unique placeholder. `keys` maps the placeholders to the real keys. */
function withPlaceholderKeys(text: string): { plain: string; keys: Map<string, string> } {
  const [prefix, keys, colon] = [randomUUID(), new Map<string, string>(), /\s*:/y];
  let [plain, copied, start, hasEscape] = ['', 0, -1, false];
  for (const { 0: token, index } of text.matchAll(/\\.|"/g)) {
    if (token !== '"') hasEscape = true;
    else if (start < 0) [start, hasEscape] = [index, false];
    else {
      colon.lastIndex = index + 1;
      if (hasEscape && colon.test(text)) {
        const placeholder = prefix + keys.size;
        keys.set(placeholder, JSON.parse(text.slice(start, index + 1)) as string);
        plain += `${text.slice(copied, start)}"${placeholder}"`;
        copied = index + 1;
      }
      start = -1;
    }
  }
  return { plain: plain + text.slice(copied), keys };
}

// A small embedding that needs no download: the hashed letter trigrams of a text. Put your model here.
// A worker loads this module once, and keeps it for all of its parts.
import { crc32 } from 'node:zlib';

export const DIMENSIONS = 64;

export function embed(text) {
  const vector = new Float32Array(DIMENSIONS);
  const letters = [...` ${text.toLowerCase()} `];
  for (let at = 0; at + 3 <= letters.length; at++) {
    const hash = crc32(letters.slice(at, at + 3).join(''));
    vector[hash % DIMENSIONS] += hash >>> 31 ? 1 : -1;
  }
  const length = Math.hypot(...vector) || 1;
  return vector.map((value) => value / length);
}

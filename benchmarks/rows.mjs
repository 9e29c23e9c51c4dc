// The rows of the workloads, from a seed, and their schemas.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { t } from 'lancewright';
import { root } from '../scripts/run.mjs';

export const vegaFile = (name) => join(root, 'node_modules/vega-datasets/data', name);

/** Uniform doubles with all 53 bits random (xorshift128). */
export function randomFrom(seed) {
  let [a, b, c, d] = [seed, 362436069, 521288629, 88675123];
  const word = () => {
    const mixed = a ^ (a << 11);
    a = b;
    b = c;
    c = d;
    return (d = d ^ (d >>> 19) ^ mixed ^ (mixed >>> 8)) >>> 0;
  };
  return () => ((word() >>> 5) * 2 ** 26 + (word() >>> 6)) / 2 ** 53;
}

export const EVENT_COUNT = 1_000_000;

const STATUSES = [200, 304, 404, 500];
const COUNTRIES = ['US', 'DE', 'FR', 'JP', 'BR', 'IN', 'GB', 'CA'];
const SECTIONS = ['products', 'articles', 'search', 'accounts', 'reviews'];

export function* events(count) {
  const random = randomFrom(1);
  const below = (bound) => Math.floor(random() * bound);
  for (let id = 0, ts = 1.7e12; id < count; id++) {
    yield {
      id,
      ts: (ts += random() * 20),
      user: `user-${below(100_000)}`,
      url: `https://example.com/${SECTIONS[below(5)]}/${below(1e6)}?ref=${below(1e9).toString(36)}`,
      status: STATUSES[below(4)],
      latency: random() * 1000,
      ok: random() < 0.9,
      country: random() < 0.05 ? null : COUNTRIES[below(8)],
    };
  }
}

/** Real earthquakes, drawn at random and each given its own id, time and place. */
function* nested(count) {
  const random = randomFrom(2);
  const { features } = JSON.parse(readFileSync(vegaFile('earthquakes.json'), 'utf8'));
  for (let row = 0; row < count; row++) {
    const { type, properties, geometry, id: oldId } = features[Math.floor(random() * features.length)];
    const code = String(Math.floor(random() * 1e8));
    const id = properties.net + code;
    const time = properties.time + Math.floor(random() * 1e9);
    const [url, detail, ids] = [properties.url, properties.detail, properties.ids].map((text) =>
      text.replace(oldId, id),
    );
    const coordinates = geometry.coordinates.map((value) => Number((value + random()).toFixed(4)));
    const own = { time, updated: time + Math.floor(random() * 1e6), url, detail, code, ids };
    yield { type, properties: { ...properties, ...own }, geometry: { ...geometry, coordinates }, id };
  }
}

function* vectorRows(count) {
  const random = randomFrom(3);
  for (let id = 0; id < count; id++)
    yield { id, vector: Array.from({ length: 768 }, () => Math.fround(random())) };
}

const optional = (names, type) =>
  Object.fromEntries(names.split(' ').map((name) => [name, t.nullable(type)]));

export const ROWS = {
  events: {
    rows: () => events(EVENT_COUNT),
    schema: t.schema({
      id: t.int32(),
      ts: t.float64(),
      user: t.string(),
      url: t.string(),
      status: t.int32(),
      latency: t.float64(),
      ok: t.bool(),
      country: t.nullable(t.string()),
    }),
  },
  nested: {
    rows: () => nested(300_000),
    schema: t.schema({
      type: t.string(),
      properties: t.struct({
        ...optional('mag time updated cdi mmi dmin rms gap', t.float64()),
        ...optional('tz felt tsunami sig nst', t.int32()),
        ...optional(
          'place url detail alert status net code ids sources types magType type title',
          t.string(),
        ),
      }),
      geometry: t.struct({ type: t.string(), coordinates: t.list(t.float64()) }),
      id: t.string(),
    }),
  },
  'vector-rows': {
    rows: () => vectorRows(20_000),
    schema: t.schema({ id: t.int32(), vector: t.vector(768) }),
  },
};

// Rows as services have them. Each shape has a schema, unless it is meant to be inferred.
import { t } from 'lancewright';
import { randomFrom } from './rows.mjs';

const REGIONS = ['eu-west-1', 'eu-central-1', 'us-east-1', 'us-west-2', 'ap-south-1'];
const ATTRIBUTES = 'service host region http.method http.route http.status user.tier trace'.split(' ');

function shape(count, schema, make) {
  function* rows() {
    const random = randomFrom(11);
    const below = (limit) => Math.floor(random() * limit);
    const iso = (ms) => new Date(1.76e12 + ms).toISOString();
    const valueOf = (key) =>
      [() => below(1000), () => `v${below(500)}`, random, () => below(2) > 0][key % 4]();
    const attributes = () =>
      Object.fromEntries(ATTRIBUTES.map((key, index) => [key, `${key[0]}-${below(4 ** (index + 1))}`]));
    for (let id = 0; id < count; id++) yield make({ id, random, below, iso, valueOf, attributes });
  }
  return { rows, schema: schema && t.schema(schema) };
}

export const SERVICE_ROWS = {
  flat: shape(
    500_000,
    {
      id: t.int32(),
      user: t.string(),
      path: t.string(),
      status: t.int32(),
      ms: t.float64(),
      region: t.string(),
    },
    ({ id, random, below }) => ({
      id,
      user: `user-${below(100_000)}`,
      path: `/api/v1/orders/${below(1e6)}`,
      status: [200, 201, 404, 500][below(4)],
      ms: random() * 1000,
      region: REGIONS[below(5)],
    }),
  ),
  iso: shape(
    500_000,
    { id: t.int32(), created: t.timestamp(), updated: t.timestamp(), day: t.date(), amount: t.float64() },
    ({ id, below, iso }) => ({
      id,
      created: iso(id * 40 + below(40)),
      updated: iso(below(1e10)),
      day: iso(below(3e10)).slice(0, 10),
      amount: below(100_000) / 100,
    }),
  ),
  json: shape(300_000, { id: t.int32(), kind: t.string(), body: t.json() }, ({ id, random, below }) => ({
    id,
    kind: ['click', 'view', 'buy'][below(3)],
    body: {
      page: `/items/${below(10_000)}`,
      x: below(1920),
      score: random(),
      tags: [`t${below(50)}`],
      ok: true,
    },
  })),
  map: shape(
    300_000,
    { id: t.int32(), value: t.float64(), attributes: t.map(t.string(), t.string()) },
    ({ id, random, attributes }) => ({ id, value: random(), attributes: attributes() }),
  ),
  optional: shape(100_000, undefined, ({ id, below, valueOf }) => {
    const keys = new Set();
    while (keys.size < 8) keys.add(below(200));
    return { id, ...Object.fromEntries([...keys].map((key) => [`key${key}`, valueOf(key)])) };
  }),
  kinds: shape(100_000, undefined, ({ id, below, valueOf }) => {
    const kind = below(40);
    const own = Array.from({ length: 8 }, (_, key) => [`kind${kind}_${key}`, valueOf(key)]);
    return { id, kind: `kind${kind}`, data: Object.fromEntries(own) };
  }),
  order: shape(
    300_000,
    {
      id: t.int32(),
      at: t.timestamp(),
      customer: t.struct({ id: t.string(), region: t.string() }),
      items: t.list(t.struct({ sku: t.string(), count: t.int32(), price: t.float64() })),
      attributes: t.map(t.string(), t.string()),
    },
    ({ id, below, iso, attributes }) => ({
      id,
      at: iso(id * 40 + below(40)),
      customer: { id: `user-${below(100_000)}`, region: REGIONS[below(5)] },
      items: Array.from({ length: 1 + below(3) }, () => ({
        sku: `sku-${below(50_000)}`,
        count: 1 + below(4),
        price: below(20_000) / 100,
      })),
      attributes: attributes(),
    }),
  ),
};

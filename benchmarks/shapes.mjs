// Data of unusual shapes, to show that none is a cliff. Each is tens of megabytes.
import { randomFrom } from './rows.mjs';

const WORDS = {
  english:
    'the of and to in that was for with data stream commit table value order small river morning quickly'.split(
      ' ',
    ),
  other: 'данные поток таблица значение 数据 提交 表格 河流 δεδομένα ποτάμι größer été naïve 🙂 मूल्य'.split(
    ' ',
  ),
};

function* made(count, make) {
  const random = randomFrom(7);
  const below = (limit) => Math.floor(random() * limit);
  const times = (length, item) => Array.from({ length }, (_, index) => item(index));
  const text = (words, length) =>
    times(length, () => words[below(words.length)] + (below(5) ? '' : below(1000))).join(' ');
  for (let id = 0; id < count; id++) yield make({ id, random, below, times, text });
}

export const SHAPES = {
  /** 1,000 columns. */
  wide: () =>
    made(8000, ({ random, below, times }) =>
      Object.fromEntries(
        times(1000, (index) => [`c${index}`, [random, () => below(100), () => `v${below(50)}`][index % 3]()]),
      ),
    ),
  'long-text': () => made(8000, ({ id, text }) => ({ id, body: text(WORDS.english, 1500) })),
  'non-ascii': () => made(500_000, ({ id, text }) => ({ id, body: text(WORDS.other, 10) })),
  /** Ten of 300 keys in each row. */
  sparse: () =>
    made(100_000, ({ id, below, times }) => ({
      id,
      ...Object.fromEntries(
        times(10, () => below(300)).map((key) => [`k${key}`, key % 2 ? below(1000) : `v${below(100)}`]),
      ),
    })),
  /** Structs 20 deep. */
  deep: () =>
    made(100_000, ({ id, below, times }) =>
      times(20, () => below(1000)).reduce((inner, n) => ({ n, inner }), { id }),
    ),
  lists: () =>
    made(400_000, ({ id, random, below, times }) => ({
      id,
      tags: times(below(6), () => `tag-${below(500)}`),
      counts: times(below(20), () => below(1000)),
      items: times(below(4), () => ({ sku: `sku-${below(100_000)}`, price: random() })),
    })),
};

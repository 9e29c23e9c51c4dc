// An appender that takes events at a steady rate until its stdin ends. It then prints how long they waited.
import { openWriter } from 'lancewright';
import { quantile } from './quantile.mjs';

const { url, s3, perSecond, firstId } = JSON.parse(process.argv[2]);
const writer = await openWriter(url, { s3 });
const appender = await writer.openAppender();
let id = firstId;
await appender.append({ id: id++, by: 'rival' });

const waits = [];
const timer = setInterval(async () => {
  const start = performance.now();
  await appender.append({ id: id++, by: 'rival' });
  waits.push((performance.now() - start) / 1000);
}, 1000 / perSecond);
console.log('{}');

await process.stdin.toArray();
clearInterval(timer);
await writer.close();
console.log(JSON.stringify({ rows: id - firstId, median: quantile(waits, 0.5), worst: Math.max(...waits) }));

// The job of backfill.mjs: gives each row of one shard a vector for its text.
import { scanPart } from 'lancewright';
import { embed } from './model.mjs';

export default async function* (shard, { storage, signal }) {
  const scan = await scanPart(shard, { ...storage, columns: ['id', 'text'], signal });
  for await (const { id, text } of scan.rows())
    yield { id, text, vector: text === null ? null : embed(text) };
}

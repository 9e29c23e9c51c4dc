// What fill.mjs runs in each worker: gives a vector for each row of a batch.
import { embed } from './model.mjs';

export default (rows) => rows.map(({ text }) => ({ vector: embed(text) }));

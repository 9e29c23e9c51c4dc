import type { Batch } from './addon.js';

/** Yields `batch`, and closes it when the consumer asks for the next or stops. */
export function* yieldAndClose(batch: Batch): Generator<Batch> {
  try {
    yield batch;
  } finally {
    batch.close();
  }
}

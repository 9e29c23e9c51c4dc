/** A store as a user would write one: a class on a Map, with errors of its own. */
export class MapStore {
  uri = 'map://test';
  objects = new Map<string, Buffer>();

  async get(key, range) {
    if (!this.objects.has(key)) throw Object.assign(new Error('no such key'), { code: 'NOT_FOUND' });
    return this.objects.get(key).subarray(range?.start, range?.end);
  }

  async head(key) {
    return this.objects.has(key) ? { size: this.objects.get(key).length, modified: new Date() } : undefined;
  }

  async *list(prefix) {
    for (const key of [...this.objects.keys()].toSorted())
      if (key.startsWith(prefix)) yield { key, ...(await this.head(key)) };
  }

  async put(key, body) {
    const parts = [];
    for await (const part of ArrayBuffer.isView(body) ? [body] : body) parts.push(part);
    this.objects.set(key, Buffer.concat(parts));
  }

  async create(key, body) {
    return !this.objects.has(key) && Boolean(this.objects.set(key, Buffer.from(body)));
  }

  async delete(keys) {
    for (const key of keys) this.objects.delete(key);
  }
}

// The job of the parts benchmark: gives each event a fingerprint that costs `rounds` passes over its URL.
import { scanPart } from 'lancewright';

export default async function* ({ shard, rounds }) {
  for await (const { id, url } of (await scanPart(shard, { columns: ['id', 'url'] })).rows()) {
    let fingerprint = 0;
    for (let round = 0; round < rounds; round++)
      for (let at = 0; at < url.length; at++)
        fingerprint = Math.imul(fingerprint ^ url.charCodeAt(at), 16777619);
    yield { id, fingerprint };
  }
}

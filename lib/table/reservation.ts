// A clone's hold on its location, from before its first manifest until after it.
//
// A clone starts at its source's version number and a write at 1, so the two would not compete for one
// manifest, and the clone would hide the write's rows. A clone therefore first creates version 1, with a
// feature flag that no client knows, so that none reads it or builds on it.
import { LanceError } from '../errors.js';
import { FeatureFlag } from './features.js';
import { Transaction } from './generated/messages.js';
import { LIBRARY, encodeManifestFile, manifestKey } from './manifest-file.js';
import { encode, toNumber } from './messages.js';
import type { Snapshot } from './snapshot.js';
import { method, phrase } from '../wording.js';

export const RESERVATION_KEY = manifestKey(1, 'descending');

/** The manifest that reserves a location for a clone of `source`. `commitId` tells it from any other. */
export function encodeReservation(source: Snapshot, commitId: string): Uint8Array {
  const { fields, dataFormat, timestamp } = source.manifest;
  const manifest = {
    version: 1,
    fields,
    dataFormat,
    timestamp,
    writerVersion: { library: LIBRARY },
    readerFeatureFlags: FeatureFlag.reservation,
    writerFeatureFlags: FeatureFlag.reservation,
  };
  const transaction = encode(Transaction, { readVersion: source.version, uuid: commitId });
  return encodeManifestFile(manifest, undefined, transaction);
}

/** The version number of the clone for which `snapshot` reserves its location; `undefined` for a real version. */
export function reservedVersion(snapshot: Snapshot): number | undefined {
  if (snapshot.version !== 1 || toNumber(snapshot.manifest.writerFeatureFlags) !== FeatureFlag.reservation)
    return undefined;
  return toNumber(Transaction.decode(snapshot.transaction!).readVersion);
}

/** The `CONFLICT` for a location that is reserved for a clone of this version. */
export function reservedForClone(uri: string, version: number): LanceError {
  const problem = `A clone of version ${version} of another dataset is being made at ${uri}. Nothing was committed.`;
  const remedy = [
    'try again',
    phrase`if that ${method('cloneTo')} was killed, repeat it or delete the folder`,
  ];
  return new LanceError('CONFLICT', problem, { remedy });
}

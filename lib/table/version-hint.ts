// The file in which other Lance clients note the latest version. We remove it, and never write it.
//
// A client that is at version V, and finds no newer hint, looks only for V + 1. If that has been cleaned up,
// the client commits beneath the latest version and its rows are lost. Without a hint, it lists all versions.
import type { ObjectStore } from '../storage/object-store.js';
import { VERSIONS } from './layout.js';

const HINT = `${VERSIONS}latest_version_hint.json`;

/** Removes the hint if there is one. Call it before a commit outdates the hint, and when removing manifests. */
export async function removeVersionHint(store: ObjectStore): Promise<void> {
  if (await store.head(HINT)) await store.delete([HINT]);
}

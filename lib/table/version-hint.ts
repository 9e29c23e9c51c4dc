// The file in which other Lance clients note the latest version. We remove it, and never write it.
//
// A client whose hint is no newer than its own version V looks for V + 1 alone. If that has been cleaned
// up, the client commits beneath the latest version and its rows are lost. Without a hint, it lists.
import type { ObjectStore } from '../storage/object-store.js';
import { VERSIONS } from './layout.js';

const HINT = `${VERSIONS}latest_version_hint.json`;

/** Removes the hint if there is one. Call it before a commit outdates the hint, and when removing manifests. */
export async function removeVersionHint(store: ObjectStore): Promise<void> {
  if (await store.head(HINT)) await store.delete([HINT]);
}

// The folders of a dataset, as prefixes of keys below its root.

export const DATA = 'data/';
export const DELETIONS = '_deletions/';
export const INDICES = '_indices/';
export const TRANSACTIONS = '_transactions/';
export const VERSIONS = '_versions/';
export const TAGS = '_refs/tags/';
export const BRANCHES = '_refs/branches/';

/** The prefix of temporary files. Every Lance client ignores them, and may remove them in a cleanup. */
export const TEMPORARY = `${VERSIONS}.tmp`;

/** The file with which a writer that keeps losing races asks other writers to wait. */
export const TURN_CLAIM = `${TEMPORARY}-lancewright-turn`;

/** The folders that a first write makes. They are removed again if that write commits nothing. */
export const DATASET_FOLDERS = [DATA, DELETIONS, TRANSACTIONS, VERSIONS];

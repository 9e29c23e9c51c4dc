// The names of our data files: 32 hex digits for the write, and the file's number within it.

/** The name prefixes of this thread's writes whose files are in no version yet. A cleanup spares them. */
export const inProgress = new Set<string>();

/** `mark`, if there is one, takes the place of the first digits. */
export function namePrefix(uuid: string, mark = ''): string {
  return `${mark}${uuid.replaceAll('-', '').slice(mark.length)}-`;
}

/** Only our writer names files like this, so no damage inside one can make it pass for another's. */
export function isOurFileName(name: string): boolean {
  return /^[\da-f]{32}-\d+\.lance$/.test(name);
}

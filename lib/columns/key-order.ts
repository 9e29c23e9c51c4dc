/** The most key orders that a tree remembers. Keys that are data would otherwise fill the memory. */
const MAX_KEY_ORDERS = 4096;

/**
 * The keys of an object so far, as a node in the tree of all orders in which keys have come. Objects mostly repeat
 * a few orders, so whatever depends only on their keys is worked out once and kept in `cached`.
 */
export class KeyOrder<Cached> {
  cached: Cached | undefined = undefined;
  #first: KeyOrder<Cached> | undefined = undefined;
  #others: Map<string, KeyOrder<Cached>> | undefined = undefined;

  /** Without arguments, it makes the root of a tree, which stands for no keys. */
  constructor(
    readonly key = '',
    readonly parent?: KeyOrder<Cached>,
    readonly tree = { size: 0 },
  ) {
    tree.size++;
  }

  followedBy(key: string): KeyOrder<Cached> {
    const first = (this.#first ??= new KeyOrder(key, this, this.tree));
    if (first.key === key) return first;
    let next = (this.#others ??= new Map()).get(key);
    if (!next) this.#others.set(key, (next = new KeyOrder(key, this, this.tree)));
    return next;
  }

  get keys(): string[] {
    const keys = [];
    // oxlint-disable-next-line no-this-alias -- the walk up the tree starts at this node
    for (let node: KeyOrder<Cached> = this; node.parent; node = node.parent) keys.push(node.key);
    return keys.toReversed();
  }

  /** This root, or a new one if its tree has grown too large. */
  pruned(): KeyOrder<Cached> {
    return this.tree.size > MAX_KEY_ORDERS ? new KeyOrder() : this;
  }
}

// Finds what a `$ref` names within its own document. Nothing is ever fetched.
import { unescape } from 'node:querystring';
import { isRecord } from '../../options.js';

/** A schema that is an object, and not `true` or `false`. */
export type Keywords = Readonly<Record<string, unknown>>;

/** Resolves the references of one JSON Schema document. */
export class References {
  /** The object or array that holds each part of the document. */
  readonly #parents: Map<unknown, unknown>;
  readonly #named = new Map<string, Keywords[]>();

  constructor(document: Keywords) {
    this.#parents = new Map([[document, undefined]]);
    // A Map's iterator reaches the entries that are added meanwhile, so this visits the whole document.
    for (const node of this.#parents.keys()) {
      for (const child of Object.values(node as object)) {
        const isNew = typeof child === 'object' && child !== null && !this.#parents.has(child);
        if (isNew) this.#parents.set(child, node);
      }
      if (isRecord(node)) this.#addNames(node);
    }
  }

  /** The schema that `reference`, which stands in `holder`, names; `undefined` unless the document has exactly one. */
  resolve(reference: string, holder: Keywords): unknown {
    const [, id = '', pointer] = /^([^#]*)#(\/.*|)$/s.exec(reference) ?? [];
    if (pointer === undefined) return this.#find(reference, holder);
    const scopes = this.#scopesOf(holder);
    const resource = id ? this.#find(id, holder) : (scopes.find(isResource) ?? scopes.at(-1));
    return pointer.split('/').slice(1).reduce(childAt, resource);
  }

  #addNames(node: Keywords): void {
    const { $id, $anchor } = node;
    for (const name of [$id, typeof $anchor === 'string' && `#${$anchor}`]) {
      if (typeof name !== 'string') continue;
      if (!this.#named.has(name)) this.#named.set(name, []);
      this.#named.get(name)!.push(node);
    }
  }

  /** TypeBox repeats an `$id` wherever its type is used, so the nearest definition comes first. */
  #find(name: string, holder: Keywords): unknown {
    const named = this.#named.get(name) ?? [];
    if (named.length === 1) return named[0];
    return this.#scopesOf(holder)
      .flatMap((scope) => [scope, childAt(scope.$defs, name)])
      .find((candidate) => isRecord(candidate) && candidate.$id === name);
  }

  /** `node` and the objects around it, from the inside out. */
  #scopesOf(node: Keywords): Keywords[] {
    const scopes = [];
    for (let scope: unknown = node; scope; scope = this.#parents.get(scope))
      if (isRecord(scope)) scopes.push(scope);
    return scopes;
  }
}

/** Whether pointers inside `node` start from it. In draft 7, an `$id` that begins with `#` is only an anchor. */
function isResource({ $id }: Keywords): boolean {
  return typeof $id === 'string' && !$id.startsWith('#');
}

/** Follows one segment of a JSON Pointer in a URI fragment. */
function childAt(parent: unknown, segment: string): unknown {
  const key = unescape(segment).replaceAll('~1', '/').replaceAll('~0', '~');
  const isPresent = typeof parent === 'object' && parent !== null && Object.hasOwn(parent, key);
  return isPresent ? Reflect.get(parent, key) : undefined;
}

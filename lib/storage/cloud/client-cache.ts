/** How many levels of a configuration are compared by value. The limit also ends any cycle. */
const MAX_DEPTH = 4;

/**
 * Keeps one client for each configuration object. It makes a new one once the object's members or the cloud's
 * environment variables have changed, since the old one would still reach the old service.
 */
export class ClientCache<Client> {
  readonly #entries = new WeakMap<object, { readonly settings: unknown[]; readonly client: Client }>();
  readonly #variables: RegExp;

  /** `variables` matches the names of the environment variables that a client may read. */
  constructor(variables: RegExp) {
    this.#variables = variables;
  }

  get(config: object, connect: () => Client): Client {
    const variables = Object.keys(process.env).filter((name) => this.#variables.test(name));
    const settings = [...membersOf(config, 1), ...variables.flatMap((name) => [name, process.env[name]])];
    const known = this.#entries.get(config);
    const isCurrent =
      known?.settings.length === settings.length &&
      known.settings.every((setting, index) => Object.is(setting, settings[index]));
    if (isCurrent) return known.client;
    const client = connect();
    this.#entries.set(config, { settings, client });
    return client;
  }
}

/** The names and values in `config`, flattened. The AWS SDK notes things in credentials under names with a `$`. */
function membersOf(config: object, depth: number): unknown[] {
  return Object.entries(config).flatMap(([name, value]: [string, unknown]) => {
    if (name.startsWith('$')) return [];
    if (value instanceof URL) return [name, value.href];
    return depth < MAX_DEPTH && isData(value) ? [name, ...membersOf(value, depth + 1)] : [name, value];
  });
}

/** Whether `value` is a plain object without methods. Any other, such as an agent, changes as it is used. */
function isData(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false;
  const isPlain = Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null;
  return isPlain && Object.values(value).every((member) => typeof member !== 'function');
}

// Requests to a Lance REST namespace.
import { exponential, retry } from '../../async/index.js';
import { type ErrorCode, LanceError, invalidArgument, messageOf, show } from '../../errors.js';
import { parseJson } from '../../json.js';
import { isRecord } from '../../options.js';
import { type Phrase, option, phrase } from '../../wording.js';
import { type Id, labelOf } from './namespaces.js';

type Body = Readonly<Record<string, unknown>>;

const TIMEOUT_MS = 30_000;
const ATTEMPTS = 4;
const BACKOFF_MS = 100;
const PAGE_SIZE = 100;
const MAX_NAME_LENGTH = 250;
const MAX_SHOWN = 300;
const HEADERS_OPTION = option('headers', { text: 'the headers option' });

/** Our error code for each error number of the REST namespace protocol. */
const CODES: Readonly<Record<number, ErrorCode>> = {
  0: 'UNSUPPORTED',
  1: 'NOT_FOUND',
  2: 'ALREADY_EXISTS',
  3: 'CONFLICT',
  4: 'NOT_FOUND',
  5: 'ALREADY_EXISTS',
  11: 'NOT_FOUND',
  13: 'INVALID_ARGUMENT',
  14: 'CONFLICT',
};

export class RestClient {
  readonly uri: string;
  readonly #headers: Readonly<Record<string, string>>;

  constructor(location: string | URL, headers: Readonly<Record<string, string>> = {}) {
    const url = URL.canParse(String(location)) ? new URL(location) : undefined;
    if (!url || url.username || url.password || url.search || url.hash)
      throw invalidArgument("A REST namespace's URL has a host and a path, and no credentials or query.", {
        remedy: phrase`pass those in ${HEADERS_OPTION}`,
      });
    this.uri = url.href.replace(/\/+$/, '');
    this.#headers = { ...headers, 'content-type': 'application/json' };
  }

  /**
   * Sends an action on a table or a namespace. Only `describe` is retried, because any other action may have
   * taken effect even though its request failed.
   */
  async post(
    kind: 'table' | 'namespace',
    id: Id,
    action: string,
    signal: AbortSignal | undefined,
    body: Body = {},
  ): Promise<Body> {
    const init = { method: 'POST', body: JSON.stringify({ id, ...body }) };
    return this.#request(
      `${action} ${kind} ${show(labelOf(id))}`,
      `${pathOf(kind, id)}/${action}`,
      init,
      action === 'describe',
      signal,
    );
  }

  /** The names of a namespace's tables or child namespaces, from all pages of the listing. */
  async list(what: 'tables' | 'namespaces', namespace: Id, signal: AbortSignal): Promise<string[]> {
    const path = `${pathOf('namespace', namespace)}${what === 'tables' ? '/table' : ''}/list`;
    const [names, tokens] = [new Set<string>(), new Set<string>()];
    for (let token = ''; !tokens.has(token);) {
      tokens.add(token);
      const query = new URLSearchParams({ limit: String(PAGE_SIZE), ...(token && { page_token: token }) });
      const page = await this.#request(`list the ${what}`, `${path}?${query}`, {}, true, signal);
      if (!Array.isArray(page[what]))
        throw this.#failure('STORAGE', `list the ${what}`, 'the answer has no list');
      for (const name of page[what]) names.add(String(name));
      token = typeof page.page_token === 'string' ? page.page_token : '';
      if (token && tokens.has(token))
        throw this.#failure('STORAGE', `list the ${what}`, 'its pages go round in a circle');
    }
    return [...names];
  }

  async #request(
    action: string,
    path: string,
    init: RequestInit,
    mayRepeat: boolean,
    signal: AbortSignal | undefined,
  ): Promise<Body> {
    let isTransient = false;
    const policy = {
      attempts: mayRepeat ? ATTEMPTS : 1,
      when: () => isTransient,
      pauseMs: exponential(BACKOFF_MS),
      signal,
    };
    return retry(policy, async () => {
      const [status, text] = await this.#send(path, init, signal).catch((cause: unknown) => {
        isTransient = !signal?.aborted;
        signal?.throwIfAborted();
        throw this.#failure('STORAGE', action, messageOf((cause as Error).cause ?? cause));
      });
      const body = parseBody(text);
      if (status < 300 && (body || !text)) return body ?? {};
      isTransient = status === 429 || status >= 502;
      const serverMessage = typeof body?.error === 'string' ? body.error : undefined;
      const remedy = [401, 403].includes(status)
        ? phrase`check ${HEADERS_OPTION}`
        : body
          ? undefined
          : 'check that it is a Lance REST namespace';
      throw this.#failure(
        CODES[body?.code as number] ?? 'STORAGE',
        action,
        serverMessage ?? `it answered with status ${status}`,
        remedy,
      );
    });
  }

  async #send(
    path: string,
    init: RequestInit,
    signal: AbortSignal | undefined,
  ): Promise<readonly [number, string]> {
    const deadline = AbortSignal.timeout(TIMEOUT_MS);
    // A redirect could take the headers to another host.
    const response = await fetch(this.uri + path, {
      ...init,
      headers: this.#headers,
      redirect: 'manual',
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
    });
    return [response.status, await response.text()];
  }

  #failure(code: ErrorCode, action: string, cause: string, remedy?: Phrase): LanceError {
    // A server's message may echo the request's headers, so their values are masked.
    const secrets = Object.values(this.#headers)
      .map((value) => value.split(' ').at(-1)!)
      .filter((value) => value.length > 3);
    const safe = secrets.reduce((text, secret) => text.replaceAll(secret, '…'), cause).slice(0, MAX_SHOWN);
    return new LanceError(code, `Cannot ${action} at ${this.uri}: ${safe.replace(/\.$/, '')}.`, { remedy });
  }
}

/** Whether an id can be one segment of a URL's path. */
export function isAddressable(id: Id): boolean {
  return id.every((level) => !/^\.{0,2}$|[$/\\\p{Cc}]/u.test(level) && level.length < MAX_NAME_LENGTH);
}

function pathOf(kind: string, id: Id): string {
  if (!isAddressable(id)) throw invalidArgument(`No ${kind} can be named ${show(labelOf(id))}.`);
  return `/v1/${kind}/${encodeURIComponent(id.join('$') || '$')}`;
}

function parseBody(text: string): Body | undefined {
  try {
    const body: unknown = parseJson(text);
    return isRecord(body) ? body : undefined;
  } catch {
    return undefined;
  }
}

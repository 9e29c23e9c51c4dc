import { STATUS_CODES } from 'node:http';
import { messageOf } from '../../errors.js';
import type { Failure } from '../cloud/bucket.js';

interface SdkError {
  readonly name?: string;
  readonly code?: unknown;
  readonly statusCode?: number;
  /** The response to a HEAD request has no body, so the SDK gives its code only here. */
  readonly details?: { readonly errorCode?: string };
  /** Set by `create`, which counts the SDK's tries. */
  readonly wasRepeated?: boolean;
}

/** The errors of `@azure/identity`. */
const NO_CREDENTIALS = /^(CredentialUnavailable|(Aggregate)?Authentication(Required)?)Error$/;

/** The SDK's words for a download or a listing that broke off. It gives those errors no code of their own. */
const BROKEN_OFF = /^(The operation was aborted|Data corruption failure|Error reading response as text)/;

export function explain(error: unknown, account: string | undefined): Failure {
  const { name = 'Error', code, statusCode: status, details, wasRepeated } = (error ?? {}) as SdkError;
  const [message, known] = [messageOf(error), typeof code === 'string' ? code : undefined];
  // An error with a status of success is from a response whose body broke off.
  if (status === undefined || status < 300) {
    const lacksCredentials = NO_CREDENTIALS.test(name);
    const isTransient = status !== undefined || known === 'REQUEST_SEND_ERROR' || BROKEN_OFF.test(message);
    const isUnknownHost = account !== undefined && known === 'ENOTFOUND';
    const remedy = isUnknownHost ? [`check that the storage account ${account} exists`] : undefined;
    return { name, code: known, message, lacksCredentials, isTransient, wasRepeated, remedy };
  }
  const reason = details?.errorCode ?? known ?? STATUS_CODES[status] ?? name;
  const isBucketMissing = reason === 'ContainerNotFound';
  const place = account ? `the account ${account}` : 'this account';
  const remedy = [];
  if (isBucketMissing) remedy.push(`check the container's name, and that it is in ${place}`);
  if (status === 401 || status === 403)
    remedy.push('check the credentials, and what the container allows them');
  return { status, name: reason, message, isBucketMissing, wasRepeated, remedy };
}

import type { S3ClientConfig } from '@aws-sdk/client-s3';
import type { Backend, VendedSettings } from '../backend.js';
import { s3Store, s3Uri } from './store.js';

/** The backend for `s3://` URLs. */
export const S3: Backend = {
  open: (location, { s3 }) => s3Store(location, s3),
  normalise: s3Uri,
  withVended(options, settings, renew) {
    const hasCredentials = Boolean(settingOf(settings, 'access_key_id'));
    const endpoint = settingOf(settings, 'endpoint') ?? settingOf(settings, 'endpoint_url');
    if (!hasCredentials && (!endpoint || options.s3)) return options;

    const region = settingOf(settings, 'region');
    const forcePathStyle = settingOf(settings, 'virtual_hosted_style_request') !== 'true';
    const s3 = {
      ...(options.s3 && !('send' in options.s3) && options.s3),
      ...(region && { region }),
      ...(endpoint && { endpoint, forcePathStyle }),
      ...(hasCredentials && { credentials: credentialsProvider(settings, renew) }),
    };
    return { ...options, s3 };
  },
};

/** Gives the credentials in `first`, and renewed ones each time that the SDK asks again. */
function credentialsProvider(
  first: VendedSettings,
  renew: () => Promise<VendedSettings>,
): S3ClientConfig['credentials'] {
  let unused: VendedSettings | undefined = first;
  return async () => {
    const settings = unused ?? (await renew());
    unused = undefined;
    const expiry = settingOf(settings, 'expires_at_millis');
    return {
      accessKeyId: settingOf(settings, 'access_key_id')!,
      secretAccessKey: settingOf(settings, 'secret_access_key')!,
      sessionToken: settingOf(settings, 'session_token'),
      expiration: expiry ? new Date(Number(expiry)) : undefined,
    };
  };
}

function settingOf(settings: VendedSettings, name: string): string | undefined {
  return (settings[`aws_${name}`] ?? settings[name]) as string | undefined;
}

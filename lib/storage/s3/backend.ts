import type { S3ClientConfig } from '@aws-sdk/client-s3';
import type { Backend, VendedSettings } from '../backend.js';
import { expiryOf, settingOf } from '../cloud/vended.js';
import { parseS3Url, s3Store } from './store.js';

/** The backend for `s3://` URLs. */
export const S3: Backend = {
  option: 's3',
  open: (location, { s3 }) => s3Store(location, s3),
  normalise: (location) => parseS3Url(location).uri,
  decodesEscapes: true,
  withVended(options, settings, renew) {
    const hasCredentials = Boolean(awsSetting(settings, 'access_key_id'));
    const endpoint = awsSetting(settings, 'endpoint') ?? awsSetting(settings, 'endpoint_url');
    if (!hasCredentials && (!endpoint || options.s3)) return options;

    const region = awsSetting(settings, 'region');
    const forcePathStyle = awsSetting(settings, 'virtual_hosted_style_request') !== 'true';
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
    const expiry = expiryOf(settings);
    return {
      accessKeyId: awsSetting(settings, 'access_key_id')!,
      secretAccessKey: awsSetting(settings, 'secret_access_key')!,
      sessionToken: awsSetting(settings, 'session_token'),
      expiration: expiry ? new Date(expiry) : undefined,
    };
  };
}

function awsSetting(settings: VendedSettings, name: string): string | undefined {
  return settingOf(settings, `aws_${name}`, name);
}

import { LanceError } from '../../errors.js';
import { parseJson } from '../../json.js';
import type { Backend, VendedSettings } from '../backend.js';
import { expiryOf, renewing, settingOf } from '../cloud/vended.js';
import type { GcsConfig } from './access.js';
import { tokenClient } from './client.js';
import { gcsStore, parseGcsUrl } from './store.js';

/** The backend for `gs://` URLs. */
export const GCS: Backend = {
  option: 'gcs',
  open: (location, { gcs }) => gcsStore(location, gcs),
  normalise: (location) => parseGcsUrl(location).uri,
  decodesEscapes: true,
  withVended(options, settings, renew) {
    const credentials = credentialsIn(settings, renew);
    const vendedEndpoint = settingOf(settings, 'google_base_url', 'base_url');
    if (!credentials && (!vendedEndpoint || options.gcs)) return options;

    // A client has Google's endpoint unless it was given another, and the SDK treats that one as no custom endpoint.
    const apiEndpoint = vendedEndpoint ?? options.gcs?.apiEndpoint;
    return {
      ...options,
      gcs: { apiEndpoint, ...credentials, useAuthWithCustomEndpoint: Boolean(credentials) },
    };
  },
};

function credentialsIn(
  settings: VendedSettings,
  renew: () => Promise<VendedSettings>,
): GcsConfig | undefined {
  if (settingOf(settings, 'google_storage_token')) {
    const current = renewing(settings, renew);
    const authClient = tokenClient(async () => {
      const now = await current();
      const token = settingOf(now, 'google_storage_token') ?? '';
      return { access_token: token, expiry_date: expiryOf(now) ?? Number.MAX_SAFE_INTEGER };
    });
    return { authClient };
  }
  const key = settingOf(settings, 'google_service_account_key', 'service_account_key');
  if (!key) return undefined;
  try {
    // Other members of a key could make the SDK read a file or run a program of the catalog's choice.
    const { client_email, private_key } = parseJson(key) as Record<string, unknown>;
    return { credentials: { client_email, private_key } };
  } catch {
    throw new LanceError('STORAGE', 'The service account key that the catalog handed out is not valid JSON.');
  }
}

import type { Backend, VendedSettings } from '../backend.js';
import { expiryOf, renewing, settingOf } from '../cloud/vended.js';
import type { AzureAccess, AzureConfig } from './access.js';
import { accountOf, endpointOf, isAzureClient } from './config.js';
import { azureStore, parseAzureUrl } from './store.js';

/** The backend for `az://` and `abfss://` URLs. */
export const AZURE: Backend = {
  option: 'azure',
  open: (location, { azure }) => azureStore(location, azure),
  normalise: (location) => parseAzureUrl(location).uri,
  respellStored: (location) => location.replaceAll(/\\|%5c/gi, '/'),
  decodesEscapes: true,
  // An `az://` URL does not say its account, so containers of one name count as the same place.
  resolveLinks: async (location) => location.replace(/^abfss:\/\/([^@]*)@[^/]*/, 'az://$1'),
  withVended(options, settings, renew) {
    const credentials = credentialsIn(settings, renew);
    const accountName = azureSetting(settings, 'account_name');
    // An endpoint is taken only with its own credentials, so that the caller's go to no host of the catalog's choice.
    if (!credentials) return accountName && !options.azure ? { ...options, azure: { accountName } } : options;

    const own = placeOf(options.azure ?? {});
    const isOwnAccount = !accountName || (own.accountName ?? accountName) === accountName;
    const endpoint = azureSetting(settings, 'endpoint') ?? (isOwnAccount ? own.endpoint : undefined);
    return {
      ...options,
      azure: { ...own, accountName: accountName ?? own.accountName, endpoint, ...credentials },
    };
  },
};

/** What the caller's client or configuration says apart from its credentials. */
function placeOf(access: AzureAccess): AzureConfig {
  if (isAzureClient(access)) {
    const { url, accountName } = access as typeof access & { url: string };
    return { accountName: accountName || undefined, endpoint: url.split('?')[0] };
  }
  return {
    accountName: accountOf(access),
    endpoint: endpointOf(access),
    clientOptions: access.clientOptions,
  };
}

function credentialsIn(
  settings: VendedSettings,
  renew: () => Promise<VendedSettings>,
): AzureConfig | undefined {
  const current = renewing(settings, renew);
  const sasIn = (vended: VendedSettings): string | undefined => azureSetting(vended, 'sas_token', 'sas_key');
  const tokenIn = (vended: VendedSettings): string | undefined =>
    azureSetting(vended, 'token', 'bearer_token');
  if (sasIn(settings)) return { sasToken: async () => sasIn(await current()) ?? '' };
  if (tokenIn(settings)) {
    const getToken = async (): Promise<object> => {
      const now = await current();
      return { token: tokenIn(now), expiresOnTimestamp: expiryOf(now) ?? Number.MAX_SAFE_INTEGER };
    };
    return { credential: { getToken } };
  }
  const accountKey = azureSetting(settings, 'account_key', 'access_key');
  return accountKey ? { accountKey } : undefined;
}

function azureSetting(settings: VendedSettings, ...names: string[]): string | undefined {
  return settingOf(settings, ...names.flatMap((name) => [`azure_storage_${name}`, `azure_${name}`, name]));
}

// Checks an Azure configuration, and completes it from the URL and the environment.
import { invalidArgument } from '../../errors.js';
import { type Rule, type Rules, aName, anObject, checkOptions, isRecord } from '../../options.js';
import { option, phrase } from '../../wording.js';
import type { AzureAccess, AzureClient, AzureConfig } from './access.js';

export const AZURE_OPTION = option('azure', { text: 'the azure option' });

const CREDENTIALS = ['connectionString', 'accountKey', 'sasToken', 'credential'] as const;

const secret = (expected: string, accepts: Rule['accepts']): Rule => ({ expected, accepts, isSecret: true });

const RULES: Rules<AzureConfig> = {
  connectionString: secret(aName.expected, aName.accepts),
  accountName: secret(
    'a name of letters and digits',
    (name) => typeof name === 'string' && /^[a-z\d]+$/i.test(name),
  ),
  accountKey: secret(aName.expected, aName.accepts),
  sasToken: secret('a string or a function', (token) => typeof token === 'function' || aName.accepts(token)),
  credential: secret('a TokenCredential', (value) => isRecord(value) && typeof value.getToken === 'function'),
  endpoint: secret(
    'an http(s) URL without a query',
    (url) => typeof url === 'string' && /^https?:\/\/[^?@]+$/i.test(url) && URL.canParse(url),
  ),
  clientOptions: secret(anObject.expected, anObject.accepts),
};

export function isAzureClient(access: AzureAccess): access is AzureClient {
  return 'getContainerClient' in access && typeof access.getContainerClient === 'function';
}

/**
 * Gives `given` with what it leaves to the environment, and with the account of a URL unless it has its own. Throws
 * `INVALID_ARGUMENT` for a wrong member, or if nothing names the account.
 */
export function completeConfig(given: AzureConfig, urlAccount: string | undefined): AzureConfig {
  const own = checkedConfig(given);
  const accountName = accountOf(own) ?? urlAccount;
  const inherited = inheritedBy(own, accountName);
  const config = { ...inherited, ...own, accountName: accountName ?? accountOf(inherited) };
  if (config.connectionString || config.accountName || (config.endpoint && !config.accountKey)) return config;
  throw invalidArgument('An az:// URL needs the name of its storage account.', {
    remedy: [
      phrase`give it in ${AZURE_OPTION}`,
      'set AZURE_STORAGE_ACCOUNT_NAME',
      'write abfss://container@account.dfs.core.windows.net/prefix',
    ],
  });
}

/** The account that a configuration is for, if it says. */
export function accountOf(config: AzureConfig): string | undefined {
  const named = config.accountName ?? partOf(config.connectionString, 'AccountName');
  return named ?? /^https:\/\/([a-z\d]+)\.blob\./.exec(endpointOf(config) ?? '')?.[1];
}

/** The endpoint of a configuration, unless that is the default one of its account. */
export function endpointOf({ endpoint, connectionString }: AzureConfig): string | undefined {
  const [account, suffix] = ['AccountName', 'EndpointSuffix'].map((name) => partOf(connectionString, name));
  return (
    endpoint ?? partOf(connectionString, 'BlobEndpoint') ?? (suffix && `https://${account}.blob.${suffix}`)
  );
}

function partOf(connectionString: string | undefined, name: string): string | undefined {
  return new RegExp(`(?:^|;)${name}=([^;]+)`).exec(connectionString ?? '')?.[1];
}

/** The members of `given` that are set. Throws `INVALID_ARGUMENT` if one is wrong, or two contradict each other. */
function checkedConfig(given: AzureConfig): AzureConfig {
  const own = checkOptions('azure', given, RULES);
  const exclusive = own.connectionString ? [...CREDENTIALS, 'accountName', 'endpoint'] : CREDENTIALS;
  const named = exclusive.filter((name) => name in own);
  if (named.length > 1)
    throw invalidArgument(`An Azure configuration cannot have both ${named[0]} and ${named[1]}.`);
  return own;
}

/** The environment's settings that apply to `own`. They are for one account, and must not lead to or reach another. */
function inheritedBy(own: AzureConfig, account: string | undefined): AzureConfig {
  const hasCredentials = CREDENTIALS.some((name) => name in own);
  if (own.connectionString || (hasCredentials && own.endpoint)) return {};
  const ambient = fromEnvironment();
  const isBound = Boolean(ambient.connectionString ?? ambient.accountName ?? ambient.endpoint);
  if (account && isBound && accountOf(ambient) !== account) return {};
  if (hasCredentials) return { accountName: accountOf(ambient), endpoint: endpointOf(ambient) };
  // A connection string would bring its own endpoint.
  return own.endpoint && ambient.connectionString ? {} : ambient;
}

/** The variables that Azure's own command and other Lance clients read. */
function fromEnvironment(): AzureConfig {
  const read = (...names: string[]): string | undefined =>
    names.map((name) => process.env[`AZURE_STORAGE_${name}`]).find(Boolean);
  const connectionString = read('CONNECTION_STRING');
  const accountKey = read('ACCOUNT_KEY', 'ACCESS_KEY', 'KEY');
  const settings = {
    accountName: read('ACCOUNT_NAME', 'ACCOUNT'),
    endpoint: read('ENDPOINT'),
    ...(accountKey ? { accountKey } : { sasToken: read('SAS_TOKEN', 'SAS_KEY') }),
  };
  return connectionString ? { connectionString } : checkOptions('AZURE_STORAGE_*', settings, RULES);
}

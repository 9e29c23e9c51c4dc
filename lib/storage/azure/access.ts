// The types of the `azure` option. They describe the SDK's by shape, so that a program compiles without the SDK.

/** A `BlobServiceClient` of `@azure/storage-blob`, or the configuration for one. */
export type AzureAccess = AzureClient | AzureConfig;

/** A `BlobServiceClient` of `@azure/storage-blob`. */
export interface AzureClient {
  /** The name of the storage account. */
  readonly accountName: string;
  /** Gives the client of a container. It tells a client from a configuration. */
  getContainerClient(name: string): unknown;
}

/**
 * How to reach a storage account. With none of `connectionString`, `accountKey`, `sasToken` and `credential`, the
 * credentials are those of the `AZURE_STORAGE_*` variables, or else of `DefaultAzureCredential`.
 */
export interface AzureConfig {
  /** A connection string, which holds the account, the endpoint and a key or a signature. */
  readonly connectionString?: string | undefined;
  /** The name of the storage account. Default: that of an `abfss://` URL, or `AZURE_STORAGE_ACCOUNT_NAME`. */
  readonly accountName?: string | undefined;
  /** The account's shared key. */
  readonly accountKey?: string | undefined;
  /** A shared access signature, or a function that gives the current one. That is called before each request. */
  readonly sasToken?: string | (() => Promise<string>) | undefined;
  /** A `TokenCredential`, such as those of `@azure/identity`. */
  readonly credential?: { getToken(scopes: string | string[]): Promise<unknown> } | undefined;
  /** The URL of the account's blob service. Default `https://<accountName>.blob.core.windows.net`. */
  readonly endpoint?: string | undefined;
  /** The SDK's `StoragePipelineOptions`, such as `proxyOptions`. */
  readonly clientOptions?: object | undefined;
}

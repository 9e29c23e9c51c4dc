// The types of the `gcs` option. They describe the SDK's by shape, so that a program compiles without the SDK.

/** A `Storage` of `@google-cloud/storage`, or the configuration for one. */
export type GcsAccess = GcsClient | GcsConfig;

/** A `Storage` of `@google-cloud/storage`. Its endpoint and credentials are used, but not its retries. */
export interface GcsClient {
  /** The URL of the service. */
  readonly apiEndpoint: string;
  /** Gives a handle for a bucket. It tells a client from a configuration. */
  bucket(name: string): unknown;
}

/** The options of the constructor of `Storage`. Any that are not listed here are passed on too. */
export interface GcsConfig {
  /** The project's id. Default: that of the credentials. */
  readonly projectId?: string | undefined;
  /** The path of a service account's key file. Default: Application Default Credentials. */
  readonly keyFilename?: string | undefined;
  /** The content of such a file, with `client_email` and `private_key`. */
  readonly credentials?: object | undefined;
  /** An `AuthClient` or `GoogleAuth` of `google-auth-library`. */
  readonly authClient?: object | undefined;
  /** The URL of an emulator or a private endpoint. Default: `STORAGE_EMULATOR_HOST`, or Google's. */
  readonly apiEndpoint?: string | undefined;
  /** Whether credentials are sent to `apiEndpoint` too. Default false. */
  readonly useAuthWithCustomEndpoint?: boolean | undefined;
}

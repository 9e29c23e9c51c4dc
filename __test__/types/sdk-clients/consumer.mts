// The package describes the optional SDKs by shape. This checks that their own types fit. It is compiled, never run.
import { DefaultAzureCredential } from '@azure/identity';
import { BlobServiceClient } from '@azure/storage-blob';
import { Storage, type StorageOptions } from '@google-cloud/storage';
import { azureStore, gcsStore, write } from 'lancewright';

const [credential, config] = [new DefaultAzureCredential(), {} as StorageOptions];

await write('gs://bucket/a', [], { gcs: new Storage(), azure: new BlobServiceClient('', credential) });
gcsStore('gs://bucket/a', config);
azureStore('az://container/a', { accountName: 'a', credential });
// @ts-expect-error -- a key is text
azureStore('az://container/a', { accountKey: 1 });

// Installs and starts Azurite, the emulator of Azure Blob Storage, on loopback.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BlobServiceClient, StorageSharedKeyCredential } from '@azure/storage-blob';
import { cache, runNpm } from './run.mjs';
import { freePort, startServer } from './server.mjs';

/** The last version that runs on Node 20. */
const VERSION = '3.35.0';

/** Runs until this process exits. Gives access for lancewright and for pylance, and its container. */
export async function startAzure(container = 'container') {
  const [program, port] = [installAzure(), await freePort()];
  const [accountName, accountKey] = ['lancewright', btoa('lancewright-test-secret')];
  const endpoint = `http://127.0.0.1:${port}/${accountName}`;
  const credential = new StorageSharedKeyCredential(accountName, accountKey);
  const client = new BlobServiceClient(endpoint, credential, { retryOptions: { maxTries: 1 } });
  const flags = ['--blobHost', '127.0.0.1', '--blobPort', String(port), '--inMemoryPersistence'];
  await startServer({
    commandFor: () => [
      process.execPath,
      [program, ...flags, '--skipApiVersionCheck', '--disableTelemetry', '--silent'],
    ],
    env: { AZURITE_ACCOUNTS: `${accountName}:${accountKey}` },
    prepare: () => client.createContainer(container),
  });
  console.error(`Azure server: Azurite ${VERSION}, at ${endpoint}`);
  const storageOptions = { endpoint, account_name: accountName, account_key: accountKey, allow_http: 'true' };
  return { config: { endpoint, accountName, accountKey }, storageOptions, bucket: container };
}

/** Gives the path of the blob server's script. */
export function installAzure() {
  const folder = join(cache, `azurite-${VERSION}`);
  if (!existsSync(join(folder, '.installed'))) {
    mkdirSync(folder, { recursive: true });
    writeFileSync(
      join(folder, 'package.json'),
      JSON.stringify({ private: true, dependencies: { azurite: VERSION } }),
    );
    runNpm(['install', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'], { cwd: folder });
    writeFileSync(join(folder, '.installed'), '');
  }
  return join(folder, 'node_modules/azurite/dist/src/blob/main.js');
}

// Builds and starts fake-gcs-server, an emulator of Google Cloud Storage, on loopback.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { cache, run } from './run.mjs';
import { freePort, startServer } from './server.mjs';

const VERSION = 'v1.56.1';

/** Keeps Google's libraries from asking a metadata server for credentials. Children inherit it. */
const GCS_ENVIRONMENT = { METADATA_SERVER_DETECTION: 'none' };

/** Runs `program` until this process exits. Gives access for lancewright and for pylance, and its bucket. */
export async function startGcs(program, bucket = 'bucket') {
  const port = await freePort();
  const apiEndpoint = `http://127.0.0.1:${port}`;
  const address = ['-scheme', 'http', '-host', '127.0.0.1', '-port', String(port)];
  const names = ['-public-host', `127.0.0.1:${port}`, '-external-url', apiEndpoint];
  Object.assign(process.env, GCS_ENVIRONMENT);
  await startServer({
    commandFor: (folder) => [program, [...address, ...names, '-backend', 'memory', '-data', folder]],
    async prepare() {
      const body = JSON.stringify({ name: bucket });
      const response = await fetch(`${apiEndpoint}/storage/v1/b`, { method: 'POST', body });
      if (!response.ok) throw new Error(await response.text());
    },
  });
  console.error(`GCS server: fake-gcs-server ${VERSION}, at ${apiEndpoint}`);
  // With a token, which this server does not check, pylance looks for no other credentials.
  const storageOptions = { google_base_url: apiEndpoint, google_storage_token: 'test', allow_http: 'true' };
  return { config: { apiEndpoint, projectId: 'lancewright' }, storageOptions, bucket };
}

/** Gives the path of the server's program; `undefined` if it has yet to be built, and Go is missing. */
export function installGcs() {
  const folder = join(cache, `fake-gcs-server-${VERSION}`);
  const program = join(folder, process.platform === 'win32' ? 'fake-gcs-server.exe' : 'fake-gcs-server');
  if (existsSync(program)) return program;
  if (spawnSync('go', ['version']).status !== 0) return undefined;
  run('go', ['install', `github.com/fsouza/fake-gcs-server@${VERSION}`], {
    env: { ...process.env, GOBIN: folder },
  });
  return program;
}

// Installs and starts an S3 server on loopback, for the tests and the benchmarks.
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { condaProgram } from './conda.mjs';
import { pythonWith } from './python.mjs';
import { canRun } from './run.mjs';
import { freePort, startServer } from './server.mjs';

/** Keeps the SDK and the peers from asking any other host for credentials. Children inherit it. */
const S3_ENVIRONMENT = {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
};

/** Runs until this process exits. Gives its name, access for the SDK and for pylance, and its bucket. */
export async function startS3(bucket = 'lancewright') {
  const credentials = { accessKeyId: bucket, secretAccessKey: `${bucket}-test-secret` };
  const port = await freePort();
  const { name, commandFor } = await installS3();
  const env = {
    MINIO_ROOT_USER: credentials.accessKeyId,
    MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
    MINIO_BROWSER: 'off',
    MINIO_UPDATE: 'off',
  };
  Object.assign(process.env, S3_ENVIRONMENT);
  const config = {
    endpoint: `http://127.0.0.1:${port}`,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials,
  };
  const client = new S3Client({ ...config, maxAttempts: 1 });
  await startServer({
    commandFor: (folder) => commandFor(port, folder),
    env,
    prepare: () => client.send(new CreateBucketCommand({ Bucket: bucket })),
  });
  client.destroy();
  console.error(`S3 server: ${name}, at ${config.endpoint}`);
  const storageOptions = {
    endpoint: config.endpoint,
    region: config.region,
    access_key_id: credentials.accessKeyId,
    secret_access_key: credentials.secretAccessKey,
    allow_http: 'true',
  };
  return { name, config, storageOptions, bucket };
}

/** Gives the server's name, and its command for a port and a folder. */
export async function installS3() {
  const minio = (program) => (port, folder) => [
    program,
    ['server', '--quiet', '--address', `127.0.0.1:${port}`, folder],
  ];
  if (canRun('micromamba'))
    return { name: 'MinIO from conda-forge', commandFor: minio(condaProgram('minio-server', 'minio')) };
  if (canRun('minio')) return { name: 'MinIO on PATH', commandFor: minio('minio') };
  const python = await pythonWith('scripts/moto.txt');
  return {
    name: 'moto from PyPI',
    commandFor: (port) => [python, ['-m', 'moto.server', '-H', '127.0.0.1', '-p', String(port)]],
  };
}

// The clouds' SDKs as dependencies.
import { clientOf } from '../../dist/storage/s3/client.js';
import { S3 } from '../support/clouds';
import { runNode, runScript } from '../support/node';
import { config, freshUrl } from '../support/s3';

test.each([
  ['@google-cloud/storage', 'gs://bucket/a', {}],
  ['@azure/storage-blob', 'az://container/a', { azure: { accountName: 'a', accountKey: 'a' } }],
  ['@azure/identity', 'az://container/a', { azure: { accountName: 'a' } }],
])('without %s, the error says to install it', async (name, url, options) => {
  const script = `const Module = require('node:module'), resolve = Module._resolveFilename;
    Module._resolveFilename = (name, ...rest) => resolve.call(Module, name === args.name ? 'not-installed' : name, ...rest);
    try { lw[args.url.startsWith('gs') ? 'gcsStore' : 'azureStore'](args.url, args.options.azure); }
    catch ({ code, message }) { console.log(code, message); }`;
  const { stdout } = await runScript(script, { name, url, options });
  expect(stdout).toMatch(new RegExp(`^UNSUPPORTED .*Run npm install ${name}`));
});

test('no SDK is loaded before it is needed', async () => {
  const script = `await lw.write(lw.memoryStore(), [{ id: 1 }]);
    console.log(Object.keys(require.cache).filter((file) => /@(aws-sdk|smithy|azure|google-cloud)/.test(file)))`;
  expect((await runScript(script)).stdout).toBe('[]');
});

test("the SDKs' clients and configurations fit the types of the options", async () => {
  const compiling = runNode(['node_modules/typescript/bin/tsc', '--project', '__test__/types/sdk-clients']);
  expect(await compiling).toMatchObject({ status: 0, stdout: '' });
});

test("the AWS SDK's notice about Node 20 reaches a program, but not the command's output", async () => {
  const url = freshUrl();
  // The SDK goes by `process.version`, so the notice is due on any Node.
  const asNode20 = [
    '--import',
    'data:text/javascript,Object.defineProperty(process, "version", { value: "v20.17.0" })',
  ];
  const env = { ...S3.environmentOf(config), AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: undefined };
  const program = await runScript(
    'await lw.write(args.url, [{ id: 1 }], { s3: args.config })',
    { url, config },
    { env, flags: asNode20 },
  );
  const command = await runNode([...asNode20, 'dist/cli/main.js', 'head', url, '--json'], { env });
  expect(program.stderr).toContain('NodeVersionSupportWarning');
  expect(command).toEqual({ status: 0, stdout: '[{"id":1.0}]', stderr: '' });
});

test("an undefined member of an S3 configuration does not turn the SDK's own retries on", async () => {
  const client = clientOf({ region: 'us-east-1', maxAttempts: undefined });
  expect(await client.config.maxAttempts()).toBe(1);
});

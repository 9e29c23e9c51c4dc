// Publishes a package for each addon and platform, and then the main one. What is published already is skipped, so a
// run that failed half-way can be repeated. It rewrites package.json, so run it in a checkout that you can discard.
//
//   node scripts/publish.mjs <folder of the addons> [options of npm publish]
import { spawnSync } from 'node:child_process';
import { copyFileSync, readFileSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { CORE, SQL } from './addons.mjs';
import { root, runNpm, runTool } from './run.mjs';

const [binaries, ...options] = process.argv.slice(2);
const napi = (command, { name, folder }, ...args) =>
  runTool('@napi-rs/cli', 'napi', [
    command,
    `--config-path=${folder}/napi.json`,
    `--npm-dir=npm/${name}`,
    ...args,
  ]);

// npm accepts a trusted publisher only from the repository that a package names. The platforms' packages copy that.
const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: repository } = process.env;
if (repository)
  runNpm(['pkg', 'set', 'repository.type=git', `repository.url=git+${server}/${repository}.git`]);

const folders = [CORE, SQL].flatMap((addon) => {
  napi('create-npm-dirs', addon);
  napi('artifacts', addon, `--output-dir=${resolve(binaries)}`);
  return readdirSync(join(root, 'npm', addon.name)).map((platform) =>
    join(root, 'npm', addon.name, platform),
  );
});
for (const folder of folders) copyFileSync(join(root, 'LICENSE'), join(folder, 'LICENSE'));

// Only the core's packages become dependencies. A clone does not name them, because it must install before they exist.
napi('pre-publish', CORE, '--tag-style=npm', '--no-gh-release', '--skip-optional-publish');
runNpm(['pkg', 'set', 'files[]=!dist/binding/*.node']);

for (const folder of [...folders, root]) {
  const { name, version } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const published = spawnSync('npm', ['view', `${name}@${version}`, 'version'], { encoding: 'utf8' });
  if (published.stdout.trim() === version) console.error(`${name}@${version} is published already.`);
  else runNpm(['publish', '--access=public', ...options], { cwd: folder });
}

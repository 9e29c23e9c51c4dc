// Compares api/ with the built package: the declarations of each entry point, and the command's flags.
// With --update, rewrites it. Either way, it fails if a public declaration or member has no doc comment.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { root } from './run.mjs';

const ENTRY_POINTS = { lancewright: 'index', sql: 'sql/index', ray: 'ray/index' };

await import('./build.mjs');
const { Extractor, ExtractorConfig } = await import('@microsoft/api-extractor');

const reports = Object.entries(ENTRY_POINTS).map(([name, entry]) => [
  `${name}.api.md`,
  declarationsOf(entry),
]);
for (const [name, text] of [...reports, ['command.txt', flagsOfCommands()]]) {
  const file = join(root, 'api', name);
  if (process.argv.includes('--update')) writeFileSync(file, text);
  else if (!existsSync(file) || readFileSync(file, 'utf8') !== text) {
    console.error(`The public API differs from api/${name}. If that is meant, run: npm run api`);
    process.exit(1);
  }
}

function declarationsOf(entry) {
  const folder = mkdtempSync(join(tmpdir(), 'lancewright-api-'));
  const mainEntryPointFilePath = join(root, 'dist', `${entry}.d.ts`);
  const compilerOptions = {
    target: 'es2023',
    lib: ['es2024', 'esnext.disposable'],
    module: 'node16',
    types: ['node'],
    strict: true,
    skipLibCheck: true,
  };
  const configObject = {
    projectFolder: root,
    mainEntryPointFilePath,
    newlineKind: 'lf',
    compiler: { overrideTsconfig: { compilerOptions, files: [mainEntryPointFilePath] } },
    apiReport: {
      enabled: true,
      reportFileName: 'report',
      reportFolder: folder,
      reportTempFolder: folder,
      includeForgottenExports: true,
    },
    messages: { compilerMessageReporting: { default: { logLevel: 'error' } } },
  };
  const config = ExtractorConfig.prepare({ configObject, packageJsonFullPath: join(root, 'package.json') });
  const messageCallback = (message) => (message.handled = message.logLevel !== 'error');
  if (!Extractor.invoke(config, { localBuild: true, messageCallback }).succeeded) process.exit(1);
  const text = readFileSync(join(folder, 'report.api.md'), 'utf8');
  rmSync(folder, { recursive: true });
  checkDocumented(entry, text);
  return text.replaceAll(/^ *\/\/ (@public|\(No @package).*\n/gm, '');
}

function checkDocumented(entry, report) {
  const bare = [...report.matchAll(/\(undocumented\)\n(.*)/g)].map(([, declaration]) => declaration.trim());
  if (bare.length === 0) return;
  console.error(`These declarations of ${entry} have no doc comment:\n  ${bare.join('\n  ')}`);
  process.exitCode = 1;
}

/** The usage and flags of each subcommand below `path`, without their descriptions. */
function flagsOfCommands(path = []) {
  const command = [join(root, 'dist/cli/main.js'), ...path, '--help'];
  const help = execFileSync(process.execPath, command, { encoding: 'utf8' });
  const names = help
    .split('Commands:')[1]
    ?.split('\n\n')[0]
    .match(/(?<=^ {2})[a-z]+/gm)
    .filter((name) => name !== 'help');
  if (names) return names.map((name) => flagsOfCommands([...path, name])).join('\n');
  return `${help.match(/^Usage: .*|^ {2}-.*?(?= {2}|$)/gm).join('\n')}\n`;
}

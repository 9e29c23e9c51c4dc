// lancewright restore, tag and untag.
import type { Command } from 'commander';
import * as flags from './flags.js';
import { printJson, printStatus } from './output.js';
import { type VersionFlags, openVersion } from './reader.js';
import { type ChangeFlags, addChangeFlags, printChange, withWriter } from './writer.js';

export function addHistory(program: Command, signal: AbortSignal): void {
  const add = (name: string, summary: string, example: string): Command =>
    program
      .command(name)
      .description(summary)
      .argument('<dataset>')
      .addHelpText('after', `\nExample:\n  lancewright ${name} sales.lance ${example}`);

  addChangeFlags(add('restore', 'make a new version with the contents of an old one', '3'))
    .argument('[version]', 'its number, as "lancewright versions" lists it', flags.count)
    .option('--tag <name>', 'the version that has this tag')
    .action(async (location: string, number: number | undefined, given: ChangeFlags & VersionFlags) => {
      const { tag, json, ...options } = given;
      if ((number === undefined) === (tag === undefined))
        throw new flags.UsageError('Give either the number of a version or --tag.');
      const version = number ?? (await openVersion(location, { tag })).version;
      const result = await withWriter(location, {}, (writer) =>
        writer.restore(version, { ...options, signal }),
      );
      printChange(result, json, `Restored version ${version}`);
    });

  add('tag', 'name a version, and keep it from being cleaned up', 'audited --version 3')
    .argument('<name>')
    .option('--version <number>', 'default: the latest', flags.count)
    .action(async (location: string, tag: string, given: { version?: number; json?: boolean }) => {
      const { version } = await withWriter(location, {}, (writer) => writer.tag(tag, given.version));
      printChange({ version }, given.json, `Tagged as ${tag}`);
    });

  add('untag', 'remove a tag', 'audited')
    .argument('<name>')
    .action(async (location: string, tag: string, { json }: { json?: boolean }) => {
      await withWriter(location, {}, (writer) => writer.untag(tag));
      if (json) printJson({ tag });
      else printStatus(`Tag ${tag} is gone.`);
    });
}

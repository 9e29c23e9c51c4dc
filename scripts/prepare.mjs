// npm runs this before it packs, and when it installs from git. Before version 12, it also does for a folder.
import { resolve } from 'node:path';
import { root } from './run.mjs';

// It also does after `npm install` in a clone, which is no reason to compile for minutes.
const { INIT_CWD = '.', npm_command: command } = process.env;
if (!(resolve(INIT_CWD) === resolve(root) && ['install', 'ci'].includes(command)))
  await import('./build.mjs');

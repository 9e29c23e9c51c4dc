// The tests import the built package by its name, as its users do.

/** The test files that need Linux's tools: LD_PRELOAD, prlimit, named pipes, /dev/shm, a terminal, or bash with GNU's programs. */
const NEED_LINUX = [
  'changing/other-file-system',
  'appender/appender-log',
  'commits/crashes',
  'files/export',
  'files/file-inputs',
  'product/cli[\\w-]*',
  'product/docs',
  'sql/files',
];
const leftOut = process.platform === 'linux' ? [] : NEED_LINUX;
if (leftOut.length > 0)
  console.error(`These test files need Linux, and are left out: ${leftOut.join(', ')}.`);

export default {
  testPathIgnorePatterns: leftOut.map((name) => `/${name}\\.test\\.ts$`),
  roots: ['<rootDir>/__test__'],
  testMatch: ['**/*.test.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2022' } }],
  },
  setupFilesAfterEnv: ['<rootDir>/__test__/support/matchers.ts'],
  // Child processes could not report a failed comparison of bigints.
  workerThreads: true,
  maxWorkers: 2,
  testTimeout: 180_000,
};

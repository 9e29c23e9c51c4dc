// The tests import the built package by its name, as its users do.
export default {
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

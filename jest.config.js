export default {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['ts-jest', { useESM: true, tsconfig: 'test/tsconfig.json' }] },
  moduleNameMapper: {
    '^nestjs-task-lock$': '<rootDir>/lib/index.ts',
    '^nestjs-task-lock/redis$': '<rootDir>/lib/stores/redis/index.ts',
    '^nestjs-task-lock/(dashboard|testing)$': '<rootDir>/lib/$1/index.ts',
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
  runner: '<rootDir>/test/support/phased.runner.mjs',
  testEnvironment: '<rootDir>/test/support/leak-check.environment.mjs',
  globalSetup: '<rootDir>/test/support/global-setup.mjs',
  globalTeardown: '<rootDir>/test/support/global-teardown.mjs',
  // Only ends a test that hangs: on a crowded machine, booting a few apps can itself take a minute.
  testTimeout: 300_000,
  // The slow files mostly wait for ticks and leases, so they overlap well even on two cores.
  maxWorkers: 4,
  // Node never frees the modules of a test file, so a worker that took many files would run out of memory.
  workerIdleMemoryLimit: '1GB',
  // So that a test can run on all six stores at once.
  maxConcurrency: 6,
  // With nothing left open, a worker can still need more than jest's half second to free its heap and end. Real leaks
  // fail their own file, in the environment above.
  workerGracefulExitTimeout: 60_000,
};

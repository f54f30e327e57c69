// What a later release of a dependency could do. The app must then work as before, or fail to boot and say why.
import { changedDependency } from '../support/dependencies.js';
import { type Edit, runWithEdits } from '../support/edited-packages.js';

const run = (edits: Edit[], nodeArguments?: string[]) =>
  runWithEdits('test/nest/changed-dependencies.fixture.ts', edits, nodeArguments);

const CONTEXT = '@nestjs/core/nest-application-context.js';
const ORDER = '(a, b) => b.hooksPriority - a.hooksPriority || b.distance - a.distance';
const EXPLORER = '@nestjs/schedule/dist/schedule.explorer.js';
const ORCHESTRATOR = '@nestjs/schedule/dist/scheduler.orchestrator.js';
const CONSTANTS = '@nestjs/schedule/dist/schedule.constants.js';
const DOUBLED = 'its own timer would run locked jobs on every instance';

const WORKS = {
  runs: ['cron 1', 'cron 2', 'cron 3', 'interval 1', 'interval 2', 'interval 3'],
  early: [],
  shutdown: ['run ended', 'destroyed', 'destroyed'],
  logs: [],
  liveTimers: [],
};
const sorted = (report) => ({ ...report, runs: report.runs.sort() });

const scheduleFirst = "(b.name === 'ScheduleModule') - (a.name === 'ScheduleModule')";
const rootLast = "(a.name === 'RootTestModule') - (b.name === 'RootTestModule')";
const oursFirst = "(b.name === 'TaskLockFirstModule') - (a.name === 'TaskLockFirstModule')";

test.each<[string, Edit[]]>([
  ['as it is', []],
  ['by distance alone', [[CONTEXT, ORDER, '(a, b) => b.distance - a.distance']]],
  ['in reverse', [[CONTEXT, ORDER, ORDER.replace('(a, b)', '(b, a)')]]],
  [
    'with ScheduleModule before all others',
    [[CONTEXT, '(a, b) => b.hooks', `(a, b) => ${scheduleFirst} || b.hooks`]],
  ],
])(
  'with the order of hooks %s, each tick runs once, and boot and shutdown keep their order',
  async (_, edits) => {
    expect(sorted(await run(edits))).toEqual(WORKS);
  },
);

test('timers that a test has faked before the library loads do not fail the boot', async () => {
  const fake =
    "import timers from 'node:timers'; timers.setInterval = () => ({}); timers.clearInterval = () => {};";
  expect(sorted(await run([], ['--import', `data:text/javascript,${fake}`]))).toEqual(WORKS);
});

test('a shutdown that begins with a module of the app is logged, and all later hooks wait for the runs', async () => {
  const report = await run([
    [CONTEXT, '(a, b) => b.hooks', `(a, b) => ${oursFirst} || ${rootLast} || b.hooks`],
  ]);
  expect(sorted(report)).toEqual({
    ...WORKS,
    shutdown: ['destroyed', 'run ended', 'destroyed'],
    logs: [changedDependency('@nestjs/core', 'it shuts RootTestModule down first').message],
  });
});

describe('the boot fails with the name and version of the package, and Nest has no timer on a job, when', () => {
  const renamed = (key: string): [string, string, string, Edit[]] => [
    `the metadata key ${key} is renamed`,
    '@nestjs/schedule',
    DOUBLED,
    [[CONSTANTS, `'${key}'`, `'${key}_2'`]],
  ];
  const inContainer = (member: string): [string, string, string, Edit[]] => [
    `the container's ${member} is renamed`,
    '@nestjs/core',
    'describes providers in another way',
    [['@nestjs/', new RegExp(`\\b${member}\\b`, 'g'), `${member}2`]],
  ];

  test.each<[string, string, string, Edit[]]>([
    ...['SCHEDULER_TYPE', 'SCHEDULER_NAME', 'SCHEDULE_CRON_OPTIONS', 'SCHEDULE_INTERVAL_OPTIONS'].map(
      renamed,
    ),
    [
      '@Cron notes its zone under another name',
      '@nestjs/schedule',
      DOUBLED,
      [
        [
          '@nestjs/schedule/dist/decorators/cron',
          '...options,',
          '...options, timeZone: undefined, zone: options.timeZone,',
        ],
      ],
    ],
    [
      "the explorer's method is renamed",
      '@nestjs/schedule',
      DOUBLED,
      [[EXPLORER, 'lookupSchedulers', 'lookUp']],
    ],
    [
      'the explorer goes past that method',
      '@nestjs/schedule',
      DOUBLED,
      [[EXPLORER, 'this.lookupSchedulers(', 'ScheduleExplorer.prototype.lookupSchedulers.call(this, ']],
    ],
    [
      'the orchestrator mounts cron jobs another way',
      '@nestjs/schedule',
      'would never start',
      [[ORCHESTRATOR, 'schedulerRegistry.addCronJob(', 'schedulerRegistry.cronJobs.set(']],
    ],
    [
      'the orchestrator mounts intervals another way',
      '@nestjs/schedule',
      'would never start',
      [[ORCHESTRATOR, 'schedulerRegistry.addInterval(', 'schedulerRegistry.intervals.set(']],
    ],
    [
      'a CronTime keeps its zone under another name',
      '@nestjs/schedule',
      'setTime() could store a wrong schedule',
      [['cron/dist/', /(this|cronTime)\.timeZone\b/g, '$1.zone']],
    ],
    ...['injectables', 'getCtorMetadata', 'isDependencyTreeStatic'].map(inContainer),
    [
      "a provider's scope is kept under another name",
      '@nestjs/core',
      'describes providers in another way',
      [
        [
          '@nestjs/core/injector/instance-wrapper.js',
          'this.initialize(metadata);',
          'this.initialize(metadata); if (this.scope === Scope.TRANSIENT) this.scope = undefined;',
        ],
      ],
    ],
    [
      "a module's distance is ignored",
      '@nestjs/core',
      'calls lifecycle hooks in another way',
      [[CONTEXT, ORDER, `(a, b) => ${rootLast}`]],
    ],
    [
      'hooks that are added at run time are not called',
      '@nestjs/core',
      'ticks might never start',
      [
        [
          '@nestjs/core/hooks/',
          /moduleClassInstance\.(on\w+)\(\)/g,
          'Object.getPrototypeOf(moduleClassInstance).$1?.call(moduleClassInstance)',
        ],
      ],
    ],
    [
      "cron's private fields are renamed",
      'cron',
      'at the wrong times',
      [['cron/dist/', 'dayOfWeek', 'weekday']],
    ],
    [
      "croner's fields are renamed",
      'croner',
      'at the wrong times',
      [['croner/dist/', 'dayOfWeek', 'weekday']],
    ],
    [
      "croner's mark for every week is another",
      'croner',
      'at the wrong times',
      [['croner/dist/', /=32,(\w+)=31\|/g, '=64,$1=31|']],
    ],
    [
      'RxJS builds its operators without lift',
      'rxjs',
      'would end the process',
      [
        [
          'rxjs/dist/',
          'source.lift(',
          'Object.getPrototypeOf(Object.getPrototypeOf(source)).lift.call(source, ',
        ],
      ],
    ],
  ])('%s', async (_, name, finding, edits) => {
    expect(await run(edits)).toMatchObject({
      error: changedDependency(name, finding),
      runs: [],
      liveTimers: [],
    });
  });

  test('Node clears an interval another way', async () => {
    const edit = "import timers from 'node:timers'; timers.clearInterval = (handle) => handle.unref();";
    expect(await run([], ['--import', `data:text/javascript,${edit}`])).toMatchObject({
      error: changedDependency('node', 'would go on after clearInterval()'),
      runs: [],
      liveTimers: [],
    });
  });
});

test('the boot fails when the explorer asks us, and times the methods by a second way too', async () => {
  const secondWay =
    'this.lookupSchedulers(instance, name) ?? ScheduleExplorer.prototype.lookupSchedulers.call(this, instance, name)';
  const report = await run([
    [EXPLORER, 'this.lookupSchedulers(instance, name)', secondWay],
    [
      EXPLORER,
      'addCron(cronFn, cronMetadata)',
      "addCron(cronFn, { ...cronMetadata, name: key === 'cron' && cronMetadata.name === 'named' ? undefined : cronMetadata.name })",
    ],
  ]);
  expect(report).toMatchObject({ error: changedDependency('@nestjs/schedule', DOUBLED), runs: [] });
});

// Plants one change at a time in the released report.
import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { classify } from './classify.mjs';

const RELEASED = readFileSync('test/compat/api/released-api.txt', 'utf8').replaceAll('\r\n', '\n');

type Case = [finding: string, from: string | RegExp, to: string];

function classifyEdit(from: string | RegExp, to: string) {
  const edited = RELEASED.replace(from, to);
  expect(edited).not.toBe(RELEASED);
  return classify(RELEASED, edited);
}

const BREAKS: Case[] = [
  ['tryCurrentRun from nestjs-task-lock: removed', /function tryCurrentRun.*/, ''],
  ['RedisTaskStore from nestjs-task-lock/redis: removed', '// ==== nestjs-task-lock/redis', ''],
  ['WorkerPool: is no longer a value', 'class WorkerPool', '// exported as a type only\n$&'],
  ['WorkerPool: becomes abstract', 'class WorkerPool', 'abstract $&'],
  ['new WorkerPool: can no longer be called', 'constructor(options?: PoolOptions)', 'private $&'],
  ['TaskManager.resume: removed', /resume\(.*/, ''],
  ['TaskManager.resume: becomes protected', 'resume(', 'protected $&'],
  ['TaskLockModule.forRootAsync: removed', /static forRootAsync\(options.*/, ''],
  ['TaskManager.previewSchedule(count): removed', ', count?: number)', ')'],
  ['TaskManager.previewSchedule(count): becomes required', 'count?: number)', 'count: number)'],
  ['TaskManager.get(by): added, and required', 'get(key: string', '$&, by: string'],
  ['TaskManager.history(page).before: removed', 'before?: string;', ''],
  ['TaskManager.register(work)(run): removed', 'work: (run: Run) => unknown', 'work: () => unknown'],
  ['TaskManager.register(work)(): was unknown, is string', ' Run) => unknown', ' Run) => string'],
  ['TaskManager.list(): gains undefined', 'Promise<TaskInfo[]>', 'Promise<TaskInfo[] | undefined>'],
  ['TaskManager.unschedule(): gains string', 'Promise<boolean>', 'Promise<boolean | string>'],
  ['TaskManager.events: was Observable', 'Observable<', 'AsyncIterable<'],
  [
    'ExclusiveCron(timeoutMsOrOptions): loses number',
    'number | ExclusiveCronOptions',
    'ExclusiveCronOptions',
  ],
  ['TaskLockOptions.pollMs: removed', 'pollMs?', 'pollEveryMs?'],
  ['TaskLockOptions.pollMs: becomes required', 'pollMs?', 'pollMs'],
  ['TaskLockOptions.region: added, and required', 'pollMs?', 'region: string; $&'],
  ['TaskLockOptions.history.keepDays: removed', 'keepDays?: number;', ''],
  ['TaskLockOptions.dataSource: was DataSource', 'DataSource | string', 'EntityManager | string'],
  ['TaskLockOptions.tasks[key].retries: removed', 'string, TaskOptions>', 'string, LockOptions>'],
  ['TaskOptions.retries: removed', 'retries?: number;', ''],
  ['CatchUp: loses "latest"', " | 'latest'", ''],
  ['Schedule: gains a union member', 'type Schedule =', '$& { at: Date } |'],
  ['RunStatus: loses "lost"', " | 'lost'", ''],
  ['RunRecord.attempt: gains undefined', /(interface RunRecord[^]*?attempt)/, '$1?'],
  ['RunRecord.attempt: gains string', /(interface RunRecord[^]*?attempt:)/, '$1 string |'],
  ['InstanceInfo.startedAt: was Date', /(interface InstanceInfo[^]*?startedAt)\?: Date/, '$1: string'],
  ['TaskEvent.willRetry: removed', 'willRetry: boolean;', ''],
  ['RunRecord.result: loses unknown', 'result?: unknown', 'result?: string'],
  ['TaskRun.input: loses AsJson<Input>', '? Json :', '? string :'],
  ['TaskRun.input: loses', 'readonly input?: unknown', 'readonly input?: string'],
  ['TaskInfo: gains the type parameter T', 'interface TaskInfo', '$&<T>'],
  ['withoutLock: the type parameter T is removed or changed', 'T extends object', 'T extends Date'],
  ['CronTask.progress: added, but', 'run(): Promise<void>;', '$& progress(): void;'],
  ['CronTask.findTaskList(): was AsyncIterable', '| AsyncIterable<T> | Promise', '| Promise'],
  ['Clock.monotonic: removed', /(interface Clock[^]*?)monotonic.*/, '$1'],
  ['Ioredis.ping: added, and required', 'interface Ioredis {', '$& ping(): void;'],
];

const ADDITIONS: Case[] = [
  ['Throttled from nestjs-task-lock: added', 'function Pooled', 'function Throttled(): void;\n$&'],
  ['TaskManager.regions: added', 'health()', 'regions(): string[]; $&'],
  ['TaskManager.get(by): added', 'get(key: string', '$&, by?: string'],
  ['TaskManager.list: gains a signature', 'list(filter', 'list(kind: string): string[]; $&'],
  ['TaskManager.trigger().key: added', 'TriggerRequest): Promise<{', '$& key: string;'],
  ['TaskManager.remove(): was void, is boolean', /(remove\(.*)void/, '$1boolean'],
  ['TaskManager.register(work)(signal): added', ' Run) => unknown', ' Run, signal: string) => unknown'],
  ['TaskLockOptions.region: added', 'pollMs?', 'region?: string; $&'],
  ['TaskLockOptions.dataSource: gains URL', 'DataSource | string', '$& | URL'],
  ['TaskOptions.weight: added', 'retries?', 'weight?: number; $&'],
  ['CatchUp: gains "first"', " | 'latest'", "$& | 'first'"],
  ['RunStatus: gains "queued"', " | 'lost'", "$& | 'queued'"],
  ['InstanceInfo.startedAt: is now always there', /(interface InstanceInfo[^]*?startedAt)\?/, '$1'],
  ['HandlerInfo.due: added', 'interface HandlerInfo {', '$& due: number;'],
  ['TaskEvent: gains { type: "progress"; }', 'type TaskEvent =', "$& { type: 'progress' } |"],
  ['TaskRun.note: added', 'interface RunMembers {', '$& note(line: string): void;'],
  [
    'TaskInfo: gains the type parameter T',
    /(interface TaskInfo)([^]*?input\?: )unknown/,
    '$1<T = unknown>$2T',
  ],
];

describe('a break', () => {
  it.each(BREAKS)('%s', (finding, from, to) => {
    expect(classifyEdit(from, to).breaks).toContainEqual(expect.stringContaining(finding));
  });
});

describe('an addition', () => {
  it.each(ADDITIONS)('%s', (finding, from, to) => {
    const additions = expect.arrayContaining([expect.stringContaining(finding)]);
    expect(classifyEdit(from, to)).toEqual({ breaks: [], additions });
  });
});

describe('neither', () => {
  it.each<Case>([
    ['a renamed parameter', 'pause(key', 'pause(name'],
    ['a renamed type that is not exported', /\bIoredis\b/g, 'IoredisClient'],
    ['a union in another order', "'none' | 'latest' | 'all'", "'all' | 'none' | 'latest'"],
    ['an interface written as an alias', 'interface PoolOptions', 'type PoolOptions ='],
  ])('%s', (_, from, to) => {
    expect(classifyEdit(from, to)).toEqual({ breaks: [], additions: [] });
  });
});

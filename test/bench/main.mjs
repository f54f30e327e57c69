// `npm run bench` takes every measure, and `npm run bench -- idle growth --stores mysql,redis` only those named. The
// method is in docs/benchmarks.md.
import { readFileSync } from 'node:fs';
import { cpus, loadavg, totalmem } from 'node:os';
import { chosenMeasures } from './harness/arguments.mjs';
import { stopServers, STORES, versionOf } from './harness/stores.mjs';
import { printTable } from './harness/table.mjs';
import { broadcast, handOver } from './measures/always.mjs';
import { adding, backlog, bytes, instances } from './measures/backlog.mjs';
import { blocks } from './measures/blocks.mjs';
import { checkpointCost, checkpointHandOver } from './measures/checkpoints.mjs';
import { logScrolling, overview } from './measures/dashboard.mjs';
import { delay } from './measures/delay.mjs';
import { flood } from './measures/flood.mjs';
import { follows } from './measures/follows.mjs';
import { growth } from './measures/growth.mjs';
import { history } from './measures/history.mjs';
import { idle } from './measures/idle.mjs';
import { inside } from './measures/inside.mjs';
import { deletion, due, healthy } from './measures/large.mjs';
import { limitCost, limitUse, manyGroups, quietGroup } from './measures/limits.mjs';
import { list } from './measures/list.mjs';
import { manyKeys, takeAndRelease } from './measures/locks.mjs';
import { migration } from './measures/migration.mjs';
import { placement } from './measures/placement.mjs';
import { poolSpeed } from './measures/pool-speed.mjs';
import { shards, wideShards } from './measures/shards.mjs';
import { spread } from './measures/spread.mjs';
import { dropStoredTasks, storedBoot, storedIdle, storedList, storedPoll } from './measures/stored.mjs';
import { commitToStart, transactions } from './measures/transactions.mjs';
import { wakeUp } from './measures/wake-up.mjs';

const MEASURES = {
  lock: () => printTable('One take and release', takeAndRelease),
  keys: () => printTable('1,000 keys at once', manyKeys),
  delay: () => printTable('Delay from tick to start', delay),
  idle: () => printTable('An idle instance', idle),
  growth: () => printTable('From 1,000 to 10,000 tasks', growth),
  spread: () => printTable('1,000 tasks due together on 4 instances', spread),
  pool: () => import('./pool.mjs'),
  progress: () => printTable('forEach with run.progress for each item', () => poolSpeed('withProgress')),
  inside: () => printTable('Progress and logs', inside),
  follows: () => printTable("From an upstream's end to its follower's start", follows),
  'hand-over': () => printTable('From SIGTERM to keepRunning going on elsewhere', handOver),
  broadcast: () => printTable('A broadcast to 5 instances, until its records are back', broadcast),
  placement: () => printTable('Six tasks of 1 s on one tick, on 3 idle instances', placement),
  shards: () => printTable('Shards', shards),
  'wide-shards': () => printTable('256 shards of 1 s, with a round trip of 20 ms', wideShards),
  adding: () => printTable('Adding 10,000 one-time tasks at once', adding),
  'backlog-10': () => printTable('20,000 empty tasks, 10 at a time', () => backlog(10)),
  'backlog-200': () => printTable('20,000 empty tasks, 200 at a time', () => backlog(200)),
  instances: () => printTable('A backlog on three instances, against one', instances),
  bytes: () => printTable('What a finished one-time task takes in the store', bytes),
  'limit-cost': () => printTable('Limits that are never reached, against none', limitCost),
  'limit-use': () => printTable('A backlog under a limit, on 3 instances', limitUse),
  'quiet-group': () =>
    printTable("To the start of a quiet group's task, against nothing else that waits", quietGroup),
  'many-groups': () => printTable('10,000 due tasks in groups', manyGroups),
  'wake-up': () => printTable('From schedule on one instance to the start on another', wakeUp),
  transactions: () => printTable('Transactions that insert a row and enqueue', transactions),
  commit: () => printTable('From a commit on one instance to the start on another', commitToStart),
  checkpoints: () => printTable('The cost of checkpoints', checkpointCost),
  resume: () => printTable('From SIGTERM until checkpointed work goes on elsewhere', checkpointHandOver),
  flood: () => printTable('200,000 calls of schedule at once', flood),
  list: () => printTable('list() of 1,000 tasks', list),
  'log-scroll': () => printTable('Scrolling a log in the dashboard', logScrolling),
  // These go last, because the servers go on writing their rows out for a while.
  'stored-idle': () => printTable('An idle instance beside stored tasks', storedIdle),
  'stored-boot': () => printTable('A boot beside 100,000 stored tasks, against 1,000', storedBoot),
  'stored-poll': () => printTable('A poll beside 100,000 stored tasks, against 1,000', storedPoll),
  'stored-list': () => printTable('A page of 100,000 stored tasks, against 1,000', storedList),
  'stored-overview': () =>
    printTable("The dashboard's overview beside 100,000 stored tasks, against 1,000", overview),
  deletion: () => printTable('Deleting finished tasks', deletion),
  due: () => printTable('A large backlog', due),
  healthy: () => printTable('Many healthy tasks', healthy),
  migration: () => printTable('The migration from format 1', migration),
  blocks: () => printTable('The longest block of the event loop', blocks),
  history: () => printTable('A large history', history),
};

function packageVersion(folder, name) {
  const manifest = new URL(`${folder}/node_modules/${name}/package.json`, import.meta.url);
  return `${name} ${JSON.parse(readFileSync(manifest, 'utf8')).version}`;
}

async function printSetting() {
  const packages = [
    ...['@nestjs/core', 'typeorm', 'mysql2', 'pg', 'ioredis'].map((name) => packageVersion('../..', name)),
    ...['bullmq', 'graphile-worker', 'redlock'].map((name) => packageVersion('.', name)),
  ];
  console.log(`${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`);
  console.log(`Load average ${loadavg()[0].toFixed(1)}. Close other programs: they disturb the figures.`);
  console.log([`Node ${process.versions.node}`, ...(await Promise.all(STORES.map(versionOf)))].join(', '));
  console.log(packages.join(', '));
  console.log('Each figure is a median, with its lower and upper quartiles in brackets.');
}

const names = chosenMeasures(Object.keys(MEASURES));
await printSetting();
for (const name of names) {
  const startedAt = performance.now();
  await MEASURES[name]();
  console.log(`\n(${name}: ${Math.round((performance.now() - startedAt) / 1000)} s)`);
}
await dropStoredTasks();
await stopServers();

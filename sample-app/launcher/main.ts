// `npm start`: runs three instances of the app in ../src on one database, and shows what they do.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, describeUrl } from './connect.js';
import { Customers } from './customers.js';
import { Demo } from './demo.js';
import { Instances } from './instances.js';
import { welcome } from './narration.js';
import { Observer } from './observer.js';
import { Receiver } from './receiver.js';

const STEP_MS = 200;
/** Longer than an instance's own shutdown can take. */
const STOP_TIMEOUT_MS = 30_000;

/** Until the instances are up, there is nothing to wait for. */
let stop = (): void => process.exit();

function fail(error: Error): never {
  console.error(`\n${error.message}`);
  // The instances end with this process.
  process.exit(1);
}

function temporarySqlite(): string {
  const folder = mkdtempSync(join(tmpdir(), 'task-lock-sample-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return `sqlite:${join(folder, 'sample.sqlite')}`;
}

async function follow(demo: Demo, stopping: AbortSignal): Promise<void> {
  let isWaiting = false;
  while (!stopping.aborted) {
    try {
      await demo.step();
      isWaiting = false;
    } catch (error) {
      // The instances outlive a restart of the database, so the launcher does too.
      if (!isWaiting) console.error(`Waiting for the database: ${(error as Error).message}`);
      isWaiting = true;
    }
    await sleep(STEP_MS);
  }
}

async function main(): Promise<void> {
  const url = process.env.DATABASE_URL?.trim() || temporarySqlite();
  const dataSource = await connect(url);
  const observer = await Observer.open(dataSource);
  await observer.forgetEarlierTasks();

  const password = randomBytes(9).toString('base64url');
  const env = {
    DATABASE_URL: url,
    DASHBOARD_PASSWORD: password,
    RECEIVER_URL: await new Receiver().listen(),
    // Port 0 is any free one.
    PORT: process.env.PORT || '0',
  };
  const instances = new Instances(env, fail);
  const [port] = await Promise.all([instances.start('A'), instances.start('B'), instances.start('C')]);
  const stopping = new AbortController();
  stop = (): void => {
    stopping.abort();
    setTimeout(() => fail(new Error('The database does not answer.')), STOP_TIMEOUT_MS).unref();
  };
  welcome({ database: describeUrl(url), instances: instances.describe(), port, password });

  const demo = new Demo(dataSource, observer, instances, new Customers(dataSource, port));
  // A database that hangs holds up the demo's step, which must not hold up Ctrl-C.
  await Promise.race([follow(demo, stopping.signal), once(stopping.signal, 'abort')]);

  console.log('\nStopping. Runs that have started may finish.');
  await instances.stopAll();
  await demo.finish();
  await observer.close();
  await dataSource.destroy();
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stop());
// Nobody reads any more, as after `npm start | head`.
process.stdout.on('error', () => stop());
await main().catch(fail);

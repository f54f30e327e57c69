// Apps on Prisma, Kysely and Drizzle, which run the recipes of docs/without-typeorm.md. One project holds them all.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { createDatabaseAt, runSql } from '../../support/launchers/index.mjs';
import { run } from './command.mjs';
import { assertEachSecondOnce, Pair } from './instances.mjs';
import { checkDrizzleKit, checkPrismaEngine } from './migration-tools.mjs';

const SERVERS = ['mysql', 'postgres'];
const LEVELS = ['READ COMMITTED', 'REPEATABLE READ'];

/** `apart` keeps the tasks' tables in a schema of their own, or on MySQL a database. */
const SET_UPS = [
  { library: 'Prisma' },
  { library: 'Prisma', apart: true },
  { library: 'Kysely' },
  { library: 'Drizzle' },
];

/** The page says to make these changes for MySQL. */
const forMysql = (source) => source.replace(/'postgres(ql)?'/, "'mysql'").replace('`public.', '`');

/** What each server answers to a stale holder's fence. */
const REFUSALS = {
  mysql: { 'READ COMMITTED': /out of range/, 'REPEATABLE READ': /out of range/ },
  postgres: {
    'READ COMMITTED': /lost its task lock/,
    'REPEATABLE READ': /could not serialize|write conflict/i,
  },
};

/** Orders pay small numbers, and ticks pay their time in seconds. */
const FIRST_TICK = 1000;

async function build(project) {
  for (const server of SERVERS) {
    project.addSource('sql-libraries', { into: server });
    project.addSource(`sql-libraries/${server}`, { into: server });
    project.addSource('recipes', { into: server, edit: server === 'mysql' ? forMysql : undefined });
    await run(join(project.folder, 'src', server), [project.tool('prisma'), 'generate'], {
      DATABASE_URL: 'unused',
      // Without these, Prisma reports its use and downloads its migration engine, which `generate` does not need.
      CHECKPOINT_DISABLE: '1',
      PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
    });
  }
  await project.build();
}

/** The server notes each row's isolation level, so a level that a library ignored would show. */
async function createPayments(server, serverUrl, { library, apart }) {
  const { url } = await createDatabaseAt(server, serverUrl);
  if (server === 'mysql') {
    await runSql(url, 'CREATE TABLE payment (invoice int PRIMARY KEY, level text)');
    await runSql(
      url,
      'CREATE TRIGGER level BEFORE INSERT ON payment FOR EACH ROW SET NEW.level = @@transaction_isolation',
    );
    return { url, table: 'payment', tasksUrl: apart ? (await createDatabaseAt(server, serverUrl)).url : url };
  }
  const [table, appUrl] = library === 'Prisma' ? ['shop.payment', `${url}?schema=shop`] : ['payment', url];
  await runSql(
    url,
    `CREATE SCHEMA shop; CREATE SCHEMA tasks;
     CREATE TABLE ${table} (invoice int PRIMARY KEY, level text DEFAULT current_setting('transaction_isolation'))`,
  );
  return { url: appUrl, table, tasksUrl: apart ? `${url}?schema=tasks` : appUrl };
}

async function paid({ url, table }, condition) {
  const rows = await runSql(url, `SELECT invoice, level FROM ${table} WHERE ${condition} ORDER BY invoice`);
  return rows.map(({ invoice, level }) => ({ invoice, isolation: level.toUpperCase().replace('-', ' ') }));
}

/** Resolves to how each order ended. */
async function ended(pair, orders) {
  const find = ({ invoice }) => pair.all('done').find((event) => event.invoice === invoice);
  await pair.until(() => orders.every(find), `the orders ${JSON.stringify(orders)}`);
  return orders.map(find);
}

async function checkMisuse(pair, database, library) {
  // Only Prisma's promises are sure to send nothing until they are awaited.
  const twists = library === 'Prisma' ? ['outside', 'not awaited'] : ['outside'];
  const orders = twists.map((twist, index) => ({
    key: twist,
    invoice: 101 + index,
    isolation: LEVELS[0],
    twist,
  }));
  for (const order of orders) pair.instances[0].child.send(order);
  for (const { outcome, message } of await ended(pair, orders)) {
    assert.equal(outcome, 'UNSUPPORTED', message);
    assert.match(message, /guards nothing/);
  }
  assert.deepEqual(await paid(database, 'invoice IN (101, 102)'), []);
}

async function checkFrozenHolder(pair, database, server) {
  const [holder, successor] = pair.instances;
  const stale = LEVELS.flatMap((isolation) =>
    ['frozen before fence', 'frozen inside fence'].map((twist) => ({ isolation, twist })),
  ).map((order, index) => ({ ...order, key: `frozen-${index}`, invoice: 1 + index, leaseMs: 3000 }));
  const fresh = stale.map(({ key, isolation, invoice }) => ({ key, isolation, invoice: invoice + 10 }));

  for (const order of stale) holder.child.send(order);
  await pair.until(() => holder.all('paused').length === stale.length, 'the open transactions');
  holder.child.kill('SIGSTOP');
  for (const order of fresh) successor.child.send(order);
  for (const { outcome, message } of await ended(pair, fresh)) assert.equal(outcome, 'committed', message);
  holder.child.kill('SIGCONT');

  for (const { outcome, message } of await ended(pair, stale)) assert.equal(outcome, 'LOCK_LOST', message);
  for (const { invoice, isolation } of stale.filter(({ twist }) => twist === 'frozen inside fence')) {
    const refusal = holder.all('refused by the server').find((event) => event.invoice === invoice);
    assert.match(refusal?.message ?? 'The server let the statement pass', REFUSALS[server][isolation]);
  }
  assert.deepEqual(
    await paid(database, 'invoice < 100'),
    fresh.map(({ invoice, isolation }) => ({ invoice, isolation })),
  );
}

async function checkBooking(pair, database) {
  const book = async (booking, firstInvoice) => {
    const orders = LEVELS.map((isolation, index) => ({ booking, isolation, invoice: firstInvoice + index }));
    for (const order of orders) pair.instances[0].child.send(order);
    return (await ended(pair, orders)).map(({ outcome }) => outcome);
  };
  assert.deepEqual(await book('roll back', 201), ['rolled back', 'rolled back']);
  assert.deepEqual(await book('commit', 203), ['committed', 'committed']);
  await pair.until(() => pair.all('receipt').length >= 2, 'the receipts');
  for (const rows of [pair.all('receipt'), await paid(database, 'invoice BETWEEN 201 AND 204')])
    assert.deepEqual(
      rows.map(({ invoice }) => invoice).toSorted((a, b) => a - b),
      [203, 204],
    );
}

async function checkTicks(pair, database) {
  const before = pair.all('tick').length;
  await pair.until(() => pair.all('tick').length >= before + 2, 'two ticks');
  const ticks = await paid(database, `invoice > ${FIRST_TICK}`);
  assertEachSecondOnce(ticks.map(({ invoice }) => invoice));
  // A second run of a tick would have failed on the primary key, and logged that.
  pair.assertSilent();
}

async function checkLibrary(project, server, serverUrl, setUp) {
  const database = await createPayments(server, serverUrl, setUp);
  const start = { main: `dist/${server}/main.js`, env: { DATABASE_URL: database.tasksUrl } };
  await new Pair(project, { ...database, library: setUp.library }, start).during(async (pair) => {
    await pair.until(() => pair.all('booted').length === 2, 'the boot');
    await checkTicks(pair, database);
    await checkBooking(pair, database);
    await checkMisuse(pair, database, setUp.library);
    await checkFrozenHolder(pair, database, server);
  });
}

async function checkServer(project, server, url, context) {
  for (const setUp of SET_UPS) {
    const place = `${server}${setUp.apart ? ', with the tables apart' : ''}`;
    await context.test(`${setUp.library} on ${place}: ticks, bookings, misuse and a frozen holder`, () =>
      checkLibrary(project, server, url, setUp),
    );
  }
  await context.test(`drizzle-kit on ${server} spares the tables only in the page's set-ups`, () =>
    checkDrizzleKit(project, server, url),
  );
  if (server === 'postgres') {
    await context.test("Prisma's engine spares the tables only in the page's set-ups", () =>
      checkPrismaEngine(project, url),
    );
  }
}

export async function checkSqlLibraries(project, _, servers, context) {
  assert.ok(!project.has('@nestjs/typeorm'));
  await build(project);
  // Side by side, since they mostly wait for ticks and leases.
  await Promise.all(SERVERS.map((server) => checkServer(project, server, servers[server].url, context)));
}

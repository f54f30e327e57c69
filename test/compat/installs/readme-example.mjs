// Three processes run the README's first example, and the ways of writing it that the manual allows, on MySQL.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { auditTicks, settledHistory } from '../../e2e/harness/audit.mjs';
import { createDatabaseAt, runSql } from '../../support/launchers/index.mjs';
import { ROOT } from './command.mjs';
import { Group, Instance } from './instances.mjs';

const KEY = 'daily-mail';
const CRON = "@Cron('* * * * * *')";
const TIMERS = {
  cron: CRON,
  'named-cron': "@Cron('* * * * * *', { name: 'NAME' })",
  interval: '@Interval(1000)',
  'named-interval': "@Interval('NAME', 1000)",
};
const VARIANTS = Object.entries(TIMERS).flatMap(([kind, timer]) =>
  ['above', 'below'].map((place) => ({ key: `${kind}-${place}`, timer, place })),
);
const IMPORT_ORDERS = ['ScheduleModule', 'TaskLockModule'];

/** The README has no `catchUp`, so a crowded machine may skip a tick. The audit then demands its record. */
const SKIPPED_TICK = /Task ".+" skipped /;

function replace(source, part, replacement) {
  const edited = source.replace(part, replacement);
  assert.notEqual(edited, source, `The README's first example no longer has ${part}`);
  return edited;
}

/** Only the expression and the body differ from the README. */
function frequentExample() {
  const [, written] = /^```ts\n([^]*?)^```$/m.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'));
  const frequent = replace(written, /@Cron\('[^']+'\)/, CRON);
  return `import { enter } from './ledger.js';\n${replace(frequent, /\/\/ Runs on one.*/, `enter('${KEY}');`)}`;
}

/** The example with a copy of its method for each variant, so that one boot tries them all. */
function withVariants(example, firstImport) {
  let source = replace(
    example,
    /^ *(@Cron.*)\n([^]*?)^ *async \w+([^]*?^ {2}\}\n)/m,
    (_, _cron, ours, rest) => {
      const methods = VARIANTS.map(({ key, timer, place }, index) => {
        const decorators = [`${timer.replace('NAME', `name of ${key}`)}\n`, ours];
        if (place === 'below') decorators.reverse();
        return `${decorators.join('')}async send${index}${rest}`.replaceAll(KEY, key);
      });
      return `${methods.join('\n')}
      ${CRON} plainCron() { report('plain cron'); }
      @Interval(1000) plainInterval() { report('plain interval'); }\n`;
    },
  );
  if (firstImport === 'TaskLockModule')
    source = replace(source, /^( *ScheduleModule\.forRoot.*\n)( *TaskLockModule\.forRoot.*\n)/m, '$2$1');
  source = replace(
    source,
    'TaskLockModule.forRoot()',
    'TaskLockModule.forRoot({ enabled: settings.enabled })',
  );
  return `import { Interval } from '@nestjs/schedule';\nimport { report, settings } from '../settings.js';\n${source}`;
}

export function addExamples(project) {
  const example = frequentExample();
  const add = (into, source) => {
    project.addSource('example', { into });
    project.writeSource(join(into, 'app.module.ts'), source);
  };
  add('readme', example);
  for (const first of IMPORT_ORDERS) add(`${first}-first`, withVariants(example, first));
}

/** Resolves to a function that starts an instance, each on the same new database. */
async function starterOf(project, folder, server) {
  const { url } = await createDatabaseAt('mysql', server.url);
  const [{ version }] = await runSql(url, 'SELECT VERSION() AS version');
  assert.doesNotMatch(version, /MariaDB/);
  const start = { main: `dist/${folder}/main.js`, env: { DATABASE_URL: url } };
  return (settings) => new Instance(project, settings, start);
}

/** Nest's own timers have fired so often on each instance, so they would have called our methods by now. */
function untilPlainTicks(group, count) {
  const hasTicked = (instance, event) => instance.all(event).length >= count;
  return group.until(
    () => group.instances.every((it) => hasTicked(it, 'plain cron') && hasTicked(it, 'plain interval')),
    'the plain @Cron and @Interval',
  );
}

/** Ends the instances, so that the ledger is complete. */
async function checkEachTickOnce(group, keys) {
  const entriesOf = (key) => group.all('entered').filter((entry) => entry.key === key);
  await group.until(() => group.all('booted').length === group.instances.length, 'the boot');
  const bootedAt = Date.now();
  const hasTicked = (key) => entriesOf(key).filter(({ tick }) => tick > bootedAt).length >= 4;
  await group.until(() => keys.every(hasTicked), 'four ticks of each task');
  // A call from Nest's own timer takes the lock as a direct call does, and has no tick.
  const strays = () => group.all('entered').filter(({ tick }) => tick === undefined);
  assert.equal(strays().length, 0, `${strays().length} of ${group.all('entered').length} runs had no tick`);

  const manager = group.instances[0].remote();
  const histories = await Promise.all(keys.map((key) => settledHistory(manager, key)));
  await group.stop();
  assert.deepEqual(strays(), []);
  for (const [index, key] of keys.entries()) {
    assert.deepEqual(
      { key, ...auditTicks(entriesOf(key), histories[index], 1000) },
      { key, startedTwice: [], unaccountedFor: [], misrecorded: [] },
    );
  }
  group.assertSilent({ except: SKIPPED_TICK });
}

async function checkAsWritten(project, server) {
  const start = await starterOf(project, 'readme', server);
  await new Group([start({}), start({}), start({})]).during((group) => checkEachTickOnce(group, [KEY]));
}

async function checkVariants(project, server, firstImport) {
  const start = await starterOf(project, `${firstImport}-first`, server);
  const disabled = start({ enabled: false });
  await new Group([disabled]).during(async (group) => {
    await untilPlainTicks(group, 3);
    assert.deepEqual(disabled.all('entered'), [], 'The disabled instance ran a job while it was alone');

    group.instances.unshift(start({}), start({}), start({}));
    await untilPlainTicks(group, 1);
    await checkEachTickOnce(
      group,
      VARIANTS.map(({ key }) => key),
    );
    assert.deepEqual(disabled.all('entered'), [], 'The disabled instance ran a job beside the others');
  });
}

export async function checkExamples(project, server, context) {
  await context.test("runs each tick of the README's example once, on three instances", () =>
    checkAsWritten(project, server),
  );
  for (const first of IMPORT_ORDERS) {
    await context.test(
      `does so for each timer in either order, and not when disabled, with ${first} imported first`,
      () => checkVariants(project, server, first),
    );
  }
}

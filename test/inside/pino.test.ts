import { Logger } from '@nestjs/common';
import { Logger as PinoLogger, LoggerModule } from 'nestjs-pino';
import { TaskLockModule, withRunLog } from 'nestjs-task-lock';
import { boot } from '../nest/app.js';

let written: any[];
const stream = { write: (line: string) => void written.push(JSON.parse(line)) };

/** The lines of a run's log, while pino's own go to `written`. */
async function logThroughPino(job: (logger: Logger) => void) {
  written = [];
  const pino = LoggerModule.forRoot({ pinoHttp: [{ redact: ['card'] }, stream] });
  const { app, locks, manager } = await boot({ imports: [pino, TaskLockModule.forRoot()] });
  app.useLogger(withRunLog(app.get(PinoLogger)));
  await locks.runExclusive('job', () => job(new Logger('Billing')));
  return (await manager.getRunLog((await manager.history('job'))[0].id)).lines;
}

test("withRunLog around nestjs-pino copies each message without its fields, and leaves pino's own lines as they were", async () => {
  const lines = await logThroughPino((logger) => {
    logger.log('plain');
    logger.warn({ card: 4242 }, 'after its fields');
    logger.log({ card: 4242, msg: 'among its fields' });
    logger.error(new Error('Out of paper'));
  });

  expect(lines.map(({ level, message }) => `${level} ${message.split('\n')[0]}`)).toEqual([
    'log plain',
    'warn after its fields',
    'log among its fields',
    'error Error: Out of paper',
  ]);
  expect(written).toMatchObject([
    { context: 'Billing', msg: 'plain' },
    { card: '[Redacted]', msg: 'after its fields' },
    { card: '[Redacted]', msg: 'among its fields' },
    { err: { message: 'Out of paper' } },
  ]);
});

test('placeholders are filled in as pino fills them', async () => {
  const lines = await logThroughPino((logger) => {
    logger.log('n=%d', 5);
    logger.log('%s of %i at %f%%', 'page', 12.7, 0.5);
    logger.warn({ card: 4242 }, 'tried %d times', 3);
    logger.error('%s failed: %s', 'Mail', new RangeError('too long'));
    logger.log('%s and %s', 'one');
    logger.log('one %s', 'and', 'too many');
    logger.log('$& %s', '$& %d', 1);
    logger.log('100%s, 100%%');
    logger.log('%j', 5);
  });
  expect(lines[0].message).toBe('n=5');
  expect(lines.map(({ message }) => message)).toEqual(written.map(({ msg }) => msg));
});

test('a placeholder shows no field of an object, and no value makes the call throw', async () => {
  const lines = await logThroughPino((logger) => {
    logger.log('%o %O %j %s', { card: 4242 }, [{ card: 4242 }], { card: 4242 }, { card: 4242 });
    logger.log('%j', 5n);
  });
  expect(lines.map(({ message }) => message)).toEqual(['[object] [object] [object] [object]', '[object]']);
});

// A contender's side of subject.mjs.
import { mkdirSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector';
import { dirname } from 'node:path';

export const config = JSON.parse(process.argv[2]);

/** An error in a command ends the process, and so the benchmark. */
export function serve(commands) {
  if (config.profileTo) profileUntilExit(`${config.profileTo}-${process.pid}.cpuprofile`);
  process.on('disconnect', () => process.exit());
  process.on('message', ({ command, args }) => {
    void Promise.resolve(commands[command](...args)).then((value) => process.send({ value }));
  });
  process.send({});
}

/** Unlike `--cpu-prof`, this leaves out the loading of modules and the boot. */
function profileUntilExit(file) {
  const session = new Session();
  session.connect();
  session.post('Profiler.enable');
  session.post('Profiler.start');
  mkdirSync(dirname(file), { recursive: true });
  // A session with its own thread answers before `post` returns.
  process.on('exit', () =>
    session.post('Profiler.stop', (_, { profile }) => writeFileSync(file, JSON.stringify(profile))),
  );
}

/** Epoch milliseconds with their fraction. The servers share this host's clock. */
export const preciseNow = () => performance.timeOrigin + performance.now();

/** What a full collection leaves. */
export function heapMiB() {
  globalThis.gc();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

/** The time and this process's CPU time that `work` takes, divided by `count`. */
export async function timeEach(count, work) {
  const [startedAt, cpuBefore] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(cpuBefore);
  return { ms: (performance.now() - startedAt) / count, cpuMs: (user + system) / 1000 / count };
}

/** Gives a function that tells the longest time so far in which the event loop did not turn, and the CPU time in it. */
export function watchEventLoop() {
  let longest = { ms: 0, cpuMs: 0 };
  let [turnedAt, cpu] = [performance.now(), process.cpuUsage()];
  setInterval(() => {
    const { user, system } = process.cpuUsage(cpu);
    const ms = performance.now() - turnedAt;
    if (ms > longest.ms) longest = { ms, cpuMs: (user + system) / 1000 };
    [turnedAt, cpu] = [performance.now(), process.cpuUsage()];
  }, 1).unref();
  return () => longest;
}

/** Gives an empty job, and a function that tells how often it ran, when first and last, and the CPU time since. */
export function countJobs() {
  const jobs = { count: 0 };
  let cpuAtFirst;
  const job = async () => {
    jobs.count++;
    jobs.lastAt = preciseNow();
    jobs.firstAt ??= jobs.lastAt;
    cpuAtFirst ??= process.cpuUsage();
  };
  const read = () => {
    const { user, system } = process.cpuUsage(cpuAtFirst);
    return { ...jobs, cpuMs: (user + system) / 1000 };
  };
  return [job, read];
}

/** The same loops for every lock. `takeAndRelease(key)` must reject unless it got the key. */
export function lockCommands(takeAndRelease) {
  return {
    oneByOne: (key, count) =>
      timeEach(count, async () => {
        for (let done = 0; done < count; done++) await takeAndRelease(key);
      }),
    atOnce: (keys) => timeEach(keys.length, () => Promise.all(keys.map((key) => takeAndRelease(key)))),
  };
}

// A contender's side of subject.mjs.
export const config = JSON.parse(process.argv[2]);

/** An error in a command ends the process, and so the benchmark. */
export function serve(commands) {
  process.on('disconnect', () => process.exit());
  process.on('message', ({ command, args }) => {
    void Promise.resolve(commands[command](...args)).then((value) => process.send({ value }));
  });
  process.send({});
}

/** Epoch milliseconds with their fraction. The servers share this host's clock. */
export const preciseNow = () => performance.timeOrigin + performance.now();

/** The time and this process's CPU time that `work` takes, divided by `count`. */
export async function timeEach(count, work) {
  const [startedAt, cpuBefore] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(cpuBefore);
  return { ms: (performance.now() - startedAt) / count, cpuMs: (user + system) / 1000 / count };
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

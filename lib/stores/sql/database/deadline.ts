/** Drivers wait for ever on an exhausted pool or a silent server. `work` goes on after a timeout: stop it. */
export function withDeadline<T>(work: Promise<T>, ms: number): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer within ${Math.round(ms)} ms`)), ms);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

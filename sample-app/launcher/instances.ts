import cluster, { type Address, type Worker } from 'node:cluster';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

/**
 * The app's processes. They share no memory, as if on separate machines. Node's cluster module stands in for a
 * load balancer, so one address outlives any of them, and it ends them if this process dies.
 */
export class Instances {
  private readonly workers = new Map<string, Worker>();

  /** @param onCrash Told when an instance ends with an error of its own. */
  constructor(
    private readonly env: Record<string, string>,
    private readonly onCrash: (error: Error) => void,
  ) {
    cluster.setupPrimary({ exec: fileURLToPath(new URL('../src/main.js', import.meta.url)), silent: true });
  }

  /** Resolves to the shared port once the instance serves it, and never if it ends before. */
  start(name: string): Promise<number> {
    const worker = cluster.fork({ ...this.env, INSTANCE_ID: name });
    this.workers.set(name, worker);
    for (const input of [worker.process.stdout!, worker.process.stderr!]) {
      createInterface({ input }).on('line', (line) => console.error(`${name} | ${line}`));
    }
    // The cluster module may still be writing to an instance that has just been killed.
    worker.on('error', () => {});
    worker.process.once('close', (code) => {
      this.workers.delete(name);
      if (code) this.onCrash(new Error(`Instance ${name} ended with exit code ${code}. Its log is above.`));
    });
    return new Promise((resolve) => worker.once('listening', ({ port }: Address) => resolve(port)));
  }

  describe(): string {
    return [...this.workers].map(([name, worker]) => `${name} (pid ${worker.process.pid})`).join(', ');
  }

  /** A crash: the instance gets no chance to release anything. False if there is no such instance. */
  kill(name: string): boolean {
    return this.workers.get(name)?.process.kill('SIGKILL') ?? false;
  }

  /** An orderly end: each instance finishes its runs first. */
  async stopAll(): Promise<void> {
    const children = [...this.workers.values()].map((worker) => worker.process);
    for (const child of children) child.kill('SIGTERM');
    await Promise.all(children.map((child) => once(child, 'close')));
  }
}

import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster } from '../e2e/harness/cluster.mjs';
import { bundle } from '../support/bundle.mjs';
import { waitFor } from '../support/wait-for.mjs';
import {
  atConnectionLimit,
  LEASE_MS,
  NETWORK_FAULTS,
  NETWORK_STRAINS,
  PROCESS_FAULTS,
  PROCESS_STRAINS,
  SERVER_FAULTS,
} from './faults.mjs';
import { startTarget } from './targets.mjs';
import { Workload } from './workload.mjs';

const { TcpProxy } = await import(await bundle('test/support/tcp-proxy.ts'));

const CLOCK_OFFSETS_MS = [0, 300, -900, 240_000, -420_000];

/** A host with a wrong clock and a network of its own, on which an instance is booted again after each kill. */
class Slot {
  constructor(cluster, config, proxy) {
    Object.assign(this, { cluster, config, proxy });
  }

  async boot() {
    // A boot may find the store blocked by a frozen instance. A supervisor would start it again too.
    const tryBoot = () =>
      this.cluster.start(this.config).catch((error) => {
        if (!error.message.includes('STORE_UNAVAILABLE')) throw error;
      });
    this.instance = await waitFor(tryBoot, 'an instance to boot');
  }
}

/** Five instances on one store, under faults until enough ticks have started. */
export class ChaosRun {
  #target;
  #cluster;
  #workload;
  #slots = [];
  #faultCounts = {};
  #crashes = [];

  /** @returns figures, and a list of what each check found */
  static async perform(name, { ticks, keys, everyMs }) {
    const run = new ChaosRun(await startTarget(name), new Workload(keys, everyMs));
    try {
      await run.#boot();
      for (let round = 0; round === 0 || run.#workload.countTicks(run.#cluster.ledger) < ticks; round++) {
        await Promise.all([run.#harmInstances(PROCESS_STRAINS, NETWORK_STRAINS), run.#fillServer()]);
        await run.#harmInstances(PROCESS_FAULTS, NETWORK_FAULTS);
        await run.#harmExport(round);
        await run.#harmServer(round);
      }
      // Whatever the faults have left to catch up on is judged too.
      await run.#waitForEveryKey(Date.now());
      return await run.#judge();
    } catch (error) {
      console.error(run.#cluster.complaints().slice(-20).join('\n'));
      throw error;
    } finally {
      await run.#dispose();
    }
  }

  constructor(target, workload) {
    this.#target = target;
    this.#workload = workload;
    this.#cluster = new Cluster(this.#workload.config);
  }

  async #boot() {
    const { server, configFor } = this.#target;
    for (const [index, clockOffsetMs] of CLOCK_OFFSETS_MS.entries()) {
      const proxy = server && (await TcpProxy.start(server.url));
      this.#slots.push(new Slot(this.#cluster, { ...configFor(index, proxy?.port), clockOffsetMs }, proxy));
    }
    await Promise.all(this.#slots.map((slot) => slot.boot()));
    await this.#workload.scheduleStoredTasks(this.#slots[0].instance.manager);
    await this.#waitForEveryKey();
  }

  /** The faults overlap, each on an instance of its own, and one instance is always spared. */
  async #harmInstances(processFaults, networkFaults) {
    const faults = Object.entries({ ...processFaults, ...(this.#target.server && networkFaults) });
    const unharmed = new Set(this.#slots);
    const strike = async ([name, fault]) => {
      await sleep(randomInt(LEASE_MS));
      const victim = await this.#takeNextToStartARun(unharmed);
      await this.#inflict(name, fault, victim);
    };
    await Promise.all(faults.map(strike));
    await this.#waitForEveryKey();
  }

  /** The other faults seldom meet the one long job, so this one is aimed at it, just after its first checkpoint. */
  async #harmExport(round) {
    const { instance } = await this.#cluster.ledger.waitForMore({ event: 'saved', page: 1 });
    const faults = Object.entries(PROCESS_FAULTS);
    const victim = this.#slots.find((slot) => slot.instance.name === instance);
    await this.#inflict(...faults[round % faults.length], victim);
    await this.#waitForEveryKey();
  }

  /** A fault does most harm to an instance that is holding a key. */
  #takeNextToStartARun(slots) {
    const { ledger } = this.#cluster;
    const from = ledger.length;
    const take = () => {
      const starters = ledger.all({ event: 'start' }, from).map(({ instance }) => instance);
      const slot = [...slots].find(({ instance }) => starters.includes(instance.name));
      return slots.delete(slot) && slot;
    };
    return waitFor(take, 'an unharmed instance to start a run', { intervalMs: 5 });
  }

  /** Every key has to run on the connections that are open. */
  async #fillServer() {
    const fill = (server) => atConnectionLimit(server, () => this.#waitForRuns());
    if (this.#target.server) await this.#inflict('fullServers', fill, this.#target.server);
  }

  async #harmServer(round) {
    if (!this.#target.server) return;
    const faults = Object.entries(SERVER_FAULTS);
    await this.#inflict(...faults[round % faults.length], this.#target.server);
    await this.#waitForEveryKey();
  }

  #inflict(name, fault, victim) {
    this.#faultCounts[name] = (this.#faultCounts[name] ?? 0) + 1;
    return fault(victim);
  }

  /** Fails the run if a key does not come back by itself, and replaces any instance that died unasked. */
  async #waitForEveryKey(fromTick = 0) {
    await this.#waitForRuns(fromTick);
    for (const slot of this.#slots.filter(({ instance }) => !instance.isRunning)) {
      this.#crashes.push(slot.instance.output);
      await slot.boot();
    }
  }

  async #waitForRuns(fromTick = 0) {
    const { ledger } = this.#cluster;
    const from = ledger.length;
    await waitFor(() => this.#workload.hasAllRun(ledger, from, fromTick), 'every key to run again', {
      intervalMs: 200,
      timeoutMs: 600_000,
    });
  }

  async #judge() {
    const { ledger } = this.#cluster;
    const workload = this.#workload;
    const { manager } = await this.#cluster.start({ ...this.#target.configFor(0), ...workload.judgeConfig });
    const histories = await workload.endTicks(manager);
    // A stale holder may still be on its way to a write.
    await Promise.all(this.#slots.map(({ instance }) => instance.terminate()));
    const writes = await this.#target.readWrites();
    const { figures, violations } = await workload.judge({ manager, ledger, histories, writes });
    return {
      figures: { ...this.#faultCounts, ...figures },
      violations: { instancesCrashed: [...this.#crashes, ...ledger.all({ event: 'crash' })], ...violations },
    };
  }

  async #dispose() {
    await this.#cluster.dispose();
    for (const { proxy } of this.#slots) await proxy?.close();
    await this.#target.dispose();
  }
}

import { isFailed } from '../../core/machine/index-row.js';
import { LISTED_STATES, STATUS_FLAGS } from '../../core/row/row-index.js';
import type { HandlerInfo, InstanceInfo } from '../../core/task.types.js';
import type { Heartbeat } from '../scheduling/heartbeat.js';
import type { Owners } from '../store/owners.js';
import type { TaskReader } from './task-reader.js';

/** Reads who is live, and what each handler has to do. */
export class ClusterReader {
  constructor(
    private readonly reader: TaskReader,
    private readonly heartbeat: Heartbeat,
    private readonly owners: Owners,
  ) {}

  /** By name, and then oldest first. */
  async instances(): Promise<InstanceInfo[]> {
    const { rows } = await this.reader.store.liveInstances();
    const { instance, awaitsFirstBeat } = this.heartbeat;
    if (awaitsFirstBeat && !rows.some(({ id }) => id === instance.id)) rows.push(instance);
    return rows
      .sort((a, b) => compare(a.name, b.name) || a.startedAt - b.startedAt || compare(a.id, b.id))
      .map(({ id, name, startedAt, handlers }) => ({
        id,
        instanceId: name,
        startedAt: new Date(startedAt),
        handlers: handlers.toSorted(),
      }));
  }

  async handlers(): Promise<HandlerInfo[]> {
    const handlers = new Map<string, HandlerInfo>();
    const named = (name: string): HandlerInfo => {
      if (!handlers.has(name))
        handlers.set(name, {
          name,
          instances: 0,
          tasks: 0,
          running: 0,
          paused: 0,
          failed: 0,
          pending: 0,
          due: 0,
        });
      return handlers.get(name)!;
    };
    for (const name of (await this.instances()).flatMap((it) => it.handlers)) named(name).instances++;
    const owners = await this.owners.list('stored');
    for (const { handler, status, tasks } of await this.reader.store.countStored(owners)) {
      if (status === undefined) named(handler).tasks += tasks;
      else
        for (const state of LISTED_STATES) if (status & STATUS_FLAGS[state]) named(handler)[state] += tasks;
    }
    for (const [at, { tasks, since }] of (await this.reader.store.readBacklogs(owners, 0)).entries())
      if (since !== undefined) Object.assign(named(owners[at]!), { due: tasks, dueSince: new Date(since) });
    await this.countEdits(named);
    return [...handlers.keys()].sort().map(named);
  }

  /** A pause or a resume in SQL is in force at once, but reaches the store's index only with the row's next write. */
  private async countEdits(named: (handler: string) => HandlerInfo): Promise<void> {
    await this.reader.visitKeys(await this.reader.store.findEdited(), undefined, ({ draft }) => {
      const { controls, applied, state } = draft.row;
      if (!state.stored || controls.paused === applied.paused) return;
      const [counts, change] = [named(state.stored.handler), controls.paused ? 1 : -1];
      counts.paused += change;
      if (isFailed(false, state.stored.outcome, state.lastRun?.status)) counts.failed -= change;
    });
  }
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

// Each fault resolves once it has been undone.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

export const LEASE_MS = 1500;

/** Mostly longer than a lease, but some end just as it runs out. */
const outage = () => sleep(randomInt(LEASE_MS * 0.8, LEASE_MS * 2));

export const PROCESS_FAULTS = {
  async kills(slot) {
    await slot.instance.kill();
    await slot.boot();
  },

  async freezes({ instance }) {
    instance.freeze();
    await outage();
    instance.wake();
  },
};

export const NETWORK_FAULTS = {
  async cuts({ proxy }) {
    proxy.cut();
    await outage();
    proxy.restore();
  },

  async blackHoles({ proxy }) {
    proxy.blackHole();
    await outage();
    // As when a network heals, and each end learns that the other has given up.
    proxy.dropConnections();
    proxy.restore();
  },
};

export const SERVER_FAULTS = {
  async serverCrashes(server) {
    await server.kill();
    await server.start();
  },

  serverRestarts: (server) => server.restart(),
};

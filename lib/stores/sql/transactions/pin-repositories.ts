import type { EntityManager } from 'typeorm';

const MAKERS = ['getRepository', 'getTreeRepository', 'withRepository'] as const;

/**
 * Makes the manager's repositories use that manager, whatever the caller's context. typeorm-transactional would
 * send their statements to the ambient transaction, or to none, where they commit with no fence.
 */
export function pinRepositories(manager: EntityManager): EntityManager {
  for (const name of MAKERS) {
    const make = manager[name].bind(manager) as (source: unknown) => object;
    const pinned = (source: unknown): object =>
      Object.defineProperty(make(source), 'manager', { value: manager, configurable: true, writable: true });
    Object.assign(manager, { [name]: pinned });
  }
  return manager;
}

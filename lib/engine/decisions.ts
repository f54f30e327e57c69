import type { Notice } from '../core/machine/draft.js';
import { describeBadOverride } from '../core/views/problems.js';
import { toRunRecord } from '../core/views/task-views.js';
import { quote } from '../core/text.js';
import type { StoredFailures } from './failures/stored-failures.js';
import type { Runner } from './run/runner.js';
import type { Runtime } from './runtime/runtime.js';
import type { Followers } from './scheduling/followers.js';
import type { Housekeeper } from './scheduling/housekeeper.js';
import type { Membership } from './scheduling/membership.js';
import type { Scheduler } from './scheduling/scheduler.js';
import type { WakeUps } from './scheduling/wake-ups.js';
import type { Decision } from './store/batch.js';
import type { DamagedRows } from './store/damaged-rows.js';
import type { RowWatch } from './store/row-watch.js';

export interface DecisionListeners {
  runtime: Runtime;
  damagedRows: DamagedRows;
  rowWatch: RowWatch;
  runner: Runner;
  failures: StoredFailures;
  membership: Membership;
  followers: Followers;
  scheduler: Scheduler;
  wakeUps: WakeUps;
  housekeeper: Housekeeper;
}

/**
 * Called once a write to a task's row has been committed. Passes the state machine's notices on to the parts of the
 * engine that act on them.
 */
export function onDecision(parts: DecisionListeners, key: string, decision: Decision): void {
  parts.runtime.storeClock.observe(decision.now, decision.sentAt);
  parts.damagedRows.noteSound(key);
  parts.scheduler.observe(key, decision);
  parts.wakeUps.observe(key, decision);
  parts.rowWatch.lookAt(key);
  const [first] = decision.notices;
  const handler = first?.type === 'stored' ? first.handler : undefined;
  for (const notice of decision.notices) onNotice(parts, key, notice, handler);
  if (decision.notices.some(({ type }) => type === 'failed')) parts.failures.take(decision.now);
}

function onNotice(parts: DecisionListeners, key: string, notice: Notice, handler: string | undefined): void {
  switch (notice.type) {
    case 'sharded-run-started':
      return parts.runtime.emit({ type: 'started', key, record: toRunRecord(notice.record) });
    case 'reaped':
      return parts.runner.reportReaped(notice.claimId, notice, handler);
    case 'skipped':
      return parts.runtime.emit(
        {
          type: 'skipped',
          key,
          record: toRunRecord(notice.record),
          ticks: notice.ticks,
        },
        false,
        handler,
      );
    case 'overdue':
      return parts.runtime.emit({ type: 'overdue', key }, false, handler);
    case 'bad-override':
      return parts.runtime.hooks.warn(`Task ${quote(key)} ${describeBadOverride(notice.problem)}`);
    case 'succeeded':
      return parts.followers.onSuccess(key, notice);
    case 'owed':
      return parts.followers.onOwed(key, notice);
    case 'unfollowed':
      return parts.followers.onUnfollowed(key, notice.upstream);
    case 'taken-over':
      return parts.runtime.hooks.warn(
        `Task ${quote(key)} was a stored task of the handler ${quote(notice.handler)}, and a declaration in code has ` +
          'taken its key over. Its stored schedule and input are gone. If that was not meant, rename one of them.',
      );
    case 'commanded':
    case 'failed':
    case 'slot-freed':
    case 'stored':
      return undefined;
    case 'trim':
      return parts.housekeeper.trimSoon(key, notice);
    case 'removed':
      return void parts.membership.forget(key);
    case 'undeclared':
      return parts.membership.declareAgain(key);
  }
}

// How each state is told. Each has a word and a shape, so that none depends on its colour.
import type { RunRecord, RunStatus } from '../../core/run.types.js';
import type { HealthProblem } from '../../core/task.types.js';
import type { TaskSummary } from '../views/view.types.js';

export interface Look {
  label: string;
  tone: 'good' | 'bad' | 'warn' | 'busy' | 'quiet';
  icon:
    | 'play'
    | 'check'
    | 'cross'
    | 'hourglass'
    | 'question'
    | 'stop'
    | 'power'
    | 'skip'
    | 'warning'
    | 'pause'
    | 'dash'
    | 'clock';
}

const RUN_LOOKS: Record<RunStatus, Look> = {
  running: { label: 'Running', tone: 'busy', icon: 'play' },
  succeeded: { label: 'Succeeded', tone: 'good', icon: 'check' },
  failed: { label: 'Failed', tone: 'bad', icon: 'cross' },
  'timed-out': { label: 'Timed out', tone: 'bad', icon: 'hourglass' },
  lost: { label: 'Lost', tone: 'bad', icon: 'question' },
  cancelled: { label: 'Cancelled', tone: 'quiet', icon: 'stop' },
  interrupted: { label: 'Interrupted', tone: 'bad', icon: 'power' },
  skipped: { label: 'Skipped', tone: 'warn', icon: 'skip' },
};

const PROBLEM_LABELS: Partial<Record<HealthProblem['code'], string>> = {
  NO_INSTANCE: 'No instance',
  OVERDUE: 'Overdue',
  STALE_SUCCESS: 'Stale',
  KEEPS_FAILING: 'Keeps failing',
  BAD_OVERRIDE: 'Bad override',
  DAMAGED_ROW: 'Damaged',
  CLOCK_JUMP: 'Clock jumped',
  UNKNOWN_UPSTREAM: 'No upstream',
  FOLLOW_CYCLE: 'Cycle',
};

const CANCEL_REQUESTED: Look = { label: 'Cancel requested', tone: 'warn', icon: 'stop' };
export const WAITING: Look = { label: 'Waiting', tone: 'quiet', icon: 'clock' };

/** During a rolling deploy, a newer instance may have stored a status that this page does not know. */
export function statusLook(status: RunStatus): Look {
  return RUN_LOOKS[status] ?? { label: status, tone: 'quiet', icon: 'question' };
}

export function runLook({ status, cancelRequested }: RunRecord): Look {
  return status === 'running' && cancelRequested ? CANCEL_REQUESTED : statusLook(status);
}

export function wentWrong(run: RunRecord | undefined): boolean {
  return run !== undefined && statusLook(run.status).tone === 'bad';
}

export function problemLabel(code: HealthProblem['code']): string {
  return PROBLEM_LABELS[code] ?? code;
}

/** The one thing to know about a task. A failure is the cause of a stale success, and so comes before it. */
export function taskLook({ problems, overdue, lastRun, running, paused, outcome }: TaskSummary): Look {
  const trouble = (code: HealthProblem['code']): Look => ({
    label: problemLabel(code),
    tone: 'bad',
    icon: 'warning',
  });
  const stopper = problems.find(({ code }) => code !== 'STALE_SUCCESS');
  if (running?.cancelRequested) return CANCEL_REQUESTED;
  if (stopper ?? overdue) return trouble(stopper?.code ?? 'OVERDUE');
  if (running?.origin === 'keep-running' && !problems[0]) return runLook(running);
  if (!paused && lastRun && wentWrong(lastRun)) return runLook(lastRun);
  if (!paused && outcome === 'failed') return RUN_LOOKS.failed;
  if (problems[0]) return trouble(problems[0].code);
  if (paused) return { label: 'Paused', tone: 'warn', icon: 'pause' };
  if (running) return runLook(running);
  if (!lastRun) return { label: 'Not run yet', tone: 'quiet', icon: 'dash' };
  return lastRun.status === 'succeeded' ? { ...RUN_LOOKS.succeeded, label: 'OK' } : runLook(lastRun);
}

/** For a run that is still going, so far. */
export function elapsedMs(run: RunRecord, now: Date): number {
  return Math.max(0, (run.finishedAt ?? now).getTime() - run.startedAt.getTime());
}

import type { CanActivate } from '@nestjs/common';
import { TaskLockError } from '../core/task-lock.error.js';
import { quote } from '../core/text.js';
import { inContext, readBoolean } from '../core/options/values.js';
import type { DashboardSettings, FactoryOptions, TaskLockDashboardOptions } from './dashboard.options.js';

const OPTION_NAMES = ['path', 'guards', 'imports', 'basicAuth', 'unprotected', 'readOnly', 'editStoredTasks'];

function refuse(problem: string): never {
  throw new TaskLockError('INVALID_OPTION', `TaskLockDashboardModule: ${problem}`);
}

/** Nest skips a guard that it cannot call, which here would leave the dashboard open. */
export function checkGuards(guards: TaskLockDashboardOptions['guards'] = []): typeof guards {
  if (!Array.isArray(guards)) refuse(`guards is ${quote(guards)}. Give an array, such as [AdminGuard].`);
  for (const [index, guard] of guards.entries()) {
    if (typeof guard === 'function' && guard.name === '') {
      refuse(
        `guards[${index}] is a class with no name, which Nest 10 would skip. Name it, or wrap it in mixin().`,
      );
    }
    const target = (typeof guard === 'function' ? guard.prototype : guard) as CanActivate | undefined;
    if (typeof target?.canActivate === 'function') continue;
    refuse(
      `guards[${index}] is ${quote(guard)}, which has no canActivate method. Give a guard class or instance.`,
    );
  }
  return guards;
}

export function checkOptions(
  given: TaskLockDashboardOptions,
  fromFactory: FactoryOptions,
): DashboardSettings {
  if (typeof fromFactory !== 'object' || fromFactory === null) {
    refuse('useFactory returned no object. Return the options, such as { basicAuth }.');
  }
  for (const name of ['guards', 'imports']) {
    if (name in fromFactory)
      refuse(`useFactory returned ${name}, too late for Nest. Put it beside useFactory.`);
  }
  // An unset variable in the factory must not undo a password or a readOnly given beside it.
  const defined = Object.entries(fromFactory).filter(([, value]: [string, unknown]) => value !== undefined);
  const options: TaskLockDashboardOptions = { ...given, ...Object.fromEntries(defined) };
  const unknown = Object.keys(options).find((name) => !OPTION_NAMES.includes(name));
  if (unknown) refuse(`there is no option ${quote(unknown)}. The options are ${OPTION_NAMES.join(', ')}.`);

  const basicAuth = checkBasicAuth(options.basicAuth);
  const unprotected = checkFlag('unprotected', options.unprotected);
  if (!basicAuth && !options.guards?.length && !unprotected) {
    refuse(
      'anyone could run and pause your tasks. Give guards: [YourGuard] or basicAuth: { username, password }, ' +
        'or unprotected: true if something else keeps strangers out.',
    );
  }
  return {
    path: checkPath(options.path),
    basicAuth,
    readOnly: checkFlag('readOnly', options.readOnly),
    editStoredTasks: checkFlag('editStoredTasks', options.editStoredTasks),
  };
}

function checkFlag(name: string, value: unknown = false): boolean {
  return inContext('TaskLockDashboardModule', () => readBoolean(name, value));
}

function checkPath(path: unknown = 'tasks'): string {
  const segments = typeof path === 'string' ? path.trim().split('/').filter(Boolean) : undefined;
  if (!segments?.every((segment) => /^(?!\.+$)[\w.~-]+$/.test(segment))) {
    refuse(`path is ${quote(path)}. Use letters, digits and - _ . ~ between slashes, such as "admin/tasks".`);
  }
  return segments.join('/');
}

// No message here quotes a value: a misplaced one may be the password.
function checkBasicAuth(basicAuth: DashboardSettings['basicAuth']): DashboardSettings['basicAuth'] {
  if (basicAuth === undefined) return undefined;
  for (const name of ['username', 'password'] as const) {
    const value: unknown = basicAuth?.[name];
    if (typeof value !== 'string' || value.trim() === '') {
      refuse(
        `basicAuth.${name} is empty or not a string. Give basicAuth: { username, password }, ` +
          'and if it comes from the environment, check that the variable is set.',
      );
    }
    if (/\p{Control}/u.test(value)) {
      refuse(
        `basicAuth.${name} has a line break or other control character, which nobody can type. Trim it.`,
      );
    }
  }
  if (basicAuth.username.includes(':')) {
    refuse('basicAuth.username has a colon, which Basic authentication cannot carry. Choose another name.');
  }
  return { username: basicAuth.username, password: basicAuth.password };
}

import { type Place, toQuery } from './address.js';
import { createStore } from './store.js';

const READ_TIMEOUT_MS = 15_000;
const CHANGE_TIMEOUT_MS = 30_000;
const DATE_FIELDS = new Set(
  'now readAt at dueAt scheduledAt startedAt finishedAt until since nextRunAt lastSuccessAt startAt endAt'.split(
    ' ',
  ),
);

/** Wherever a prefix or a proxy has put the page, its routes are right below it. */
export const BASE = location.origin + location.pathname.replace(/\/*$/, '/');

/** Counts the changes that this page has sent, so that every view is read again after each. */
export const changesSent = createStore(0);

interface Failure {
  /** 0 if there was no answer, and 302 for any redirect. */
  status: number;
  /** Only the dashboard's own refusals have one. */
  code?: string;
  /** The browser has asked for a password, and would ask again. */
  hasPrompted?: boolean;
}

export class ApiError extends Error {
  constructor(
    readonly failure: Failure,
    message = '',
  ) {
    super(message);
  }
}

function revive(name: string, value: unknown): unknown {
  if (name === 'ticks') return (value as string[]).map((tick) => new Date(tick));
  return DATE_FIELDS.has(name) && typeof value === 'string' ? new Date(value) : value;
}

function parse(text: string): Record<string, unknown> | undefined {
  try {
    return JSON.parse(text, revive) as Record<string, unknown>;
  } catch {
    return undefined;
  }
}

async function request<T>(path: string, timeoutMs: number, init?: RequestInit): Promise<T> {
  let response: Response;
  let text: string;
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    // A redirect is a guard or a proxy sending us to a page of its own, and must not be remembered.
    response = await fetch(BASE + path, { ...init, redirect: 'manual', cache: 'no-store', signal });
    text = await response.text();
  } catch {
    throw new ApiError({ status: 0 });
  }
  const { status, headers } = response;
  if (response.type === 'opaqueredirect') throw new ApiError({ status: 302 });
  const body = parse(text);
  if (response.ok && (body || status === 204)) return body as T;
  const code = body?.statusCode === status && typeof body.code === 'string' ? body.code : undefined;
  const hasPrompted = status === 401 && /\bBasic\b/i.test(headers.get('WWW-Authenticate') ?? '');
  throw new ApiError({ status, code, hasPrompted }, typeof body?.message === 'string' ? body.message : '');
}

export function read<T>(path: string, query: Place): Promise<T> {
  return request(`${path}?${toQuery(query)}`, READ_TIMEOUT_MS);
}

/** The key goes in the query, the one form that every key survives, through every proxy. */
export function change<T = void>(method: string, key: string, action: string, body: object = {}): Promise<T> {
  const init = { method, headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  return request<T>(`api/tasks/-/${action}?${toQuery({ key })}`, CHANGE_TIMEOUT_MS, init).finally(() =>
    changesSent.set(changesSent.get() + 1),
  );
}

export function codeOf(error: unknown): string | undefined {
  return error instanceof ApiError ? error.failure.code : undefined;
}

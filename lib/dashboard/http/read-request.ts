import type { TaskFilter } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import { DATE_RANGE, parseInstant } from '../../core/options/instant.js';
import { readInteger } from '../../core/options/values.js';
import { describeRounding } from '../words/rounding.js';
import type { HttpRequest } from './http-exchange.service.js';
import { badRequest, Refusal } from './refusal.js';

export type JsonBody = Record<string, unknown>;

export function unknownRoute(): Refusal {
  return new Refusal(
    404,
    'UNKNOWN_ROUTE',
    'There is no such route. Under api/tasks/:key, with the key percent-encoded, there are GET, PUT, DELETE, ' +
      'GET runs and changes, POST pause, resume, trigger and cancel, and PUT and DELETE schedule.',
  );
}

/**
 * Clients resolve the segments `.` and `..` before sending, and some proxies decode `%2F`. So the key may
 * also come as `?key=`, with `-` in its place in the path.
 */
export function readTaskPath(path: string, query: URLSearchParams): { key: string; action: string } {
  const [, segment, action = ''] = /\/api\/tasks\/([^/]+)(?:\/([^/]+))?\/?$/i.exec(path) ?? [];
  if (segment === undefined) throw unknownRoute();
  const keyInQuery = query.get('key');
  if (keyInQuery !== null) {
    if (segment === '-') return { key: keyInQuery, action };
    throw badRequest('The key is in both the path and the query. With ?key=, write - in the path.');
  }
  // Both routers have already refused a malformed escape.
  return { key: decodeURIComponent(segment), action };
}

/** A form on another site can send the user's credentials along, but not this content type. */
export function readJsonBody({ headers, body }: HttpRequest): JsonBody {
  if (!/^application\/json\s*(;|$)/i.test(headers['content-type'] ?? '')) {
    throw new Refusal(
      415,
      'JSON_REQUIRED',
      'A change needs the header "Content-Type: application/json" and a JSON body, if only {}.',
    );
  }
  if (body === undefined) {
    if (!headers['transfer-encoding'] && !Number(headers['content-length'])) return {};
    throw new Refusal(
      500,
      'BODY_NOT_PARSED',
      "The app did not parse the request's body, so nothing was changed. " +
        "If it has bodyParser: false, add a JSON parser for the dashboard's path.",
    );
  }
  if (Object.prototype.toString.call(body) !== '[object Object]') {
    throw badRequest('The body must be a JSON object, if only {}.');
  }
  return body as JsonBody;
}

/** A misspelt field would otherwise be dropped, and a job run without its input. */
export function allowFields(body: JsonBody, names: string[]): void {
  const unknown = Object.keys(body).find((name) => !names.includes(name));
  if (unknown === undefined) return;
  throw badRequest(`The body has the unknown field ${quote(unknown)}. It may have ${names.join(', ')}.`);
}

/** The app's body parser has already rounded such a number, so `TaskManager` would find nothing wrong with it. */
export function refuseRoundedNumbers(input: unknown): void {
  // A list that grows, since a body can be nested more deeply than the stack allows.
  const values = [input];
  for (const value of values) {
    const problem = describeRounding(value);
    if (problem) throw badRequest(`input: ${problem}`);
    if (typeof value === 'object' && value !== null)
      for (const each of Object.values(value)) values.push(each);
  }
}

export function readWholeNumber(query: URLSearchParams, name: string, min = 1): number | undefined {
  const text = query.get(name);
  return text ? readInteger(name, text, min) : undefined;
}

/** `TaskManager` checks the values. */
export function readTaskFilter(query: URLSearchParams): TaskFilter | undefined {
  const given = ['kind', 'handler', 'state', 'search', 'limit', 'after'].filter((name) => query.get(name));
  return given.length > 0 ? Object.fromEntries(given.map((name) => [name, query.get(name)])) : undefined;
}

/** The zone is required, since instances may differ in theirs. */
export function readInstant(name: string, value: unknown): Date | undefined {
  if (value === undefined || value === null) return undefined;
  const time = parseInstant(value);
  if (!Number.isNaN(time)) return new Date(time);
  throw badRequest(
    `${name} is ${quote(value)}. Give a time with its zone, ${DATE_RANGE}, such as "2030-01-31T05:00:00Z".`,
  );
}

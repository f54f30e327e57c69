// Why a request failed, in the page's own words. The API's messages are for programmers, and a proxy's are anything.
import { ApiError } from './api.js';

export interface Cause {
  title: string;
  text: string;
}

const BY_CODE: Record<string, Cause> = {
  STORE_UNAVAILABLE: {
    title: 'The store is unreachable',
    text: 'No task starts on an instance that cannot reach it.',
  },
  SHUTTING_DOWN: { title: 'The instance is shutting down', text: 'Another one may answer next.' },
  TRIGGER_PENDING: { title: 'This task already has a run waiting', text: 'Let it start, or withdraw it.' },
  READ_ONLY: { title: 'This dashboard is read-only', text: 'Nothing was changed.' },
};

const BY_STATUS: Record<number, Cause> = {
  0: { title: 'The app is not answering', text: 'Tasks may still be running.' },
  200: { title: 'Something other than the dashboard answered', text: 'It may be a sign-in page or a proxy.' },
  302: {
    title: 'The request was redirected',
    text: 'A proxy or a guard sent it elsewhere. If that is to sign in again, reload the page.',
  },
  401: { title: 'You are not signed in', text: 'Reload the page to sign in.' },
  403: { title: 'Access was refused', text: 'A guard or a proxy answered HTTP 403.' },
  404: {
    title: 'The dashboard was not found',
    text: 'The answer was HTTP 404, as from an instance that has no dashboard.',
  },
  413: { title: 'This is too large to send', text: 'The app or a proxy refused it. Shorten the input.' },
  429: { title: 'There were too many requests', text: 'A rate limit answered HTTP 429.' },
};

export function causeOf({ failure: { status, code = '' }, message }: ApiError): Cause {
  const known = BY_CODE[code] ?? (code && status !== 401 ? undefined : BY_STATUS[status]);
  if (known) return known;
  if (status === 400) return { title: 'This address is not valid', text: message };
  const title = status >= 500 ? 'The app or a proxy answered with an error' : 'The request was refused';
  return { title, text: code ? message : `The answer was HTTP ${status}.` };
}

/** For a change, or for what was typed into its dialog. */
export function whyNotDone(error: unknown): string {
  if (!(error instanceof ApiError)) return (error as Error).message;
  const { status, code } = error.failure;
  if (code && !BY_CODE[code] && status !== 401) return withFieldNames(error.message);
  const { title, text } = causeOf(error);
  const isInDoubt = status === 0 || status >= 500;
  return `${title}. ${isInDoubt ? 'The change may have been made all the same: look before you try again.' : text}`;
}

/** A refusal opens with the option's name, where the dialog has a label. */
export function withFieldNames(message: string): string {
  const labels: Record<string, string> = {
    everyMs: 'The interval',
    timeoutMs: 'The timeout',
    timeZone: 'The time zone',
    retries: 'The number of retries',
    description: 'The description',
    input: 'The input',
    at: 'The time',
  };
  return message.replace(/(?<=^|: )\w+(?= (?:is|has) )/, (name) => labels[name] ?? name);
}

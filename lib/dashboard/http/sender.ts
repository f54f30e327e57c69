import { MAX_BY_LENGTH } from '../../core/options/command-options.js';
import { cut, quote } from '../../core/text.js';
import type { HttpRequest } from './http-exchange.service.js';

/** Who asks for a change. */
export interface Sender {
  name?: string;
  address?: string;
}

/** The name comes from a guard or from the options, and never from the request's own text. */
export function readSender({ user, ip }: HttpRequest, basicAuthName?: string): Sender {
  const { username, email, id, sub } = (user ?? {}) as Record<string, unknown>;
  const name = [username, email, id, sub, user, basicAuthName].find(
    (value): value is string | number =>
      (typeof value === 'string' && value !== '') || typeof value === 'number',
  );
  return { name: name === undefined ? undefined : cut(String(name), MAX_BY_LENGTH), address: ip };
}

/** For the log. Behind a trusted proxy, the address is text from a header. */
export function describeSender({ name, address }: Sender): string {
  return `${name === undefined ? 'an unnamed user' : quote(name)} at ${quote(address)}`;
}

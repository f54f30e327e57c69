// PostgreSQL takes longer to parse and plan a change of one row than to run it. So a connection that sends the same
// statement many times a second prepares it. This is done in SQL, because a round trip has several statements.
import type { Reply } from '../script.js';
import type { Driver } from './driver.js';

/** No statement can have it otherwise: PostgreSQL takes no NUL, and its dialect's literals have none. */
const MARK = '\0';
/** A plan that was made for a small table must not be kept while the table grows. */
const FORGET_AFTER_MS = 5000;
/** Within that time. An app that only runs its cron jobs seldom gets there, and would gain nothing. */
export const USES_BEFORE_PREPARING = 10;

/** Marks a value that differs from one sending of a statement to the next. An empty one only marks the statement. */
export const parameter = (sql: string): string => `${MARK}${sql}${MARK}`;

/** The driver, made to understand `parameter`. */
export function withPreparedStatements<Raw extends object>(driver: Driver<Raw>): Driver<Raw> {
  const sessions = new WeakMap<Raw, PreparedStatements>();
  return {
    ...driver,
    async setUp(raw, ...settings) {
      const session = await driver.setUp(raw, ...settings);
      // Settings are sent with each trip only behind a pooler, where nothing may stay in the server's session.
      if (!session.guards().beforeTrip)
        sessions.set(raw, new PreparedStatements((statements) => driver.send(raw, statements)));
      return session;
    },
    send: (raw, statements) =>
      sessions.get(raw)?.send(statements) ?? driver.send(raw, statements.map(unmarked)),
  };
}

const unmarked = (statement: string): string => statement.replaceAll(MARK, '');

/** Those of one connection. */
class PreparedStatements {
  /** Both by a statement's text, with `$1`, `$2` and so on for its values. */
  private readonly uses = new Map<string, number>();
  private readonly names = new Map<string, string>();
  private forgetAt = 0;

  constructor(private readonly sendAsIs: (statements: string[]) => Promise<Reply[]>) {}

  async send(statements: string[]): Promise<Reply[]> {
    if (performance.now() >= this.forgetAt) this.forget();
    const sent: string[] = [];
    const positions = statements.map((statement) => sent.push(...this.translate(statement)) - 1);
    try {
      const replies = await this.sendAsIs(sent);
      return positions.map((position) => replies[position]!);
    } catch (error) {
      // The server may have stopped before a PREPARE, or a table may no longer fit a prepared statement.
      this.forget();
      throw error;
    }
  }

  /** What to send for it. The last has its reply. */
  private translate(statement: string): string[] {
    if (!statement.includes(MARK)) return [statement];
    const { text, values } = takeApart(statement);
    const before = [];
    let name = this.names.get(text);
    if (name === undefined) {
      const uses = this.uses.get(text) ?? 0;
      this.uses.set(text, uses + 1);
      if (uses < USES_BEFORE_PREPARING) return [unmarked(statement)];
      if (this.names.size === 0) before.push('DEALLOCATE ALL');
      name = `task_lock_${this.names.size}`;
      this.names.set(text, name);
      before.push(`PREPARE ${name} AS ${text}`);
    }
    return [...before, values.length > 0 ? `EXECUTE ${name} (${values.join(', ')})` : `EXECUTE ${name}`];
  }

  private forget(): void {
    this.uses.clear();
    this.names.clear();
    this.forgetAt = performance.now() + FORGET_AFTER_MS;
  }
}

function takeApart(statement: string): { text: string; values: string[] } {
  const values: string[] = [];
  let text = '';
  statement.split(MARK).forEach((part, index) => {
    if (index % 2 === 0) text += part;
    else if (part) text += `$${values.push(part)}`;
  });
  return { text, values };
}

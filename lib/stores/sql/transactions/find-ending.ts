const ENDING = /^(COMMIT|END|ROLLBACK|ABORT)( WORK| TRANSACTION)?( AND( NO)? CHAIN)?(( NO)? RELEASE)?$/i;
const STARTS_TRANSACTION = /^BEGIN($| (WORK|TRANSACTION|ISOLATION|READ)\b)/i;

/** How the statements start before which MySQL or MariaDB commits, by their manuals' lists of implicit commits. */
const COMMITTING_STARTS = [
  'ALTER|RENAME|TRUNCATE|IMPORT|INSTALL|UNINSTALL|GRANT|REVOKE',
  'CREATE(?!( OR REPLACE)? TEMPORARY\\b)|DROP(?! (TEMPORARY|PREPARE)\\b)',
  'BEGIN(?=( WORK)?$)|START|STOP|CHANGE|LOCK|BACKUP|SHUTDOWN',
  'ANALYZE( \\w+)? TABLES?|CHECK|OPTIMIZE|REPAIR|FLUSH|RESET(?! PERSIST\\b)|(CACHE|LOAD) INDEX',
  'SET (PASSWORD|DEFAULT ROLE)',
  // One `@` makes it a variable of the user's.
  'SET( .+ ,)?( @ @)?( (SESSION|LOCAL)( \\.)?)? AUTOCOMMIT(?=( :)? = (?!(0|OFF|FALSE)\\b))',
];
const COMMITS_IMPLICITLY = new RegExp(`^(SET STATEMENT .+? FOR )?(${COMMITTING_STARTS.join('|')})\\b`, 'i');

/** A comment, a text, a quoted name, a word, or any other sign. What is left open runs to the end. */
const TOKEN =
  /--.*|\/\*[^]*?(?:\*\/|$)|'[^']*'?|"[^"]*"?|`[^`]*`?|(\$(?:[a-z_]\w*)?\$)[^]*?(?:\1|$)|\w[\w$]*|\S/gi;
/** MySQL runs what is inside a comment that opens with `/*!`, so only its two ends count as comments. */
const MYSQL_TOKEN =
  /(?:#|--(?!\S)).*|\/\*M?!\d*|\*\/(?!\*)|\/\*[^]*?(?:\*\/|$)|'[^']*'?|"[^"]*"?|`[^`]*`?|\w[\w$]*|\S/g;

/**
 * The first statement in `sql` that would end the open transaction. Work must never be refused for its data, so the
 * search stops at whatever servers and their modes read in different ways, and at a block, which has its own END.
 */
export function findEnding(sql: string, isMysql = false): string | undefined {
  if (!isMysql && !/\b(COMMIT|END|ROLLBACK|ABORT)\b/i.test(sql)) return undefined;
  for (const statement of statementsOf(sql, isMysql)) {
    if (ENDING.test(statement)) return statement;
    const [start] = (isMysql && COMMITS_IMPLICITLY.exec(statement)) || [];
    if (start) return start;
    if (/\bBEGIN\b/i.test(statement) && !STARTS_TRANSACTION.test(statement)) break;
  }
  return undefined;
}

/** For what `findEnding` gave: whether it ends the transaction only as a side effect. */
export function isImplicit(ending: string): boolean {
  return !ENDING.test(ending);
}

/** With no comments, single spaces, and `?` for all that is quoted. */
function* statementsOf(sql: string, isMysql: boolean): Generator<string> {
  // A large INSERT would block the event loop while it is split up, and with no statement after it nothing can be found.
  if (/^\s*(INSERT|REPLACE|UPDATE|DELETE|SELECT)\b/i.test(sql) && !sql.includes(';')) return;
  let words: string[] = [];
  for (const [token] of sql.matchAll(isMysql ? MYSQL_TOKEN : TOKEN)) {
    if (token === ';') {
      yield words.join(' ');
      words = [];
    } else if (!/^(--|\/\*|\*\/|#)/.test(token)) words.push(/^['"`$]/.test(token) ? '?' : token);
    // Whether a backslash escapes the quote after it depends on the server's mode.
    if ((token === '#' && !isMysql) || (/^['"]/.test(token) && token.at(-2) === '\\')) break;
  }
  yield words.join(' ');
}

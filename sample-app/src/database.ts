import type { DataSourceOptions } from 'typeorm';
import { Invoice } from './billing/invoice.entity.js';
import { BlacklistEntry } from './blacklist/blacklist-entry.entity.js';
import { readDatabaseUrl } from './database-url.js';
import { ExportedPage } from './exports/exported-page.entity.js';
import { OutboxMail } from './mail/outbox-mail.entity.js';
import { User } from './signups/user.entity.js';
import { WelcomeMail } from './signups/welcome-mail.entity.js';
import { TenantMessage } from './tenants/tenant-message.entity.js';

/** Keeps the sample's tables apart from whatever else is in the database. */
export const TABLE_PREFIX = 'lock_sample_';

export function databaseOptions(url: string): DataSourceOptions {
  return {
    ...readDatabaseUrl(url),
    entities: [OutboxMail, Invoice, BlacklistEntry, TenantMessage, User, WelcomeMail, ExportedPage],
    entityPrefix: TABLE_PREFIX,
  };
}

import { sql as drizzleSql } from 'drizzle-orm';
import { Kysely, sql as kyselySql } from 'kysely';
import type { TaskManager, TaskRun } from 'nestjs-task-lock';
import { book as bookWithDrizzle } from './book.drizzle.js';
import { book as bookWithKysely } from './book.kysely.js';
import { book as bookWithPrisma } from './book.prisma.js';
import { drizzleDatabase, kyselyDialect, prismaAdapter } from './connect.js';
import { PrismaClient } from './generated/client.js';
import { pay as payWithDrizzle } from './pay.drizzle.js';
import { pay as payWithKysely } from './pay.kysely.js';
import { pay as payWithPrisma } from './pay.prisma.js';
import type { Tables } from './schema.js';

export interface Client {
  /** The library's recipes. */
  pay(run: TaskRun, invoice: number): Promise<void>;
  book(tasks: TaskManager, invoice: number): Promise<void>;
  /** Sends a statement outside any transaction. */
  outside(sql: string): unknown;
}

export const CLIENTS: Record<string, (url: string, isolation: string) => Client> = {
  Prisma(url, isolation) {
    // Prisma's own limit of five seconds would end a frozen transaction before the fence had to.
    const transactionOptions = { timeout: 300_000, maxWait: 60_000 };
    const prisma = new PrismaClient({ adapter: prismaAdapter(url, isolation), transactionOptions });
    return {
      pay: (run, invoice) => payWithPrisma(prisma, run, invoice),
      book: (tasks, invoice) => bookWithPrisma(prisma, tasks, invoice),
      outside: (sql) => prisma.$executeRawUnsafe(sql),
    };
  },
  Kysely(url, isolation) {
    const db = new Kysely<Tables>({ dialect: kyselyDialect(url, isolation) });
    return {
      pay: (run, invoice) => payWithKysely(db, run, invoice),
      book: (tasks, invoice) => bookWithKysely(db, tasks, invoice),
      outside: (sql) => kyselySql.raw(sql).execute(db),
    };
  },
  Drizzle(url, isolation) {
    const db = drizzleDatabase(url, isolation);
    return {
      pay: (run, invoice) => payWithDrizzle(db, run, invoice),
      book: (tasks, invoice) => bookWithDrizzle(db, tasks, invoice),
      outside: (sql) => db.execute(drizzleSql.raw(sql)),
    };
  },
};

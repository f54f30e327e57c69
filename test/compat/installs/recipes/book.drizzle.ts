// book.drizzle.ts
import { sql } from 'drizzle-orm';
import type { TaskManager } from 'nestjs-task-lock';
import { type Database, payment } from './schema.js';

export async function book(db: Database, tasks: TaskManager, invoice: number) {
  await db.transaction(async (tx) => {
    await tx.insert(payment).values({ invoice });
    await tasks.inTransaction((text) => tx.execute(sql.raw(text))).enqueue('receipt', { invoice });
  });
}

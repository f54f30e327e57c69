// book.kysely.ts
import { type Kysely, sql } from 'kysely';
import type { TaskManager } from 'nestjs-task-lock';
import type { Tables } from './schema.js';

export async function book(db: Kysely<Tables>, tasks: TaskManager, invoice: number) {
  await db.transaction().execute(async (tx) => {
    await tx.insertInto('payment').values({ invoice }).execute();
    await tasks.inTransaction((text) => sql.raw(text).execute(tx)).enqueue('receipt', { invoice });
  });
}

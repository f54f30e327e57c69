// book.prisma.ts
import type { TaskManager } from 'nestjs-task-lock';
import type { PrismaClient } from './generated/client.js';

export async function book(prisma: PrismaClient, tasks: TaskManager, invoice: number) {
  await prisma.$transaction(async (tx) => {
    await tx.payment.create({ data: { invoice } });
    await tasks.inTransaction((sql) => tx.$executeRawUnsafe(sql)).enqueue('receipt', { invoice });
  });
}

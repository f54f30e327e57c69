import type { TaskRun } from 'nestjs-task-lock';
import type { DataSource } from 'typeorm';

export async function saveReport(dataSource: DataSource, run: TaskRun, body: string) {
  const { affected } = await dataSource
    .createQueryBuilder()
    .update('report')
    .set({ body, fence: run.fencingToken })
    .where('id = 1 AND fence <= :token', { token: run.fencingToken })
    .execute();
  if (affected === 0) throw new Error('A newer run has written the report.');
}

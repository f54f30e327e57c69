import { Injectable, Optional } from '@nestjs/common';
import { CronTask, InjectThreadPool, Pooled, ThreadPool } from 'nestjs-task-lock';
import { report } from './settings.js';

/** Provided only where piscina is to be used. */
@Injectable()
export class Threads {
  constructor(@InjectThreadPool('squares') readonly squares: ThreadPool<number, number>) {}
}

@Injectable()
export class ItemsTask extends CronTask<number> {
  constructor(@Optional() private readonly threads?: Threads) {
    super('items', { pool: 'items' });
  }

  protected findTaskList(): number[] {
    return [1, 2, 3];
  }

  protected async doOneTask(item: number): Promise<void> {
    report('item', { square: await this.square(item) });
  }

  @Pooled()
  private async square(item: number): Promise<number> {
    return this.threads ? this.threads.squares.run(item) : item * item;
  }
}

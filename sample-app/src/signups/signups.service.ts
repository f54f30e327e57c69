import { ConflictException, Injectable } from '@nestjs/common';
import { TaskHandler, TaskManager, type TaskRun } from 'nestjs-task-lock';
import { DataSource } from 'typeorm';
import { User } from './user.entity.js';
import { WelcomeMail } from './welcome-mail.entity.js';

@Injectable()
export class SignupsService {
  constructor(
    private readonly dataSource: DataSource,
    private readonly tasks: TaskManager,
  ) {}

  /** One commit has both the user and the task, so no crash or rollback can leave one without the other. */
  signUp(email: string, rollBack: boolean): Promise<User> {
    return this.dataSource.transaction(async (manager) => {
      const user = await manager.save(manager.create(User, { email }));
      await this.tasks.inTransaction(manager).enqueue('welcome', { userId: user.id });
      // Stands for a later step of the signup that fails.
      if (rollBack) throw new ConflictException('The signup was rolled back, and so was its mail.');
      return user;
    });
  }

  @TaskHandler('welcome', { retries: 5 })
  async welcome(run: TaskRun<{ userId: number }>): Promise<void> {
    const { userId } = run.input;
    await run.transaction(async (manager) => {
      // An earlier attempt may have died just after its commit.
      if (await manager.existsBy(WelcomeMail, { userId })) return;
      const { email } = await manager.findOneByOrFail(User, { id: userId });
      await manager.insert(WelcomeMail, { userId, recipient: email });
    });
  }
}

import { Injectable, Module } from '@nestjs/common';
import { currentRun, ExclusiveCron, TaskLockModule } from 'nestjs-task-lock';

@Injectable()
export class Mailer {
  async send(subject: string) {
    console.log(subject);
  }
}

@Injectable()
export class Digest {
  constructor(private readonly mailer: Mailer) {}

  @ExclusiveCron('digest', { cron: '0 5 * * *', timeZone: 'UTC', retries: 1 })
  async send() {
    const day = currentRun().scheduledAt?.toISOString().slice(0, 10);
    await this.mailer.send(`Digest of ${day ?? 'today'}`);
  }
}

@Module({ imports: [TaskLockModule.forRoot()], providers: [Digest, Mailer] })
export class AppModule {}

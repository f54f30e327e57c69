import { Injectable, Module, type OnApplicationShutdown } from '@nestjs/common';
import { Redis } from 'ioredis';
import { TaskLockModule } from 'nestjs-task-lock';
import { RedisTaskStore } from 'nestjs-task-lock/redis';

@Injectable()
export class RedisClient extends Redis implements OnApplicationShutdown {
  constructor() {
    super(process.env.REDIS_URL!, {
      socketTimeout: 10_000,
      reconnectOnError: (error) => error.message.includes('READONLY'),
    });
  }

  onApplicationShutdown() {
    this.disconnect();
  }
}

@Module({ providers: [RedisClient], exports: [RedisClient] })
export class RedisModule {}

@Module({
  imports: [
    TaskLockModule.forRootAsync({
      imports: [RedisModule],
      inject: [RedisClient],
      useFactory: (redis: RedisClient) => ({ store: new RedisTaskStore(redis, { prefix: 'billing:' }) }),
    }),
  ],
})
export class AppModule {}

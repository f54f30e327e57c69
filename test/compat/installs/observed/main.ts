// An app that logs through nestjs-pino, as docs/operations.md suggests, and has a tracer.
import { Injectable, Logger as NestLogger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { INVALID_SPAN_CONTEXT, type Span, trace, type Tracer } from '@opentelemetry/api';
import { Logger, LoggerModule } from 'nestjs-pino';
import { currentRun, ExclusiveCron, TaskLockModule, TaskManager, withRunLog } from 'nestjs-task-lock';
import { report, settings } from '../settings.js';

// OpenTelemetry's SDK accepts a new minor of the API only some time after its release, so it cannot be used here.
const tracer = {
  startSpan: (): Span => trace.wrapSpanContext(INVALID_SPAN_CONTEXT),
  startActiveSpan(name: string, _options: object, work: (span: Span) => unknown): unknown {
    report('span', { name });
    return work(tracer.startSpan());
  },
};
trace.setGlobalTracerProvider({ getTracer: () => tracer as unknown as Tracer });

@Injectable()
class Billing {
  @ExclusiveCron('billing')
  async charge(): Promise<string> {
    new NestLogger('Billing').log('Charged');
    return currentRun().id;
  }
}

@Module({
  imports: [LoggerModule.forRoot(), TypeOrmModule.forRoot(settings.database), TaskLockModule.forRoot()],
  providers: [Billing],
})
class AppModule {}

async function bootstrap(): Promise<void> {
  const app = await NestFactory.create(AppModule, { bufferLogs: true });
  app.useLogger(withRunLog(app.get(Logger)));
  await app.listen(0, '127.0.0.1');
  const { lines } = await app.get(TaskManager).getRunLog(await app.get(Billing).charge());
  report('run log', { lines: lines.map(({ level, message }) => `${level} ${message}`) });
}

process.on('disconnect', () => process.exit(1));
void bootstrap();

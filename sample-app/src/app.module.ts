import { Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { TypeOrmModule } from '@nestjs/typeorm';
import { TaskLockModule } from 'nestjs-task-lock';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { AlertsModule } from './alerts/alerts.module.js';
import { AlertsService } from './alerts/alerts.service.js';
import { BillingModule } from './billing/billing.module.js';
import { BlacklistModule } from './blacklist/blacklist.module.js';
import { databaseOptions, TABLE_PREFIX } from './database.js';
import { ExportsModule } from './exports/exports.module.js';
import { HealthModule } from './health/health.module.js';
import { MailModule } from './mail/mail.module.js';
import { SignupsModule } from './signups/signups.module.js';
import { TenantsModule } from './tenants/tenants.module.js';
import { UsageModule } from './usage/usage.module.js';
import { WebhooksModule } from './webhooks/webhooks.module.js';

@Module({
  imports: [
    TypeOrmModule.forRoot(databaseOptions(process.env.DATABASE_URL ?? '')),
    ScheduleModule.forRoot(),
    // Every option is optional: TaskLockModule.forRoot() is enough for most apps.
    TaskLockModule.forRootAsync({
      imports: [AlertsModule],
      inject: [AlertsService],
      useFactory: (alerts: AlertsService) => ({
        tablePrefix: TABLE_PREFIX,
        instanceId: process.env.INSTANCE_ID,
        // Short, so that you need not wait long for a takeover. The default of 30 seconds suits production.
        leaseMs: 3_000,
        pools: { firewall: { concurrency: 4 } },
        onFailure: (record, info) => alerts.send(record, info),
      }),
    }),
    TaskLockDashboardModule.forRoot({
      basicAuth: { username: 'admin', password: process.env.DASHBOARD_PASSWORD ?? '' },
      editStoredTasks: true,
    }),
    MailModule,
    BillingModule,
    BlacklistModule,
    SignupsModule,
    WebhooksModule,
    TenantsModule,
    UsageModule,
    ExportsModule,
    HealthModule,
  ],
})
export class AppModule {}

import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { BlacklistEntry } from './blacklist-entry.entity.js';
import { BlacklistExpiryTask } from './blacklist-expiry.task.js';

@Module({ imports: [TypeOrmModule.forFeature([BlacklistEntry])], providers: [BlacklistExpiryTask] })
export class BlacklistModule {}

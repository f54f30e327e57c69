import { Module } from '@nestjs/common';
import { DailyMailService } from './daily-mail.service.js';

@Module({ providers: [DailyMailService] })
export class MailModule {}

import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { SignupsController } from './signups.controller.js';
import { SignupsService } from './signups.service.js';
import { WelcomeMail } from './welcome-mail.entity.js';

@Module({
  imports: [TypeOrmModule.forFeature([WelcomeMail])],
  controllers: [SignupsController],
  providers: [SignupsService],
})
export class SignupsModule {}

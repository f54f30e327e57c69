import { BadRequestException, Body, Controller, Get, Post } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Repository } from 'typeorm';
import { SignupsService } from './signups.service.js';
import type { User } from './user.entity.js';
import { WelcomeMail } from './welcome-mail.entity.js';

const EMAIL = /^[^\s@\0]{1,64}@[^\s@\0]{1,189}$/;

@Controller('signups')
export class SignupsController {
  constructor(
    private readonly signups: SignupsService,
    @InjectRepository(WelcomeMail) private readonly mails: Repository<WelcomeMail>,
  ) {}

  @Post()
  signUp(@Body('email') email: unknown, @Body('rollBack') rollBack: unknown): Promise<User> {
    if (typeof email !== 'string' || !EMAIL.test(email.trim()))
      throw new BadRequestException('email must be an address, such as ada@example.com.');
    return this.signups.signUp(email.trim(), rollBack === true);
  }

  @Get('mails')
  listMails(): Promise<WelcomeMail[]> {
    return this.mails.find({ order: { id: 'DESC' }, take: 20 });
  }
}

import { expect, it, jest } from '@jest/globals';
import { withoutLock } from 'nestjs-task-lock/testing';
import { Digest, type Mailer } from './app.module.js';

it('names the day of its tick', async () => {
  const send = jest.fn<Mailer['send']>();
  const digest = withoutLock(new Digest({ send }), { scheduledAt: new Date('2030-01-31T05:00:00Z') });

  await digest.send();

  expect(send).toHaveBeenCalledWith('Digest of 2030-01-31');
});

import { type DataSource, MoreThan } from 'typeorm';
import { WelcomeMail } from '../src/signups/welcome-mail.entity.js';
import { tellOf } from './narration.js';

/** A busy tenant comes first, and a quiet one last. */
const EVENTS_BY_TENANT = [
  [1, 40],
  [2, 15],
  [3, 3],
] as const;

/** Stands for the app's customers: sends their requests, and tells of the welcome mails that they get. */
export class Customers {
  private lastMailId?: number;

  constructor(
    private readonly dataSource: DataSource,
    private readonly port: number,
  ) {}

  async visit(): Promise<void> {
    await this.post('/signups', { email: 'bob@example.com', rollBack: true }, 409);
    tellOf('signup', 'bob@example.com was rolled back, and gets no mail');
    await this.post('/signups', { email: 'ada@example.com' }, 201);
    tellOf('signup', 'ada@example.com and her mail are in one commit');
    for (const [tenantId, count] of EVENTS_BY_TENANT)
      await this.post(`/tenants/${tenantId}/events`, { count }, 202);
  }

  async reportMails(): Promise<void> {
    const mails = this.dataSource.getRepository(WelcomeMail);
    // The table may have those of an earlier start.
    this.lastMailId ??= (await mails.maximum('id')) ?? 0;
    for (const mail of await mails.find({ where: { id: MoreThan(this.lastMailId) }, order: { id: 'ASC' } })) {
      tellOf('welcome', `${mail.recipient} got the mail`);
      this.lastMailId = mail.id;
    }
  }

  private async post(path: string, body: object, expectedStatus: number): Promise<void> {
    const { status } = await fetch(`http://127.0.0.1:${this.port}${path}`, {
      method: 'POST',
      // A connection that is kept would reach the same instance each time.
      headers: { 'content-type': 'application/json', connection: 'close' },
      body: JSON.stringify(body),
    });
    if (status !== expectedStatus) throw new Error(`POST ${path} was answered with ${status}.`);
  }
}

import { Column, Entity, Index, PrimaryGeneratedColumn } from 'typeorm';

/** A row here counts as a mail sent. No constraint stops a second one for a tick: only the lock does. */
@Entity('outbox')
export class OutboxMail {
  @PrimaryGeneratedColumn()
  id!: number;

  /** The tick, as an ISO date. For a run that was started by hand, the time of that run. */
  @Index()
  @Column()
  edition!: string;

  @Column()
  body!: string;
}

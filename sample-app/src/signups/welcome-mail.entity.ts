import { Column, Entity, Index, PrimaryGeneratedColumn } from 'typeorm';

/** A row here counts as a welcome mail sent. */
@Entity('welcome_mail')
export class WelcomeMail {
  @PrimaryGeneratedColumn()
  id!: number;

  @Index()
  @Column()
  userId!: number;

  @Column()
  recipient!: string;
}

import { Column, Entity, Index, PrimaryGeneratedColumn } from 'typeorm';

/** An address that is blocked for a while. */
@Entity('blacklist')
export class BlacklistEntry {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  address!: string;

  @Index()
  @Column()
  expiresAt!: Date;
}

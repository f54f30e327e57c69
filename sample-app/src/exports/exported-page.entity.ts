import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';

/** No constraint stops a page from being written twice: only the checkpoint in its commit does. */
@Entity('exported_page')
export class ExportedPage {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column()
  page!: number;
}

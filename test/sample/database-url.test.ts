import { expect, it } from '@jest/globals';
import { readDatabaseUrl } from '../../sample-app/src/database-url.js';

it.each([
  ['mysql://me:p%23ss@db:3307/shop', { type: 'mysql', url: 'mysql://me:p%23ss@db:3307/shop' }],
  [' MariaDB://me@db/shop\r\n', { type: 'mariadb', url: 'mariadb://me@db/shop' }],
  [
    'postgresql://me:p@ss@db/shop?sslmode=require',
    { type: 'postgres', url: 'postgresql://me:p%40ss@db/shop?sslmode=require' },
  ],
  ['sqlite:my tasks.db', { type: 'better-sqlite3', database: 'my tasks.db' }],
  ['sqlite:///var/tasks.db', { type: 'better-sqlite3', database: '/var/tasks.db' }],
])('reads %j', (text, options) => {
  expect(readDatabaseUrl(text)).toMatchObject(options);
});

it.each([
  ['just some words', 'is not a URL'],
  ['mysql://me:hunter2#1@db/shop', 'percent-encoded'],
  ['mysql://me:hunter2%@db/shop', 'percent-encoded'],
  ['mysql://me:hunter2@db:port/shop', 'is not a URL'],
  ['jdbc:mysql://me:hunter2@db/shop', 'starts with "jdbc:"'],
  ['mongodb://me:hunter2@db/shop', 'starts with "mongodb:"'],
  ['postgres:///shop', 'names no host'],
  ['postgres://me:hunter2@db:5432/', 'names no database'],
  ['sqlite::memory:', 'names no file'],
])('refuses %j with the cause, and without the password', (text, cause) => {
  expect(() => readDatabaseUrl(text)).toThrow(cause);
  expect(() => readDatabaseUrl(text)).not.toThrow('hunter2');
});

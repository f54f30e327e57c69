export { RedisTaskStore, type RedisTaskStoreOptions } from './redis.store.js';

// Bundled with the library of a release.
export { RedisTaskStore } from 'nestjs-task-lock/redis';

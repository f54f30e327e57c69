import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { CLIENT_NAMES, deleteKeys, newPrefix, openClient, openClusterClient } from '../redis/clients.js';
import { describeOn, redisClusterUrls, redisUrl } from '../support/servers.js';
import { describeStore } from './describe-store.js';

describeOn(['redis', 'redis-cluster'], (server) => {
  for (const name of CLIENT_NAMES) {
    describeStore(
      `RedisTaskStore over ${name}`,
      () => {
        const prefix = newPrefix();
        const opened = [];
        return {
          async createStore() {
            const connection = await (server === 'redis'
              ? openClient(name, redisUrl())
              : openClusterClient(name, redisClusterUrls()));
            opened.push(connection);
            return new RedisTaskStore(connection.client, { prefix });
          },
          async dispose() {
            await deleteKeys(opened[0].client, prefix);
            for (const { close } of opened) close();
          },
        };
      },
      { hasInbox: false },
    );
  }
});

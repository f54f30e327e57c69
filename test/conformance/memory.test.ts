import { MemoryTaskStore } from '../../lib/stores/memory/memory.store.js';
import { describeStore } from './describe-store.js';

describeStore('MemoryTaskStore', () => {
  const store = new MemoryTaskStore();
  return { createStore: () => store };
});

// Bugs that the simulation must notice. An edit is [file under lib/, text that occurs there once, its replacement].
// Each fault names the check that has to catch it, so that every check is seen to fail.
// Only the seeds of its `theme` are played, or those of 'mixed'.
import { ALERT_FAULTS } from './planted/alerts.mjs';
import { CHECKPOINT_FAULTS } from './planted/checkpoints.mjs';
import { ALWAYS_FAULTS } from './planted/always.mjs';
import { FOLLOW_FAULTS } from './planted/follows.mjs';
import { HEALTH_FAULTS } from './planted/health.mjs';
import { INBOX_FAULTS } from './planted/inbox.mjs';
import { INDEX_FAULTS } from './planted/index.mjs';
import { LEASE_FAULTS } from './planted/leases.mjs';
import { LIMIT_FAULTS } from './planted/limits.mjs';
import { LOCK_FAULTS } from './planted/lock.mjs';
import { RELEASE_FAULTS } from './planted/releases.mjs';
import { RETENTION_FAULTS } from './planted/retention.mjs';
import { SECOND_CHANCE_FAULTS } from './planted/second-chances.mjs';
import { SHARD_FAULTS } from './planted/shards.mjs';
import { STORED_FAULTS } from './planted/stored.mjs';
import { TIMING_FAULTS } from './planted/timing.mjs';
import { WAITING_FAULTS } from './planted/waiting.mjs';

export const PLANTED_FAULTS = [
  ...LOCK_FAULTS,
  ...LEASE_FAULTS,
  ...HEALTH_FAULTS,
  ...RELEASE_FAULTS,
  ...STORED_FAULTS,
  ...INBOX_FAULTS,
  ...FOLLOW_FAULTS,
  ...WAITING_FAULTS,
  ...SHARD_FAULTS,
  ...SECOND_CHANCE_FAULTS,
  ...TIMING_FAULTS,
  ...CHECKPOINT_FAULTS,
  ...ALERT_FAULTS,
  ...ALWAYS_FAULTS,
  ...RETENTION_FAULTS,
  ...INDEX_FAULTS,
  ...LIMIT_FAULTS,
];

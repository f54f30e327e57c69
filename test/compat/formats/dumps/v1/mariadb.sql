CREATE TABLE `task_config` (
  `name` varchar(191) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  `value` varchar(50) DEFAULT '0',
  `time` datetime DEFAULT NULL,
  `yn` int(11) DEFAULT 1,
  `cron_override` mediumtext CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin DEFAULT NULL,
  `lock_state` mediumtext CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin DEFAULT NULL,
  `lock_wake_at` bigint(20) DEFAULT NULL,
  `lock_tidy_at` bigint(20) DEFAULT NULL,
  `lock_paused` smallint(6) DEFAULT NULL,
  `lock_cron` mediumtext CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin DEFAULT NULL,
  `lock_time` datetime DEFAULT NULL,
  PRIMARY KEY (`name`),
  KEY `task_config_wake` (`lock_wake_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
CREATE TABLE `task_fence` (
  `name` varchar(191) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  `token` bigint(20) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
CREATE TABLE `task_format` (
  `version` int(11) NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
CREATE TABLE `task_instance` (
  `id` varchar(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  `live_until` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
CREATE TABLE `task_run` (
  `id` varchar(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  `name` varchar(191) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  `seq` bigint(20) NOT NULL,
  `status` varchar(32) NOT NULL,
  `recorded_at` bigint(20) NOT NULL,
  `record` mediumtext CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  PRIMARY KEY (`id`),
  KEY `task_run_name` (`name`,`seq`),
  KEY `task_run_age` (`recorded_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
INSERT INTO task_config VALUES ('overridden', '0', '2026-12-26 05:12:41', '1', '0 30 4 * * *', '{"sequence":1735810200000000,"hosts":[{"bootId":"08ed37e8ce0a4f35b1d553a7937665be","since":1735646400000,"digest":"RQCPT2kS3pAm"}],"declaration":{"schedule":{"cron":"0 0 3 * * *","timeZone":"Europe/Berlin"},"catchUp":"latest","retries":0,"retryDelayMs":10000},"declaredAt":1735646400000,"nextTickAt":1735896600000,"override":{"cron":"0 30 4 * * *","timeZone":"America/New_York"},"commandIds":["1fbde8993f79486f805dd90c6c71b929"],"untrimmed":2,"recentStatuses":["succeeded","succeeded"],"lastRun":{"id":"h3ak73se80-a3629ad1d86a4d629261a558aa449727","key":"overridden","sequence":1735810200000000,"status":"succeeded","scheduledAt":1735810200000,"startedAt":1735810200000,"attempt":1,"instanceId":"web-1","finishedAt":1735810200000},"lastSuccessAt":1735810200000}', '1735896600000', '1735896660000', '0', '0 30 4 * * *', '2026-12-26 05:12:41');
INSERT INTO task_config VALUES ('paused', '0', '2026-12-26 05:12:40', '0', NULL, '{"sequence":1735718400000000,"hosts":[{"bootId":"08ed37e8ce0a4f35b1d553a7937665be","since":1735646400000,"digest":"rNW8Qt3kUbmF"}],"declaration":{"schedule":{"everyMs":28800000},"catchUp":"latest","retries":0,"retryDelayMs":10000,"maxSuccessAgeMs":32400000},"declaredAt":1735646400000,"nextTickAt":1735833600000,"untrimmed":3,"recentStatuses":["skipped","succeeded","succeeded"],"lastRun":{"id":"h390slnuo0-4b4635c03d304c3aa68f6169de1fcd2d","key":"paused","sequence":1735689600000000,"status":"succeeded","scheduledAt":1735689600000,"startedAt":1735689600000,"attempt":1,"instanceId":"web-1","finishedAt":1735689600000},"lastSuccessAt":1735689600000,"commandIds":["cba99aab6c624cc8a8a6e94d77349880"],"gap":{"id":"h39e0wfsw0-0cdd8c4ad689434999729894e89d5bfe","key":"paused","sequence":1735718400000000,"status":"skipped","reason":"paused","scheduledAt":1735718400000,"startedAt":1735718400000,"attempt":0,"instanceId":"web-1","until":1735804800000,"count":4,"finishedAt":1735804800000}}', '1735833600000', '1735833660000', '1', NULL, '2026-12-26 05:12:40');
INSERT INTO task_config VALUES ('retrying', '0', '2026-12-26 05:12:40', '1', NULL, '{"sequence":1735689600000000,"hosts":[{"bootId":"08ed37e8ce0a4f35b1d553a7937665be","since":1735646400000,"digest":"6ziSV3k0qFYx"}],"declaration":{"schedule":{"cron":"@yearly","timeZone":"UTC"},"catchUp":"all","retries":2,"retryDelayMs":360000000},"declaredAt":1735646400000,"nextTickAt":1767225600000,"untrimmed":1,"recentStatuses":["failed"],"lastRun":{"id":"h390slnuo0-3fd51431444940dcb10e181c6d01067a","key":"retrying","sequence":1735689600000000,"status":"failed","scheduledAt":1735689600000,"startedAt":1735689600000,"attempt":1,"instanceId":"web-1","error":{"name":"RangeError","message":"The bank said: it''s \\"quoted\\" \\\\ 账单 🧾"},"finishedAt":1735689600000},"retries":[{"origin":"tick","scheduledAt":1735689600000,"attempt":2,"notBefore":1736049600000,"retryOf":"h390slnuo0-3fd51431444940dcb10e181c6d01067a"}]}', '1736049600000', '1736049660000', '0', NULL, '2026-12-26 05:12:40');
INSERT INTO task_config VALUES ('scheduled', '0', '2026-12-26 05:12:40', '1', NULL, '{"sequence":1735765200000000,"hosts":[{"bootId":"08ed37e8ce0a4f35b1d553a7937665be","since":1735646400000,"digest":"0c8Q6UhZwL2g"}],"declaration":{"schedule":{"cron":"0 0 5 * * ?","timeZone":"Asia/Shanghai"},"catchUp":"latest","retries":0,"retryDelayMs":10000,"description":"Daily mail"},"declaredAt":1735646400000,"nextTickAt":1735851600000,"untrimmed":2,"recentStatuses":["succeeded","succeeded"],"lastRun":{"id":"h39zivy800-0b612ba987314bae9103e6c8c43ddfcd","key":"scheduled","sequence":1735765200000000,"status":"succeeded","scheduledAt":1735765200000,"startedAt":1735765200000,"attempt":1,"instanceId":"web-1","items":{"succeeded":3,"failed":0},"finishedAt":1735765200000},"lastSuccessAt":1735765200000}', '1735851600000', '1735851660000', '0', NULL, '2026-12-26 05:12:40');
INSERT INTO task_config VALUES ('triggered', '0', NULL, '1', NULL, '{"sequence":0,"hosts":[{"bootId":"08ed37e8ce0a4f35b1d553a7937665be","since":1735646400000,"digest":"PV2yAArcsP7G"}],"declaration":{"catchUp":"none","retries":0,"retryDelayMs":10000},"declaredAt":1735646400000,"trigger":{"input":"{\\"month\\":\\"2024-12\\",\\"note\\":\\"it''s \\\\\\"quoted\\\\\\" \\\\\\\\ 账单 🧾\\"}","runId":"h3aobzchvk-0b0d5850fb07414a94409a1c10f98c19","origin":"trigger","attempt":1,"notBefore":1735819202000},"commandIds":["1193d10c0b4b4b62aa210bf6e7e2c438"]}', '1735819202000', '1735819262000', '0', NULL, NULL);
INSERT INTO task_config VALUES ('账单 {held}', '1', '2026-12-26 05:12:41', '1', NULL, '{"sequence":1735819200000000,"hosts":[{"bootId":"08ed37e8ce0a4f35b1d553a7937665be","since":1735646400000,"digest":"mVvXJBQ4gIgu"}],"declaration":{"catchUp":"none","retries":1,"retryDelayMs":0},"declaredAt":1735646400000,"commandIds":["803b3cf412604f5a97d95f1909bfc0f0"],"untrimmed":1,"holder":{"origin":"trigger","attempt":1,"claimId":"328ab7f8be064e628cdb435229828ae9","runId":"h3aoby5mo0-ef67c758255148beb73b97a9de08d26d","token":1735819200000000,"instanceId":"web-1","startedAt":1735819200000,"leaseUntil":1735819230000,"timeoutAt":1735822200000,"fenced":true}}', '1735819230000', '1735819230000', '0', NULL, '2026-12-26 05:12:41');
INSERT INTO task_fence VALUES ('账单 {held}', '1735819200000000');
INSERT INTO task_format VALUES ('1');
INSERT INTO task_instance VALUES ('an-instance-that-died', '1798261961484');
INSERT INTO task_run VALUES ('h38nkavwg0-bfcafd05361f4f5ea25aa74914b62de2', 'paused', '1735660800000000', 'succeeded', '1735660800000', '{"id":"h38nkavwg0-bfcafd05361f4f5ea25aa74914b62de2","key":"paused","sequence":1735660800000000,"status":"succeeded","scheduledAt":1735660800000,"startedAt":1735660800000,"attempt":1,"instanceId":"web-1","finishedAt":1735660800000}');
INSERT INTO task_run VALUES ('h38vtzmdc0-f3ffd6b8669f4e3691b21f0a71fa822e', 'scheduled', '1735678800000000', 'succeeded', '1735678800000', '{"id":"h38vtzmdc0-f3ffd6b8669f4e3691b21f0a71fa822e","key":"scheduled","sequence":1735678800000000,"status":"succeeded","scheduledAt":1735678800000,"startedAt":1735678800000,"attempt":1,"instanceId":"web-1","items":{"succeeded":3,"failed":0},"finishedAt":1735678800000}');
INSERT INTO task_run VALUES ('h390slnuo0-3fd51431444940dcb10e181c6d01067a', 'retrying', '1735689600000000', 'failed', '1735689600000', '{"id":"h390slnuo0-3fd51431444940dcb10e181c6d01067a","key":"retrying","sequence":1735689600000000,"status":"failed","scheduledAt":1735689600000,"startedAt":1735689600000,"attempt":1,"instanceId":"web-1","error":{"name":"RangeError","message":"The bank said: it''s \\"quoted\\" \\\\ 账单 🧾","stack":"RangeError: The bank said: it''s \\"quoted\\" \\\\ 账单 🧾\\n    at charge (billing.js:10:5)"},"finishedAt":1735689600000}');
INSERT INTO task_run VALUES ('h390slnuo0-4b4635c03d304c3aa68f6169de1fcd2d', 'paused', '1735689600000000', 'succeeded', '1735689600000', '{"id":"h390slnuo0-4b4635c03d304c3aa68f6169de1fcd2d","key":"paused","sequence":1735689600000000,"status":"succeeded","scheduledAt":1735689600000,"startedAt":1735689600000,"attempt":1,"instanceId":"web-1","finishedAt":1735689600000}');
INSERT INTO task_run VALUES ('h39e0wfsw0-0cdd8c4ad689434999729894e89d5bfe', 'paused', '1735718400000000', 'skipped', '1735804800000', '{"id":"h39e0wfsw0-0cdd8c4ad689434999729894e89d5bfe","key":"paused","sequence":1735718400000000,"status":"skipped","reason":"paused","scheduledAt":1735718400000,"startedAt":1735718400000,"attempt":0,"instanceId":"web-1","until":1735804800000,"count":4,"finishedAt":1735804800000}');
INSERT INTO task_run VALUES ('h39gi7gjk0-44d36c2ac395475d8d8f5bffa32814da', 'overridden', '1735723800000000', 'succeeded', '1735723800000', '{"id":"h39gi7gjk0-44d36c2ac395475d8d8f5bffa32814da","key":"overridden","sequence":1735723800000000,"status":"succeeded","scheduledAt":1735723800000,"startedAt":1735723800000,"attempt":1,"instanceId":"web-1","finishedAt":1735723800000}');
INSERT INTO task_run VALUES ('h39zivy800-0b612ba987314bae9103e6c8c43ddfcd', 'scheduled', '1735765200000000', 'succeeded', '1735765200000', '{"id":"h39zivy800-0b612ba987314bae9103e6c8c43ddfcd","key":"scheduled","sequence":1735765200000000,"status":"succeeded","scheduledAt":1735765200000,"startedAt":1735765200000,"attempt":1,"instanceId":"web-1","items":{"succeeded":3,"failed":0},"finishedAt":1735765200000}');
INSERT INTO task_run VALUES ('h3ak73se80-a3629ad1d86a4d629261a558aa449727', 'overridden', '1735810200000000', 'succeeded', '1735810200000', '{"id":"h3ak73se80-a3629ad1d86a4d629261a558aa449727","key":"overridden","sequence":1735810200000000,"status":"succeeded","scheduledAt":1735810200000,"startedAt":1735810200000,"attempt":1,"instanceId":"web-1","finishedAt":1735810200000}');
INSERT INTO task_run VALUES ('h3aoby5mo0-ef67c758255148beb73b97a9de08d26d', '账单 {held}', '1735819200000000', 'running', '1735819200000', '{"id":"h3aoby5mo0-ef67c758255148beb73b97a9de08d26d","key":"账单 {held}","sequence":1735819200000000,"status":"running","startedAt":1735819200000,"attempt":1,"instanceId":"web-1"}');

// Jest loads every module afresh for each test file, so a cache in memory would last for only one of them.
import { existsSync, readlinkSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';

const inThisFile = new Map();

async function findOrMake(id, make) {
  const folder = process.env.TASK_LOCK_TEST_RUN_FOLDER;
  if (!folder) return make();
  const link = join(folder, encodeURIComponent(id));
  if (existsSync(link)) return readlinkSync(link);
  const file = await make();
  try {
    symlinkSync(file, link);
  } catch (error) {
    // Another worker was making it at the same time.
    if (error.code !== 'EEXIST') throw error;
  }
  return file;
}

/**
 * Makes a file for the first test that needs it, and gives the same one to the rest of the suite's run. The next run
 * makes it again, since the source may have changed. Outside jest, it is made once for each process.
 *
 * @param {string} id
 * @param {() => Promise<string>} make resolves to the file's absolute path
 * @returns {Promise<string>}
 */
export function oncePerRun(id, make) {
  if (!inThisFile.has(id)) inThisFile.set(id, findOrMake(id, make));
  return inThisFile.get(id);
}

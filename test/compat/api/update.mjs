// Rewrites the committed report of the public API: node test/compat/api/update.mjs
import { writeFileSync } from 'node:fs';
import { readPublicApi, REPORT_FILE } from './api-report.mjs';

const { report, ...findings } = readPublicApi();
// For public-api.test.ts, since the compiler runs several times slower inside jest.
if (process.argv.includes('--print')) console.log(JSON.stringify({ report, ...findings }));
else writeFileSync(REPORT_FILE, report);

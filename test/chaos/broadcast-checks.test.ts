import { findBroadcastViolations } from './checks.mjs';

const ran = (instance: string) => ['start', 'end'].map((event) => ({ event, input: 'x', instance }));
const answer = (...statuses: string[][]) => ({ event: 'broadcast', input: 'x', statuses });

test.each([
  [[...ran('a'), answer(['a', 'succeeded'], ['b', 'lost'])], []],
  [[...ran('a'), ...ran('a')], ['startedTwice']],
  [[...ran('a'), answer(['b', 'succeeded'])], ['wrongAnswers']],
  [[...ran('a'), answer(['a', 'running'])], ['wrongAnswers']],
])('the checks of broadcasts judge case %#', (entries, failing) => {
  const findings = Object.entries(findBroadcastViolations({ entries }));
  expect(findings.filter(([, found]) => found.length > 0).map(([name]) => name)).toEqual(failing);
});

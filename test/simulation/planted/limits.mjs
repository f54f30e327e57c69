// Bugs in limits and groups.
const fault = (name, check, ...edits) => ({ name, theme: 'limits', check, edits });

export const LIMIT_FAULTS = [
  fault('two rounds land together', 'within-concurrency', [
    'stores/compare-and-set/take-round.ts',
    '[...expected, ...commits.flatMap(',
    '[...commits.flatMap(',
  ]),
  fault('a claim that is sent again keeps its permit', 'within-rate', [
    'core/limits/round.ts',
    'this.isDeciding ? this.permits.get(key) : undefined',
    'this.permits.get(key)',
  ]),
  fault("a run counts toward its task's new group", 'within-concurrency', [
    'core/limits/queues.ts',
    '{ holder }: TaskState): string | undefined {',
    '{ holder: held, stored }: TaskState) {\n  const holder = held && { ...held, group: stored?.options.group };',
  ]),
  fault("a rate's window is half as long", 'within-rate', [
    'core/limits/usage.ts',
    '([at]) => at + rate.perMs > now',
    '([at]) => at + rate.perMs / 2 > now',
  ]),
  fault("a group's claims are not kept", 'within-rate', [
    'core/limits/round.ts',
    '{ usage: budget.usage }',
    '{ usage: {} }',
  ]),
  fault('a group that was served keeps its place', 'groups-take-turns', [
    'core/limits/round.ts',
    'if (isServed || at !== now)',
    'if (at !== now)',
  ]),
  fault('a round overwrites the call of a group', 'ticks-resume', [
    'stores/compare-and-set/take-round.ts',
    '...expecting(placeId(move.queue)), ',
    '',
  ]),
  fault('the end of a run does not call its group', 'free-key-is-claimed', [
    'core/limits/round.ts',
    'turn: canFill ? party.turn : undefined',
    'turn: undefined',
  ]),
  fault('a later task puts its group back', 'free-key-is-claimed', [
    'stores/compare-and-set/layout.ts',
    '{ ...placeWrite(call), ifLower: true }',
    'placeWrite(call)',
  ]),
];

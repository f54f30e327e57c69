// Bugs in the release in one round trip. Its conditions are the server's to check, so they are broken in the simulated one.
export const RELEASE_FAULTS = [
  {
    name: 'a quick release lands on a row that has changed',
    check: 'commands-obeyed',
    edits: [
      ['../test/simulation/world/database.ts', 'textOf(this.memory.row(row.key)) !== textOf(row)', 'false'],
    ],
  },
];

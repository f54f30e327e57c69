// Bugs in `follows`.
export const FOLLOW_FAULTS = [
  {
    name: 'a follower takes a success twice',
    theme: 'follows',
    check: 'once-per-tick',
    edits: [
      [
        'core/machine/chains/following.ts',
        'state.following = { ...place, due: orNone(due) };',
        'state.following = { ...place, cursor: feed.last - 1, due: orNone(due) };',
      ],
    ],
  },
  {
    name: 'a release that is sent again lists its success again',
    theme: 'follows',
    check: 'once-per-tick',
    edits: [
      ['core/machine/chains/feed.ts', 'if (!feed?.open?.includes(claimId)) return;', 'if (!feed) return;'],
      ['core/machine/chains/feed.ts', 'orNone(feed.open.filter(', 'orNone(feed.open?.filter('],
    ],
  },
  {
    name: 'a late success is not passed on',
    theme: 'follows',
    check: 'every-success-accounted',
    edits: [
      [
        'core/machine/leases/release.ts',
        'closeClaim(draft, granted.claimId, isRepeat ? undefined : record);',
        'closeClaim(draft, granted.claimId, isRepeat || !holder ? undefined : record);',
      ],
    ],
  },
  {
    name: 'work that succeeds twice is followed twice',
    theme: 'follows',
    check: 'follower-gets-result',
    edits: [['core/machine/leases/release.ts', 'isRepeat ? undefined : record', 'record']],
  },
  {
    name: 'only the instance that records a success passes it on',
    theme: 'follows',
    check: 'every-success-accounted',
    edits: [
      ['engine/scheduling/followers.ts', 'void this.catchUp(upstream, version);', 'void 0;'],
      [
        'core/machine/chains/following.ts',
        'const count = countNew(feed, following);',
        'const count = Math.min(1, countNew(feed, following));',
      ],
    ],
  },
  {
    name: "a follower's gap counts several successes as one",
    theme: 'follows',
    check: 'every-success-accounted',
    edits: [['core/machine/chains/following.ts', 'count: ticks.length }', 'count: 1 }']],
  },
  {
    name: 'a follower gets the result of the newest success',
    theme: 'follows',
    check: 'follower-gets-result',
    edits: [
      ['core/machine/chains/following.ts', 'input: result }', 'input: state.following.due.at(-1).result }'],
    ],
  },
];

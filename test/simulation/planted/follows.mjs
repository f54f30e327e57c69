// Bugs in `follows`.
export const FOLLOW_FAULTS = [
  {
    name: 'a follower takes a success twice',
    theme: 'follows',
    check: 'once-per-tick',
    edits: [
      [
        'core/machine/chains/following.ts',
        '{ ...before, cursor: feed.last, cursorAt }',
        '{ ...before, cursor: feed.last - 1, cursorAt }',
      ],
    ],
  },
  {
    name: 'a release that is sent again lists its success again',
    theme: 'follows',
    check: 'once-per-tick',
    edits: [['core/machine/leases/lease.ts', '  closeClaim(draft, granted.claimId);\n', '']],
  },
  {
    name: 'a late success is not passed on',
    theme: 'follows',
    check: 'every-success-accounted',
    edits: [
      [
        'core/machine/leases/end-run.ts',
        'if (!isMadeGood(draft.state, workId)) publish',
        'if (!isLate && !isMadeGood(draft.state, workId)) publish',
      ],
    ],
  },
  {
    name: 'work that succeeds twice is followed twice',
    theme: 'follows',
    check: 'follower-gets-result',
    edits: [['core/machine/leases/end-run.ts', 'if (!isMadeGood(draft.state, workId)) publish', 'publish']],
  },
  {
    name: 'only the instance that records a success passes it on',
    theme: 'follows',
    check: 'every-success-accounted',
    edits: [
      ['engine/scheduling/followers.ts', 'void this.catchUp(upstream, version);', 'void 0;'],
      [
        'core/machine/chains/following.ts',
        'firstNew(feed, page, before);',
        'Math.max(feed.last, firstNew(feed, page, before));',
      ],
    ],
  },
  {
    name: "a follower's gap counts several successes as one",
    theme: 'follows',
    check: 'every-success-accounted',
    edits: [['core/machine/ticks/catch-up.ts', 'count: times.length }', 'count: 1 }']],
  },
  {
    name: 'a follower gets the result of the newest success',
    theme: 'follows',
    check: 'follower-gets-result',
    edits: [
      ['core/machine/work/pending-work.ts', 'input: result }', 'input: state.following.due.at(-1).result }'],
    ],
  },
  {
    name: 'the feed is trimmed as soon as one follower has a success',
    theme: 'follows',
    check: 'feed-kept-until-taken',
    edits: [['engine/store/feeds.ts', 'before = Math.min(before, firstNeeded(feed, following));', ';']],
  },
  {
    name: 'the feed is trimmed of what a follower has no room for yet',
    theme: 'follows',
    check: 'feed-kept-until-taken',
    edits: [['core/machine/chains/following.ts', 'owed?.[0]?.[0] ?? Infinity, ', '']],
  },
  {
    name: 'the feed is never trimmed',
    theme: 'follows',
    check: 'feed-kept-until-taken',
    edits: [['engine/scheduling/followers.ts', 'void this.trim(upstream);', ';']],
  },
  {
    name: 'a follower forgets what it had no room for',
    theme: 'follows',
    check: 'every-success-accounted',
    edits: [['core/machine/chains/following.ts', 'next > last ? later : [[next, last], ...later]', 'later']],
  },
  {
    name: 'a follower takes a success from its backlog twice',
    theme: 'follows',
    check: 'once-per-tick',
    edits: [
      [
        'core/machine/chains/following.ts',
        '[[next, last], ...later]',
        '[[Math.max(first, next - 1), last], ...later]',
      ],
    ],
  },
];

// Behind a pooler the server's session is shared, so the store must leave nothing in it.
import { expect, test } from '@jest/globals';
import { describeOn } from '../support/servers.js';
import { put, Scene, tripsOf } from './scene.js';

describeOn(['postgres'], () => {
  test('a store that is told of a pooler believes it, though the greeting has the real process id', async () => {
    const scene = await Scene.on('postgres');
    const trips = await tripsOf('postgres', async () =>
      put(await scene.connect({ behindPooler: true }), 'job'),
    );
    expect(trips.flat()).toContainEqual(expect.stringMatching(/^SET LOCAL lock_timeout/));
  });
});

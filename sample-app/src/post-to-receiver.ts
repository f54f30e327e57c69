/** Posts JSON to the mock that the launcher serves. A real app would have an address for each tenant, and one for alerts. */
export function postToReceiver(path: string, body: object, signal: AbortSignal): Promise<Response> {
  return fetch(new URL(path, process.env.RECEIVER_URL), {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal,
  });
}

interface Settings {
  database: object;
  redis?: { client: string; url: string; prefix: string };
  /** The file for a thread pool. */
  worker?: string;
}

/** What scenario.mjs tells an instance. */
export const settings: Settings = JSON.parse(process.env.SETTINGS!);

/** How an instance tells scenario.mjs what it did. */
export function report(event: string, details: object = {}): void {
  process.send!({ event, ...details });
}

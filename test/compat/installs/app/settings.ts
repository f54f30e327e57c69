interface Settings {
  database: object;
  redis?: { client: string; url: string; prefix: string };
  /** The file for a thread pool. */
  worker?: string;
  enabled?: boolean;
  firstImport?: 'ScheduleModule' | 'TaskLockModule';
}

/** What the test tells an instance. */
export const settings: Settings = JSON.parse(process.env.SETTINGS!);

/** How an instance tells the test what it did. */
export function report(event: string, details: object = {}): void {
  process.send!({ event, ...details });
}

// Builds the sample with the real `prestart`, and runs the real `start`, in a copy that has a dist of its own.
import { execFile, spawn } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { waitFor } from '../support/wait.js';

const SOURCES = ['lib', 'sample-app', '.tools', 'package.json', 'tsconfig.json', 'nest-cli.json'];

const { scripts } = JSON.parse(readFileSync('package.json', 'utf8'));

export async function buildCopy(): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'task-lock-sample-test-'));
  // With no lock file here, the install step finds nothing to do, and so cannot touch the linked packages.
  for (const source of SOURCES) cpSync(source, join(folder, source), { recursive: true });
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  mkdirSync(join(folder, 'tmp'));
  await promisify(execFile)('npm', ['run', 'prestart'], { cwd: folder });
  return folder;
}

export class Launcher {
  output = '';
  exitCode?: number | string;
  private readonly pid: number;

  constructor(folder: string, env: Record<string, string> = {}) {
    const [, ...args] = scripts.start.split(' ');
    // A process group of its own, as a shell gives a command.
    const child = spawn(process.execPath, args, {
      cwd: folder,
      env: { ...process.env, DATABASE_URL: '', PORT: '', TMPDIR: join(folder, 'tmp'), ...env },
      detached: true,
    });
    this.pid = child.pid;
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (this.output += text));
    child.on('close', (code, signal) => (this.exitCode = code ?? signal));
  }

  /** Resolves to the first match in what it has printed. */
  async says(pattern: RegExp): Promise<RegExpExecArray> {
    const found = () => pattern.exec(this.output);
    await waitFor(() => found() ?? this.exitCode !== undefined, String(pattern)).catch(() => {});
    if (!found()) throw new Error(`The launcher never said ${pattern}. It said:\n${this.output}`);
    return found();
  }

  async ended(): Promise<number | string> {
    await waitFor(() => this.exitCode !== undefined, 'the launcher to end');
    return this.exitCode;
  }

  pressCtrlC(): void {
    process.kill(-this.pid, 'SIGINT');
  }

  /** To the launcher alone. */
  signal(name: NodeJS.Signals): void {
    process.kill(this.pid, name);
  }

  /** The launcher and whatever it started. Zombies do not count: a container may have nothing to reap them. */
  async processes(): Promise<number[]> {
    const { stdout } = await promisify(execFile)('ps', ['-A', '-o', 'pid=,pgid=,stat=']);
    const rows = stdout.split('\n').map((line) => line.trim().split(/\s+/));
    return rows
      .filter(([, group, state]) => Number(group) === this.pid && state[0] !== 'Z')
      .map(([pid]) => Number(pid));
  }

  async dispose(): Promise<void> {
    if ((await this.processes()).length > 0) process.kill(-this.pid, 'SIGKILL');
  }
}

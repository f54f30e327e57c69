// A user's project: what `nest new` writes, with the files of a folder here added to its src.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { extname, join } from 'node:path';
import { ROOT, run, tool } from './command.mjs';
import { ENTRY_POINTS, RELEASED_BEFORE, SCHEMATICS } from './matrix.mjs';

const SOURCES = join(ROOT, 'test/compat/installs');

/** The rest of the template's dev dependencies lint, format, deploy or bundle, and would triple the install. */
const BUILD_AND_TEST = /^(@nestjs\/testing|@types\/(node|jest)|typescript|jest|ts-jest|ts-node|vite|vitest)$/;
const BUILD_ONLY = /^(@types\/node|typescript)$/;

// Nest 12 is ESM only. Before Node 24.9 jest cannot require it, so not even the template's own test passes until
// jest is told to load the tests as ESM.
const JEST_CAN_REQUIRE_ESM = process.versions.node.localeCompare('24.9', 'en', { numeric: true }) >= 0;
const JEST_ESM_MODE = {
  roots: ['src'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.ts$': ['ts-jest', { useESM: true, tsconfig: { module: 'esnext', moduleResolution: 'bundler' } }],
  },
};

/** npm asks the registry for each package's releases, and checks peer ranges, whatever this machine's settings are. */
export const ONLINE = {
  npm_config_prefer_online: 'true',
  npm_config_prefer_offline: 'false',
  npm_config_legacy_peer_deps: 'false',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
};

export class Project {
  constructor(folder) {
    this.folder = folder;
  }

  /** Runs the schematic behind `nest new`. */
  static async create(parent, { nest, type }) {
    const schematics = join(parent, 'schematics');
    mkdirSync(schematics, { recursive: true });
    const tarball = await run(schematics, [
      'npm',
      'pack',
      '--silent',
      `@nestjs/schematics@${SCHEMATICS[nest]}`,
    ]);
    await run(schematics, ['tar', 'xzf', tarball.trim().split('\n').at(-1)]);
    // Beside the schematics and not above the project, which must find nothing of the checkout's.
    symlinkSync(join(ROOT, 'node_modules'), join(schematics, 'node_modules'));
    await run(parent, [
      tool('schematics'),
      './schematics/package/dist/collection.json:application',
      '--name=app',
      '--strict',
      '--no-debug',
      '--no-dry-run',
      '--no-interactive',
      ...(type ? [`--type=${type}`] : []),
    ]);
    return new Project(join(parent, 'app'));
  }

  async install({ packages = {}, buildOnly, newest }, env) {
    const needed = buildOnly ? BUILD_ONLY : BUILD_AND_TEST;
    this.editManifest((manifest) => {
      const kept = Object.entries(manifest.devDependencies).filter(([name]) => needed.test(name));
      manifest.devDependencies = Object.fromEntries(kept.filter(([name]) => !(name in packages)));
      Object.assign(manifest.dependencies, packages);
    });
    if (newest) return this.add([], env);
    const flags = [`--before=${RELEASED_BEFORE}`, '--prefer-offline', '--no-audit', '--no-fund'];
    if (buildOnly) flags.push('--ignore-scripts');
    await run(this.folder, ['npm', 'install', ...flags], env);
  }

  /** `npm install` with these arguments, and no pin. */
  async add(args, env) {
    await run(this.folder, ['npm', 'install', ...args], { ...ONLINE, ...env });
  }

  versionOf(packageName) {
    const manifest = join(this.folder, 'node_modules', packageName, 'package.json');
    return JSON.parse(readFileSync(manifest, 'utf8')).version;
  }

  has(packageName) {
    return existsSync(join(this.folder, 'node_modules', packageName));
  }

  tool(name) {
    return join(this.folder, 'node_modules/.bin', name);
  }

  /** Copies a folder's own files. One named `<package>.peer.ts` is added only where that package is installed. */
  addSource(from, { into = '', only, edit = (source) => source } = {}) {
    mkdirSync(join(this.folder, 'src', into), { recursive: true });
    for (const file of only ? [only] : readdirSync(join(SOURCES, from)).filter(extname)) {
      const peer = /^(.*)\.peer\.ts$/.exec(file)?.[1];
      if (peer && !this.has(peer)) continue;
      this.writeSource(join(into, file), edit(readFileSync(join(SOURCES, from, file), 'utf8')));
    }
  }

  writeSource(path, source) {
    const isEsm = this.manifest().type === 'module';
    // People who write CJS leave the extension out, and their jest would not find the file with it.
    writeFileSync(
      join(this.folder, 'src', path),
      isEsm ? source : source.replace(/(from '\..*)\.js'/g, "$1'"),
    );
  }

  async loadEntryPoints() {
    const script = `
    for (const name of ${JSON.stringify(ENTRY_POINTS)}) {
      const required = Object.keys(createRequire(process.cwd() + '/')(name)).sort();
      assert.notEqual(required.length, 0);
      assert.deepEqual(Object.keys(await import(name)).sort(), required);
    }`;
    const imports = "import assert from 'node:assert'; import { createRequire } from 'node:module';";
    await run(this.folder, [process.execPath, '--input-type=module', '--eval', imports + script]);
  }

  /** What `nest build` does with the default builder. */
  async build() {
    rmSync(join(this.folder, 'dist'), { recursive: true, force: true });
    await run(this.folder, ['node_modules/.bin/tsc', '-p', 'tsconfig.build.json', '--incremental', 'false']);
  }

  /** The template's own test and ours, with the template's runner and settings. */
  async test({ nest, type }) {
    const needsEsmMode = nest >= 12 && type === 'cjs' && !JEST_CAN_REQUIRE_ESM;
    const config = needsEsmMode ? ['--config', JSON.stringify(JEST_ESM_MODE)] : [];
    await run(this.folder, ['npm', 'test', '--', ...config]);
  }

  becomeEsm() {
    this.editManifest((manifest) => (manifest.type = 'module'));
    rmSync(join(this.folder, 'src'), { recursive: true });
    this.addSource('app');
  }

  manifest() {
    return JSON.parse(readFileSync(join(this.folder, 'package.json'), 'utf8'));
  }

  editManifest(edit) {
    const manifest = this.manifest();
    edit(manifest);
    writeFileSync(join(this.folder, 'package.json'), JSON.stringify(manifest, null, 2));
  }
}

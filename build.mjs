// Builds dist/, first installing the dependencies if a fresh clone lacks them.
// With --types it also writes the type declarations that the package ships.
import { execSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

process.chdir(dirname(fileURLToPath(import.meta.url)));
// npm prepares a linked package again, and an installed copy is built already.
if (!existsSync('core/index.ts')) process.exit();
// So does the first `npx warrenctl` in a clone, where a broker may be running from dist/.
if (process.env.npm_command === 'exec' && process.env.npm_lifecycle_event === 'prepare') {
  if (existsSync('dist/core')) process.exit();
}
// `npm install --global` hands its flag down, and the tools of the build are local.
const env = { ...process.env, npm_config_global: 'false', npm_config_location: 'project' };
const run = (command, cwd) => execSync(command, { cwd, env, stdio: ['ignore', 2, 2] });

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));

// To prepare a git URL, npm runs `npm install` in a temporary clone, and passes `--global` on by mistake.
// That replaces the folder that it is installing to with a link to the clone. The link goes at once,
// as npm is still writing through it. The dependencies that were lost return at the end of the build.
const modules = process.platform === 'win32' ? 'node_modules' : 'lib/node_modules';
const installed = join(process.env.npm_config_global_prefix ?? '', modules, manifest.name);
const wasLinked =
  process.env._PACOTE_NO_PREPARE_ &&
  existsSync(installed) &&
  realpathSync(installed) === realpathSync('.');
if (wasLinked) {
  unlinkSync(installed);
  mkdirSync(installed, { recursive: true });
}

const packages = Object.keys({ ...manifest.dependencies, ...manifest.devDependencies });
if (!packages.every((name) => existsSync(`node_modules/${name}`))) {
  run('npm ci --include=dev --ignore-scripts --no-audit --no-fund');
}

// `npm start` needs `exec`, or a POSIX shell would keep signals from the broker. cmd.exe has no such
// command, and npm lets it find this one.
if (process.platform === 'win32') writeFileSync('node_modules/.bin/exec.cmd', '@%*\r\n');

const source = (built) => built.replace(/^(\.\/)?dist\//, '').replace(/\.js$/, '.ts');
const pluginsIn = (folder) => readdirSync(folder).map((name) => `${folder}/${name}/index.ts`);
const exported = Object.values(manifest.exports).flatMap((entry) => entry.default ?? []);

// Bundled, these are not 300 files, and take less time and memory. Clients wait while they load.
// What is only among the devDependencies, as fastify is, is bundled too.
const bundled = [
  'commander',
  'fastest-levenshtein',
  'lossless-json',
  'pino',
  'reflect-metadata',
  'tapable',
  'tsyringe',
  'zod',
];
// fastify loads these only for schemas and for injected requests, and we use neither.
const withoutUnused = {
  name: 'without-unused',
  setup(bundler) {
    const filter = /^(@fastify\/[\w-]+-compiler|light-my-request)$/;
    bundler.onResolve({ filter }, ({ path }) => ({ path, namespace: 'unused' }));
    bundler.onLoad({ filter, namespace: 'unused' }, () => ({ contents: '' }));
  },
};

// The web console is bundled now, and goes into the management plugin as text.
const consoleAssets = {
  name: 'console-assets',
  setup(bundler) {
    bundler.onLoad({ filter: /console[\\/]assets\.js$/ }, async ({ path }) => {
      const { default: assets } = await import(pathToFileURL(path));
      return { contents: `export default ${JSON.stringify(assets)};` };
    });
  },
};

// esbuild makes a chunk for each set of entry points that share code, and every chunk slows the start.
// Here each module that is imported late depends on the whole kernel, which so stays in one chunk.
const wholeKernel = {
  name: 'whole-kernel',
  setup(bundler) {
    bundler.onResolve({ filter: /^\./ }, ({ kind, path, resolveDir }) => {
      if (kind !== 'dynamic-import') return undefined;
      return { path: relative('.', join(resolveDir, path)), namespace: 'late' };
    });
    bundler.onLoad({ filter: /./, namespace: 'late' }, ({ path }) => ({
      contents: `import 'warrenmq'; export * from ${JSON.stringify(`./${path}`)};`,
      resolveDir: '.',
    }));
  },
};

const { build } = await import('esbuild');
const withTypes = process.argv.includes('--types');
const stale = withTypes ? ['dist'] : ['dist/core', 'dist/plugins', 'dist/protocols'];
for (const folder of stale) rmSync(folder, { recursive: true, force: true });
const options = {
  outdir: 'dist',
  outbase: '.',
  // As deep as core/host, whose modules find the built-in plugins relative to themselves.
  chunkNames: 'core/chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  external: Object.keys(manifest.dependencies).filter((name) => !bundled.includes(name)),
  // Some of those are CommonJS.
  banner: {
    js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);",
  },
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  // A bundle has `var` for each `const`, which V8 must load at every use. This writes the numbers in.
  minifySyntax: true,
  // Node keeps the source in memory. Names stay, so that stack traces can be read, and
  // `node --enable-source-maps` adds the lines of the TypeScript.
  minifyWhitespace: true,
  lineLimit: 200,
  sourcemap: true,
  sourcesContent: false,
  logLevel: 'warning',
};
const { warrenctl, ...commands } = manifest.bin;
await build({
  ...options,
  entryPoints: [
    ...[...exported, ...Object.values(commands)].map(source),
    'core/cli/one-file.ts',
    ...pluginsIn('plugins'),
    ...pluginsIn('protocols'),
  ],
  plugins: [consoleAssets, withoutUnused, wholeKernel],
});
// It needs little of the kernel, so it has its own copy of that little.
await build({ ...options, entryPoints: [source(warrenctl)] });

// With these, a running broker lists its plugins without loading their code.
const descriptions = {};
for (const entry of [...pluginsIn('plugins'), ...pluginsIn('protocols')]) {
  const { default: plugin } = await import(`./dist/${entry.replace(/ts$/, 'js')}`);
  descriptions[plugin.name] = plugin.description;
}
writeFileSync('dist/core/descriptions.json', JSON.stringify(descriptions));

// `require` gets the same modules as `import`, so a process has one copy of each class.
const commonJsEntry = `// Jest replaces \`require\` with its own, which cannot load ES modules. This is Node's.
const { createRequire } = require('node:vm').runInThisContext('process').getBuiltinModule('module');
module.exports = createRequire(__filename)('./index.js');
`;
for (const entry of Object.values(manifest.exports)) {
  if (entry.require) writeFileSync(entry.require, commonJsEntry);
}

if (withTypes) {
  run('npx tsc --project tsconfig.types.json');
  // Both kinds of module may import CommonJS declarations, so one set of them serves both.
  writeFileSync('dist/types/package.json', '{ "type": "commonjs" }\n');
}

if (wasLinked) {
  for (const file of ['package.json', 'package-lock.json']) cpSync(file, join(installed, file));
  // `--include` overrides the inherited one, which names `dev`.
  run('npm ci --omit=dev --include=optional --ignore-scripts --no-audit --no-fund', installed);
  rmSync(join(installed, 'package-lock.json'));
}

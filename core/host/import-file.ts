import { randomUUID } from 'node:crypto';
import { isBuiltin } from 'node:module';
import { dirname, extname, join, sep } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { BuildFailure, BuildOptions, Plugin as BuildPlugin } from 'esbuild';
import { publicApiUrl } from './built-ins.js';

export interface Module {
  readonly default?: unknown;
}

/** Gives CommonJS code inside an ES module the `require` that it expects. */
export const requireBanner = (url: string): string =>
  `import { createRequire as warrenCreateRequire } from 'node:module';\n` +
  `const require = warrenCreateRequire(${url});`;

/** The file that importing a package from a directory would load. */
export async function resolvePackage(name: string, directory: string): Promise<string> {
  const { resolve } = await import('import-meta-resolve');
  return fileURLToPath(resolve(name, pathToFileURL(join(directory, 'index.js')).href));
}

/**
 * Imports a user's module afresh. Node caches modules for good and cannot load TypeScript, so the
 * file and those that it imports by path are compiled into one new module. Packages stay outside.
 */
export async function importFile(path: string): Promise<Module> {
  const { href } = pathToFileURL(path);
  const typed = extname(path).endsWith('ts');
  const installed = path.includes(`${sep}node_modules${sep}`);
  if (!typed && (installed || !publicApiUrl)) return import(`${href}?${randomUUID()}`);
  if (!publicApiUrl) {
    throw new Error('a one-file broker cannot compile TypeScript; add the plugin to its build');
  }
  const [output] = await compile({
    entryPoints: [path],
    banner: { js: `// ${randomUUID()}\n${requireBanner(JSON.stringify(href))}` },
    footer: { js: `//# sourceURL=${href}` },
    define: {
      'import.meta.url': JSON.stringify(href),
      'import.meta.dirname': JSON.stringify(dirname(path)),
      __dirname: JSON.stringify(dirname(path)),
    },
    plugins: [packagesOutside(publicApiUrl)],
  });
  return import(`data:text/javascript;base64,${Buffer.from(output!).toString('base64')}`);
}

/** Bundles for this Node with esbuild, which is loaded only now. A failure is one line. */
export async function compile(options: BuildOptions): Promise<Uint8Array[]> {
  const { build } = await import('esbuild');
  try {
    const { outputFiles } = await build({
      ...options,
      bundle: true,
      format: 'esm',
      platform: 'node',
      target: 'node20.19',
      logLevel: 'silent',
      write: false,
    });
    return outputFiles.map((file) => file.contents);
  } catch (cause) {
    const [first] = (cause as BuildFailure).errors ?? [];
    if (!first) throw cause;
    const place = first.location ? `${first.location.file}:${first.location.line}: ` : '';
    throw new Error(place + first.text, { cause });
  }
}

function packagesOutside(publicApi: string): BuildPlugin {
  return {
    name: 'packages-outside',
    setup(build) {
      build.onResolve({ filter: /^[^./#]/ }, async ({ path, kind, resolveDir }) => {
        if (kind === 'entry-point') return undefined;
        if (isBuiltin(path) || kind === 'require-call') return { path, external: true };
        if (path === 'warrenmq') return { path: publicApi, external: true };
        return { path: pathToFileURL(await resolvePackage(path, resolveDir)).href, external: true };
      });
    },
  };
}

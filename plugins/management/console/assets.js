// Bundles the console. build.mjs runs this module and keeps only what it exports, so a built broker
// carries the files as text, and one that runs from source makes them when they are first asked for.
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const { outputFiles } = await build({
  absWorkingDir: fileURLToPath(new URL('.', import.meta.url)),
  entryPoints: [
    { in: 'index.html', out: 'index' },
    { in: 'icon.svg', out: 'icon' },
    { in: 'main.tsx', out: 'console' },
    { in: 'styles/index.css', out: 'console' },
  ],
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: '.',
  allowOverwrite: true,
  write: false,
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
});

export default Object.fromEntries(outputFiles.map((file) => [basename(file.path), file.text]));

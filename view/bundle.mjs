/** Prints the page: one HTML file with the script, the styles and the licences of the packages that are in it. */

import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const { outputFiles, metafile } = await build({
  entryPoints: ['src/main.tsx', 'src/view.css'],
  outdir: 'unwritten',
  write: false,
  bundle: true,
  minify: true,
  metafile: true,
  target: 'es2022',
  legalComments: 'none',
  pure: ['console.debug'], // the SDK would log every message, real values included
});
const built = (ending) => outputFiles.find((file) => file.path.endsWith(ending)).text.trim();

const used = Object.values(metafile.outputs).flatMap(({ inputs }) =>
  Object.keys(inputs).filter((path) => inputs[path].bytesInOutput),
);
const licences = new Map();
for (const name of new Set(used.flatMap((path) => path.match(/node_modules\/((@.+?\/)?.+?)\//)?.[1] ?? []))) {
  const text = readFileSync(`node_modules/${name}/LICENSE`, 'utf8').trim();
  licences.set(text, [...(licences.get(text) ?? []), name].sort());
}

const parts = {
  SCRIPT: built('.js').replaceAll('<!--', '\\x3C!--'),
  STYLE: built('.css'),
  LICENCES: [...licences].map(([text, names]) => `${names.join(', ')}:\n\n${text}`).join('\n\n'),
};
process.stdout.write(readFileSync('page.html', 'utf8').replace(/\{\{(\w+)\}\}/g, (_, name) => parts[name]));

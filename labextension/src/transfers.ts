/** Moves files between the browser and a session. */

import { getFile, maxUpload, post, type Query } from './api';
import { bytes, visible } from './format';
import { attempt, inProgress, tellDone } from './progress';

const PROGRESS_MS = 250;
const SAVING_MS = 60_000;

const downloading = new Set<string>();

/** Saves a route's file, with its progress or its error on screen. Asking again meanwhile does nothing. */
export async function download(name: string, path: string, query: Query = {}): Promise<void> {
  const key = JSON.stringify([path, query]);
  if (downloading.has(key)) return;
  downloading.add(key);
  const stop = new AbortController();
  const fetchAndSave = async (say: (message: string) => void) => {
    let saidAt = 0;
    const file = await getFile(path, query, stop.signal, (size) => {
      if (performance.now() - saidAt < PROGRESS_MS) return;
      saidAt = performance.now();
      say(`Downloading ${visible(name)}: ${bytes(size)} so far…`);
    });
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement('a'), { href, download: file.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
  };
  await attempt(`${visible(name)} was not downloaded`, () =>
    inProgress(`Downloading ${visible(name)}…`, fetchAndSave, () => stop.abort()).catch((error) => {
      if (!stop.signal.aborted) throw error;
    }),
  );
  downloading.delete(key);
}

/** Copies files into a workspace, one after another. One that fails does not stop the rest. */
export async function upload(handle: string, files: File[]): Promise<void> {
  for (const file of files) {
    const name = visible(file.name);
    await attempt(`Uploading ${name}`, async () => {
      if (file.size > maxUpload()) {
        throw new Error(`Jupyter takes ${bytes(maxUpload())} at most. Use: kernel-gateway put ${handle} FILE`);
      }
      await file
        .slice(0, 1)
        .arrayBuffer()
        .catch(() => Promise.reject(new Error('It cannot be read. If it is a folder, zip it first.')));
      const send = () => post<string>(`sessions/${handle}/upload`, { name: file.name }, file);
      const stored = await inProgress(`Uploading ${name} (${bytes(file.size)})…`, send);
      tellDone(stored === file.name ? `Uploaded ${name}.` : `Uploaded as ${visible(stored)}.`);
    });
  }
}

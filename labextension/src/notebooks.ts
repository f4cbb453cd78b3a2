/** A session as a notebook that is attached to its kernel. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { CodeCell } from '@jupyterlab/cells';
import type { ICodeCell, IMarkdownCell } from '@jupyterlab/nbformat';
import type { INotebookTracker, Notebook, NotebookPanel } from '@jupyterlab/notebook';
import { type Contents, ServerConnection } from '@jupyterlab/services';
import { UUID } from '@lumino/coreutils';
import { type Cell, get, type Page } from './api';
import { short } from './format';

const KERNELSPEC = { name: 'kernel-gateway', display_name: 'Kernel Gateway', language: 'python' };
const KEY = 'kernel_gateway';
const MAX_CELLS = 100;
const UNREADABLE = 400;
const NOT_FOUND = 404;
const RECORDED = '%%recorded';
const PROMPT_TRIES = 50;
const PROMPT_MS = 100;

/** `copied` is the last of the session's cells that the notebook has been given. Older marks lack `guarded`. */
type Mark = { session: string; copied: number; guarded?: boolean };

export const markOf = (panel: NotebookPanel): Mark | undefined => panel.model?.getMetadata(KEY);

/** A notebook that was opened before is opened again, with the person's edits and the agent's newer cells. */
export async function openNotebook(app: JupyterFrontEnd, handle: string, folder: string): Promise<void> {
  const { contents } = app.serviceManager;
  const kernel = { name: KERNELSPEC.name };
  const page = await get<Page<Cell>>(`sessions/${handle}/cells`, { limit: MAX_CELLS });
  const attach = codeCell(`%attach ${handle}`);
  const mark: Mark = { session: handle, copied: page.total, guarded: true };

  const { path, exists } = await fileFor(contents, handle, folder);
  if (!exists) {
    const cells = [attach, ...history(page, 0), codeCell('')].map((cell) => ({ ...cell, id: UUID.uuid4() }));
    const content = { nbformat: 4, nbformat_minor: 5, metadata: { kernelspec: KERNELSPEC, [KEY]: mark }, cells };
    await contents.save(path, { type: 'notebook', format: 'json', content });
  }
  const panel: NotebookPanel = await app.commands.execute('docmanager:open', { path, factory: 'Notebook', kernel });
  const { content: notebook, context, sessionContext } = panel;
  await context.ready;

  const shared = context.model.sharedModel;
  if (exists) {
    const [first] = shared.cells;
    if (first?.cell_type !== 'code' || first.source !== attach.source) shared.insertCell(0, attach);
    if (shared.cells.at(-1)?.source !== '') shared.addCell(codeCell(''));
    // The person's own cells are in the notebook already.
    const items = page.items.filter((cell) => cell.author === 'agent');
    if (!markOf(panel)?.guarded) guardCopies(notebook, items);
    shared.insertCells(shared.cells.length - 1, history({ ...page, items }, markOf(panel)?.copied ?? 0));
    context.model.setMetadata(KEY, mark);
    await updateUnfinished(notebook, handle);
  }

  await sessionContext.ready;
  if (sessionContext.session?.kernel?.name !== kernel.name) await sessionContext.changeKernel(kernel);
  notebook.activeCellIndex = shared.cells.length - 1;
  await Promise.all([CodeCell.execute(notebook.widgets[0] as CodeCell, sessionContext), focus(notebook)]);
  void notebook.scrollToItem(notebook.activeCellIndex); // the cells above have their heights by now
  await context.save();
}

/** In the active cell if that is empty, else in a new one below it. Nothing is run, and `blank` is selected. */
export async function insertCode(notebook: Notebook, code: string, blank: number[] | null): Promise<void> {
  const active = notebook.activeCell?.model;
  if (active?.type !== 'code' || active.sharedModel.source.trim()) {
    const below = notebook.activeCellIndex + 1;
    notebook.model?.sharedModel.insertCell(below, codeCell(''));
    notebook.activeCellIndex = below;
  }
  notebook.activeCell?.model.sharedModel.setSource(code);
  await focus(notebook);
  const editor = notebook.activeCell?.editor;
  const [start, end] = (blank ?? []).map((at) => editor?.getPositionAt([...code].slice(0, at).join('').length));
  if (start && end) editor?.setSelection({ start, end });
}

/** Closes the prompts that the attach kernel takes back. JupyterLab runs no cell while one is open. */
export function closeWithdrawnPrompts(notebooks: INotebookTracker): void {
  const watch = (panel: NotebookPanel) =>
    panel.sessionContext.iopubMessage.connect((_, message) => {
      const text = (message.metadata[KEY] as { withdrawn?: unknown } | undefined)?.withdrawn;
      if (typeof text === 'string') void closePrompt(panel.content, text);
    });
  notebooks.forEach(watch);
  notebooks.widgetAdded.connect((_, panel) => watch(panel));
}

/** Submits it empty, which the kernel ignores. The prompt comes by another channel, so it may not be there yet. */
async function closePrompt(notebook: Notebook, text: string): Promise<void> {
  for (let tries = 0; tries < PROMPT_TRIES && !notebook.isDisposed; tries++) {
    const outputs = notebook.widgets.flatMap((cell) => (cell instanceof CodeCell ? [cell.outputArea.node] : []));
    const input = outputs
      .flatMap((node) => [...node.querySelectorAll('.jp-Stdin')])
      .filter((prompt) => prompt.querySelector('.jp-Stdin-prompt')?.textContent === text)
      .at(-1)
      ?.querySelector('input');
    if (input) {
      input.value = '';
      input.dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter' }));
      return;
    }
    await new Promise((resolve) => setTimeout(resolve, PROMPT_MS));
  }
}

/** Puts the first line of a `recordedCell` on the copies that an older version made without it. */
function guardCopies(notebook: Notebook, agents: Cell[]): void {
  for (const { model } of notebook.widgets) {
    const original = agents.find((cell) => sourceOf(cell) === model.sharedModel.source);
    if (original) model.sharedModel.setSource(recordedCell(original).source as string);
  }
}

/** Gives the cells that were copied while they ran the output that they have now. */
async function updateUnfinished(notebook: Notebook, handle: string): Promise<void> {
  for (const { model } of notebook.widgets.filter((cell) => cell instanceof CodeCell)) {
    const number = model.getMetadata(KEY)?.running;
    if (typeof number !== 'number' || !model.sharedModel.source.startsWith(RECORDED)) continue;
    const [cell] = (await get<Page<Cell>>(`sessions/${handle}/cells`, { after: number - 1, limit: 1 })).items;
    if (!cell) continue;
    model.outputs.clear();
    for (const output of cell.outputs) model.outputs.add(output);
    if (cell.status !== 'running') model.deleteMetadata(KEY);
  }
}

async function focus(notebook: Notebook): Promise<void> {
  await notebook.scrollToItem(notebook.activeCellIndex);
  await notebook.activeCell?.ready;
  notebook.mode = 'edit';
}

function codeCell(source: string, ran?: Cell): ICodeCell {
  const metadata = { trusted: !ran, ...(ran?.status === 'running' ? { [KEY]: { running: ran.number } } : {}) };
  return { cell_type: 'code', source, execution_count: ran?.number ?? null, outputs: ran?.outputs ?? [], metadata };
}

const sourceOf = (cell: Cell) => (cell.language === 'python' ? '' : `%%${cell.language}\n`) + cell.source;

/** Its first line has the kernel show its output in place of running it, so that Run All repeats nothing. */
function recordedCell(cell: Cell): ICodeCell {
  return codeCell(`${RECORDED} ${cell.number}  # delete this line to run it again\n${sourceOf(cell)}`, cell);
}

function history(page: Page<Cell>, copied: number): (ICodeCell | IMarkdownCell)[] {
  const cells = page.items.filter((cell) => cell.number > copied).map(recordedCell);
  const source = `*Cells ${copied + 1} to ${page.after} are left out. The session’s view has them all.*`;
  return page.after > copied ? [{ cell_type: 'markdown', source, metadata: {} }, ...cells] : cells;
}

/** Never a file that is something else's. */
async function fileFor(contents: Contents.IManager, handle: string, folder: string) {
  for (let n = 0; ; n++) {
    const path = contents.resolvePath(folder, `${short(handle)}${n ? `-${n}` : ''}.ipynb`);
    try {
      if ((await contents.get(path)).content?.metadata?.[KEY]?.session === handle) return { path, exists: true };
    } catch (error) {
      const status = error instanceof ServerConnection.ResponseError && error.response.status;
      if (status === NOT_FOUND) return { path, exists: false };
      if (status !== UNREADABLE) throw error;
    }
  }
}

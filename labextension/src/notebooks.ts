/** A session as a notebook that is attached to its kernel. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { ICodeCell } from '@jupyterlab/nbformat';
import { type Notebook, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import { ServerConnection } from '@jupyterlab/services';
import { type Cell, get, type Page } from './api';
import { short } from './format';

const KERNEL = 'kernel-gateway';
const KEY = 'kernel_gateway';
const MAX_CELLS = 200;
const NOT_FOUND = 404;

/** `copied` is the last of the session's cells that the notebook has been given. */
type Mark = { session: string; copied: number };

export const markOf = (panel: NotebookPanel): Mark | undefined => panel.model?.getMetadata(KEY);

/** A notebook that was opened before is opened again, with the person's edits and the agent's newer cells. */
export async function openNotebook(app: JupyterFrontEnd, handle: string, folder: string): Promise<void> {
  const path = await fileFor(app, handle, folder);
  const options = { path, factory: 'Notebook', kernel: { name: KERNEL } };
  const panel: NotebookPanel = await app.commands.execute('docmanager:open', options);
  await panel.context.ready;
  const { content: notebook, context, sessionContext } = panel;
  const shared = context.model.sharedModel;
  const copied = markOf(panel)?.copied ?? 0;
  const page = await get<Page<Cell>>(`sessions/${handle}/cells`, { limit: MAX_CELLS });
  // The person's own cells are in the notebook already.
  const fresh = page.items.filter((cell) => cell.number > copied && (!copied || cell.author === 'agent'));

  const attach = `%attach ${handle}`;
  if (shared.cells[0]?.source !== attach) shared.insertCell(0, { cell_type: 'code', source: attach });
  if (shared.cells.at(-1)?.source !== '') shared.addCell({ cell_type: 'code' });
  if (page.after > copied) {
    const source = `*Cells ${copied + 1} to ${page.after} are left out. The session’s view has them all.*`;
    shared.insertCell(shared.cells.length - 1, { cell_type: 'markdown', source });
  }
  shared.insertCells(shared.cells.length - 1, fresh.map(codeCell));
  context.model.setMetadata(KEY, { session: handle, copied: page.total });

  await sessionContext.ready;
  notebook.activeCellIndex = shared.cells.length - 1;
  void focus(notebook);
  await NotebookActions.runCells(notebook, notebook.widgets.slice(0, 1), sessionContext);
  await context.save();
}

/** In the active cell if that is empty, else in a new one below it. Nothing is run. */
export function insertCode(notebook: Notebook, code: string): void {
  const active = notebook.activeCell?.model;
  if (active?.type !== 'code' || active.sharedModel.source.trim()) {
    notebook.model?.sharedModel.insertCell(notebook.activeCellIndex + 1, { cell_type: 'code' });
    notebook.activeCellIndex += 1;
  }
  notebook.activeCell?.model.sharedModel.setSource(code);
  void focus(notebook);
}

async function focus(notebook: Notebook): Promise<void> {
  await notebook.scrollToItem(notebook.activeCellIndex);
  await notebook.activeCell?.ready;
  notebook.mode = 'edit';
}

function codeCell(cell: Cell): ICodeCell {
  return {
    cell_type: 'code',
    source: (cell.language === 'python' ? '' : `%%${cell.language}\n`) + cell.source,
    execution_count: cell.number,
    outputs: cell.outputs,
    metadata: { trusted: false },
  };
}

/** Never a file that is something else's. */
async function fileFor(app: JupyterFrontEnd, handle: string, folder: string): Promise<string> {
  const { contents } = app.serviceManager;
  for (let n = 0; ; n++) {
    const path = contents.resolvePath(folder, `${short(handle)}${n ? `-${n}` : ''}.ipynb`);
    try {
      if ((await contents.get(path)).content?.metadata?.[KEY]?.session === handle) return path;
    } catch (error) {
      if (!(error instanceof ServerConnection.ResponseError) || error.response.status !== NOT_FOUND) throw error;
      const kernelspec = { name: KERNEL, display_name: 'Kernel Gateway', language: 'python' };
      const metadata = { kernelspec, [KEY]: { session: handle, copied: 0 } };
      const content = { nbformat: 4, nbformat_minor: 5, metadata, cells: [] };
      await contents.save(path, { type: 'notebook', format: 'json', content });
      return path;
    }
  }
}

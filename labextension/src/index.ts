/** The plugin: it joins the sidebar, the sessions' views and the notebooks to JupyterLab. */

import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, showErrorMessage, WidgetTracker } from '@jupyterlab/apputils';
import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { PageConfig } from '@jupyterlab/coreutils';
import { IDefaultFileBrowser } from '@jupyterlab/filebrowser';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { ACTIONS, addCommands, OPEN } from './actions';
import { type Approval, connect, get, type Overview } from './api';
import { Feed } from './feed';
import type { Model } from './model';
import { insertCode, markOf, openNotebook } from './notebooks';
import { SessionPanel } from './session/panel';
import { Sidebar } from './sidebar/panel';

const SHOW = 'kernel-gateway:show';
const CATEGORY = 'Kernel Gateway';
const OVERVIEW_MS = 600;
const APPROVALS_MS = 600;
const HANDLE = /^\w+$/;

function activate(
  app: JupyterFrontEnd,
  rendermime: IRenderMimeRegistry,
  languages: IEditorLanguageRegistry,
  notebooks: INotebookTracker,
  browser: IDefaultFileBrowser | null,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
): void {
  const { commands, shell } = app;
  connect(app.serviceManager.serverSettings);
  const views = new WidgetTracker<SessionPanel>({ namespace: 'kernel-gateway' });
  const isWatched = () => !document.hidden && (sidebar.isVisible || Boolean(views.find((view) => view.isVisible)));

  const model: Model = {
    overview: new Feed(() => get<Overview>('sessions'), OVERVIEW_MS, isWatched),
    // Even in a hidden tab, since this is how gateways know that there is somebody to ask.
    approvals: new Feed(() => get<Approval[]>('approvals'), APPROVALS_MS),
    commands,
    rendermime,
    languages,
    current: () => {
      const front = shell.currentWidget;
      if (front instanceof SessionPanel) return front.handle;
      const handle = front instanceof NotebookPanel ? markOf(front)?.session : undefined;
      return handle && HANDLE.test(handle) ? handle : undefined;
    },
    insert: (code) => {
      const panel = notebooks.currentWidget;
      if (!panel) {
        void showErrorMessage('No notebook is open', 'Open a session as a notebook, then insert the call.');
        return;
      }
      shell.activateById(panel.id);
      insertCode(panel.content, code);
    },
  };
  const sidebar: Sidebar = new Sidebar(model, () => shell.activateById(sidebar.id));
  shell.add(sidebar, 'left', { rank: 250, type: CATEGORY });

  commands.addCommand(SHOW, { label: 'Show Kernel Gateway', execute: () => shell.activateById(sidebar.id) });
  commands.addCommand(OPEN, {
    label: 'Open Session',
    execute: ({ handle }) => {
      if (typeof handle !== 'string' || !HANDLE.test(handle)) return;
      let view = views.find((each) => each.handle === handle);
      if (!view) {
        view = new SessionPanel(model, handle);
        void views.add(view);
        shell.add(view, 'main');
      }
      shell.activateById(view.id);
    },
  });
  const underMenu = () => app.contextMenuHitTest((node) => 'kgSession' in (node.dataset ?? {}))?.dataset.kgSession;
  addCommands(
    model,
    (fromMenu) => (fromMenu ? underMenu() : model.current()),
    (handle) => openNotebook(app, handle, browser?.model.path ?? ''),
  );

  palette?.addItem({ command: SHOW, category: CATEGORY });
  for (const [rank, { id }] of Object.values(ACTIONS).entries()) {
    app.contextMenu.addItem({ command: id, selector: '[data-kg-session]', args: { fromMenu: true }, rank });
    palette?.addItem({ command: id, category: CATEGORY });
  }
  restorer?.add(sidebar, sidebar.id);
  void restorer?.restore(views, { command: OPEN, args: ({ handle }) => ({ handle }), name: (view) => view.handle });
  // Set by `kernel-gateway lab`. Plain `jupyter lab` opens as it was left.
  if (PageConfig.getOption('kernelGatewayShow')) void app.restored.then(() => commands.execute(SHOW));
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'mcp-kernel-gateway:panel',
  description: 'Watch an agent’s sessions, step into their kernels and approve their calls.',
  autoStart: true,
  requires: [IRenderMimeRegistry, IEditorLanguageRegistry, INotebookTracker],
  optional: [IDefaultFileBrowser, ILayoutRestorer, ICommandPalette],
  activate,
};

export default plugin;

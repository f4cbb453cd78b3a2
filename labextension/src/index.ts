/** The plugin: it joins the sidebar, the sessions' views and the notebooks to JupyterLab. */

import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, Sanitizer, WidgetTracker } from '@jupyterlab/apputils';
import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { PageConfig } from '@jupyterlab/coreutils';
import { IDefaultFileBrowser } from '@jupyterlab/filebrowser';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { Signal } from '@lumino/signaling';
import { ACTIONS, addCommands, OPEN } from './actions';
import { connect, get, type Overview, type Waiting } from './api';
import { Feed } from './feed';
import { findSession, type Model } from './model';
import { closeWithdrawnPrompts, insertCode, markOf, openNotebook } from './notebooks';
import { SessionPanel } from './session/panel';
import { Sidebar } from './sidebar/panel';

const SHOW = 'kernel-gateway:show';
const KERNEL = 'kernel-gateway';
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
  // With only a session's notebook in front, the palette still needs that session's state.
  const isWatched = (): boolean =>
    !document.hidden && Boolean(sidebar.isVisible || model.current() || views.find((view) => view.isVisible));
  // An address in an output is not made a link: it could have a token in it, and a click would send out the value.
  const sanitizer = new Sanitizer();
  sanitizer.setAutolink(false);
  const currentChanged = new Signal<JupyterFrontEnd, void>(app);
  const open = (handle: string) => openNotebook(app, handle, browser?.model.path ?? '');

  /** The notebook that is in front, or else that of the session whose view is. */
  const notebookInFront = async (): Promise<NotebookPanel> => {
    const front = shell.currentWidget;
    if (front instanceof NotebookPanel && (markOf(front) || front.sessionContext.session?.kernel?.name === KERNEL)) {
      return front;
    }
    const session = findSession(model, model.current());
    if (!session) throw new Error('Bring a session or its notebook to the front. Other notebooks have no tools.');
    const obstacle = ACTIONS.notebook.obstacle(model, session);
    if (obstacle) throw new Error(`The session has no notebook, because ${obstacle}.`);
    const find = () => notebooks.find((panel) => markOf(panel)?.session === session.handle);
    if (!find()) await open(session.handle);
    return find() as NotebookPanel;
  };

  const model: Model = {
    overview: new Feed(() => get<Overview>('sessions'), OVERVIEW_MS, isWatched),
    // Even in a hidden tab, since this is how gateways know that there is somebody to ask.
    approvals: new Feed(() => get<Waiting>('approvals'), APPROVALS_MS),
    commands,
    rendermime: rendermime.clone({ sanitizer }),
    languages,
    current: () => {
      const front = shell.currentWidget;
      if (front instanceof SessionPanel) return front.handle;
      const handle = front instanceof NotebookPanel ? markOf(front)?.session : undefined;
      return handle && HANDLE.test(handle) ? handle : undefined;
    },
    currentChanged,
    insert: async ({ call, blank }) => {
      const panel = await notebookInFront();
      shell.activateById(panel.id);
      await insertCode(panel.content, call, blank);
    },
  };
  shell.currentChanged?.connect(() => {
    currentChanged.emit();
    if (isWatched()) model.overview.refresh();
  });
  let lastSeen: string | undefined;
  model.overview.changed.connect(() => {
    currentChanged.emit(); // a notebook's mark is known only once its file has loaded
    const state = findSession(model, model.current())?.state;
    if (state !== lastSeen) commands.notifyCommandChanged(ACTIONS.interrupt.id);
    lastSeen = state;
  });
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
  closeWithdrawnPrompts(notebooks);
  const underMenu = () => app.contextMenuHitTest((node) => 'kgSession' in (node.dataset ?? {}))?.dataset.kgSession;
  addCommands(model, (fromMenu) => (fromMenu ? underMenu() : model.current()), open);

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

/** What a person can do to a session. Each is a command, a button and an entry in the context menu. */

import { Clipboard, Dialog, InputDialog, showDialog, showErrorMessage } from '@jupyterlab/apputils';
import type { LabIcon } from '@jupyterlab/ui-components';
import {
  closeIcon,
  copyIcon,
  deleteIcon,
  downloadIcon,
  editIcon,
  notebookIcon,
  stopIcon,
} from '@jupyterlab/ui-components';
import { post, type Session } from './api';
import { short } from './format';
import { forkIcon } from './icons';
import { findSession, isBusy, isOpen, isReadOnly, type Model } from './model';
import { attempt, inProgress, tell, tellDone } from './progress';
import { download } from './transfers';

export const OPEN = 'kernel-gateway:open-session';

/** Longer than a double click, whose second half could otherwise hit the next cell. */
const REPEAT_MS = 800;
const ONCE = ['interrupt', 'fork'];

/** Gives the reason why an action cannot be taken on a session, if there is one. */
type Obstacle = (session: Session) => string | false;

export interface Action {
  id: string;
  label: string;
  caption: string;
  icon: LabIcon;
  obstacle: (model: Model, session: Session) => string | undefined;
}

const damaged: Obstacle = ({ state }) => state === 'damaged' && 'its record is damaged';
const silent: Obstacle = ({ state }) => state === 'silent' && 'its gateway does not answer';
const closed: Obstacle = (session) => damaged(session) || (session.state === 'closed' && 'it is closed');
const unusable: Obstacle = (session) => silent(session) || closed(session);
const idle: Obstacle = (session) => silent(session) || (!isBusy(session) && 'no cell is running');
const open: Obstacle = (session) => isOpen(session) && 'close it first';
const unwritable: Obstacle = (session) => silent(session) || damaged(session);

function action(name: string, label: string, caption: string, icon: LabIcon, why: Obstacle, acts = true): Action {
  const obstacle: Action['obstacle'] = (model, session) =>
    acts && isReadOnly(model) ? 'you may only watch' : why(session) || undefined;
  return { id: `kernel-gateway:${name}`, label, caption, icon, obstacle };
}

export const ACTIONS = {
  notebook: action('notebook', 'Open as Notebook', 'Open as a notebook attached to its kernel', notebookIcon, unusable),
  interrupt: action('interrupt', 'Interrupt', 'Interrupt the running cell', stopIcon, idle),
  fork: action('fork', 'Fork', 'Fork: copy its variables and files to a new session', forkIcon, unusable),
  rename: action('rename', 'Rename Session…', 'Change the session’s title', editIcon, unwritable),
  close: action('close', 'Close Session…', 'Close the session', closeIcon, unusable),
  erase: action('erase', 'Erase Session…', 'Erase the session and its record', deleteIcon, open),
  export: action(
    'export',
    'Download Notebook',
    'Download the whole record as a notebook',
    downloadIcon,
    damaged,
    false,
  ),
  copy: action('copy', 'Copy Handle', 'Copy the session’s handle', copyIcon, damaged, false),
};

/**
 * `chosen` gives the session that a command is for when its arguments name none. A button's arguments also have the
 * `cell` that was running when it was drawn.
 */
export function addCommands(
  model: Model,
  chosen: (fromMenu: boolean) => string | undefined,
  openNotebook: (handle: string) => Promise<void>,
): void {
  const runs: Record<keyof typeof ACTIONS, (session: Session, cell: number) => unknown> = {
    notebook: ({ handle }) => openNotebook(handle),
    interrupt: async ({ handle }, cell) => {
      const send = () => post<boolean>(`sessions/${handle}/interrupt`, { cell });
      const wasRunning = await inProgress(`Interrupting cell ${cell} of ${short(handle)}…`, send);
      tell(wasRunning ? `Interrupted cell ${cell}.` : `Cell ${cell} had already ended. Nothing was interrupted.`);
    },
    fork: async (session, cell) => {
      const { handle } = session;
      const doing = `Forking ${short(handle)}${isBusy(session) ? ` once cell ${cell} has ended` : ''}…`;
      const [copy, notice] = await inProgress(doing, () => post<[string, string]>(`sessions/${handle}/fork`));
      await model.commands.execute(OPEN, { handle: copy });
      if (notice) void showErrorMessage('The fork lacks some files', notice);
    },
    rename: async ({ handle, title: text }) => {
      const label = 'The model may read it, so personal data in it is masked.';
      const { value } = await InputDialog.getText({ title: `Rename session ${short(handle)}`, label, text });
      if (value !== null) await post(`sessions/${handle}/rename`, { title: value });
    },
    close: async (session) => {
      const path = `sessions/${session.handle}`;
      const list = () => post<string>(`${path}/undelivered`).catch(() => 'Its files could not be listed.');
      const lost = await inProgress('Looking for files that were never delivered…', list);
      const body = `Its variables and files are erased, and its agent can no longer use it. Its record stays. ${lost}`;
      if (await confirm('Close', session, body)) await post(`${path}/close`);
    },
    erase: async (session) => {
      const body = 'Its cells, outputs and audit log are erased for good. Notebook files and delivered files stay.';
      if (await confirm('Erase', session, body)) await post(`sessions/${session.handle}/erase`);
    },
    export: ({ handle }) => download(`${short(handle)}.ipynb`, `sessions/${handle}/notebook`),
    copy: ({ handle }) => {
      Clipboard.copyToSystem(handle);
      tellDone('Copied the handle.');
    },
  };
  const underWay = new Set<string>();
  const target = (args: Record<string, unknown>) => findSession(model, args.handle ?? chosen(Boolean(args.fromMenu)));

  for (const [name, { id, label, caption, icon, obstacle }] of Object.entries(ACTIONS)) {
    const verb = label.replace('…', '');
    const reason = (args: Record<string, unknown>) => {
      const session = target(args);
      return session ? obstacle(model, session) : 'no session is in front';
    };
    model.commands.addCommand(id, {
      label: (args) => (reason(args) ? `${verb} (${reason(args)})` : label),
      caption,
      icon: icon.bindprops({ stylesheet: 'menuItem' }),
      isEnabled: (args) => !reason(args),
      execute: async (args) => {
        const session = target(args);
        const key = `${id} ${session?.handle}`;
        if (!session || reason(args) || underWay.has(key)) return;
        underWay.add(key);
        const pause = new Promise((resolve) => setTimeout(resolve, REPEAT_MS));
        await attempt(verb, () => runs[name as keyof typeof runs](session, Number(args.cell ?? session.cells)));
        model.overview.refresh();
        if (ONCE.includes(name)) await pause;
        underWay.delete(key);
      },
    });
  }
}

async function confirm(verb: string, session: Session, text: string): Promise<boolean> {
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label: verb })];
  const title = `${verb} session ${short(session.handle)}?`;
  const body = session.title ? `“${session.title}”: ${text}` : text;
  return (await showDialog({ title, body, buttons, defaultButton: 0 })).button.accept;
}

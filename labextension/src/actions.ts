/** What a person can do to a session. Each is a command, a button and an entry in the context menu. */

import { Clipboard, Dialog, InputDialog, Notification, showDialog, showErrorMessage } from '@jupyterlab/apputils';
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
import { download, post, type Session } from './api';
import { short } from './format';
import { forkIcon } from './icons';
import { findSession, isBusy, isOpen, type Model } from './model';

export const OPEN = 'kernel-gateway:open-session';

const TOAST_MS = 3000;

export interface Action {
  id: string;
  label: string;
  caption: string;
  icon: LabIcon;
  applies: (session: Session) => boolean;
}

const action = (name: string, label: string, caption: string, icon: LabIcon, applies: Action['applies']): Action => ({
  id: `kernel-gateway:${name}`,
  label,
  caption,
  icon,
  applies,
});

const isReadable = (session: Session) => session.state !== 'damaged';

export const ACTIONS = {
  notebook: action('notebook', 'Open as Notebook', 'Open as a notebook attached to its kernel', notebookIcon, isOpen),
  interrupt: action('interrupt', 'Interrupt', 'Interrupt the running cell', stopIcon, isBusy),
  fork: action('fork', 'Fork', 'Fork: copy its variables and files to a new session', forkIcon, isOpen),
  rename: action('rename', 'Rename Session…', 'Change the session’s title', editIcon, isReadable),
  close: action('close', 'Close Session…', 'Close the session', closeIcon, isOpen),
  erase: action('erase', 'Erase Session…', 'Erase the session and its record', deleteIcon, (each) => !isOpen(each)),
  export: action('export', 'Download Notebook', 'Download the whole record as a notebook', downloadIcon, isReadable),
  copy: action('copy', 'Copy Handle', 'Copy the session’s handle', copyIcon, isReadable),
};

/** `chosen` gives the session that a command is for when its arguments name none. */
export function addCommands(
  model: Model,
  chosen: (fromMenu: boolean) => string | undefined,
  openNotebook: (handle: string) => Promise<void>,
): void {
  const runs: Record<keyof typeof ACTIONS, (handle: string) => unknown> = {
    notebook: openNotebook,
    interrupt: (handle) => post(`sessions/${handle}/interrupt`),
    fork: async (handle) => {
      const toast = Notification.emit(`Forking ${short(handle)}…`, 'in-progress', { autoClose: false });
      const copy = await post<string>(`sessions/${handle}/fork`).finally(() => Notification.dismiss(toast));
      await model.commands.execute(OPEN, { handle: copy });
    },
    rename: async (handle) => {
      const label = 'The model may read it, so personal data in it is masked.';
      const text = findSession(model, handle)?.title;
      const { value } = await InputDialog.getText({ title: `Rename session ${short(handle)}`, label, text });
      if (value !== null) await post(`sessions/${handle}/rename`, { title: value });
    },
    close: async (handle) => {
      const lost = await post<string>(`sessions/${handle}/undelivered`).catch(() => 'Its files could not be listed.');
      const body = `Its variables and files are erased, and its agent can no longer use it. Its record stays. ${lost}`;
      if (await confirm('Close', handle, body)) await post(`sessions/${handle}/close`);
    },
    erase: async (handle) => {
      const body = 'Its cells, outputs and audit log are erased for good.';
      if (await confirm('Erase', handle, body)) await post(`sessions/${handle}/erase`);
    },
    export: (handle) => download(`sessions/${handle}/notebook`),
    copy: (handle) => {
      Clipboard.copyToSystem(handle);
      Notification.success('Copied the handle.', { autoClose: TOAST_MS });
    },
  };
  for (const [name, { id, label, caption, icon, applies }] of Object.entries(ACTIONS)) {
    const target = (args: Record<string, unknown>) => {
      const session = findSession(model, args.handle ?? chosen(Boolean(args.fromMenu)));
      return session && applies(session) ? session.handle : undefined;
    };
    model.commands.addCommand(id, {
      label,
      caption,
      icon: icon.bindprops({ stylesheet: 'menuItem' }),
      isEnabled: (args) => Boolean(target(args)),
      execute: async (args) => {
        const handle = target(args);
        if (handle) await attempt(label.replace('…', ''), () => runs[name as keyof typeof runs](handle));
        model.overview.refresh();
      },
    });
  }
}

export async function attempt(what: string, run: () => unknown): Promise<void> {
  try {
    await run();
  } catch (error) {
    void showErrorMessage(`${what} failed`, (error as Error).message);
  }
}

async function confirm(verb: string, handle: string, body: string): Promise<boolean> {
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label: verb })];
  return (await showDialog({ title: `${verb} session ${short(handle)}?`, body, buttons, defaultButton: 0 })).button
    .accept;
}

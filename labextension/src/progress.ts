/** Tells a person that some work is under way, and how it ended. */

import { Notification, showErrorMessage } from '@jupyterlab/apputils';

const TOAST_MS = 4000;

export const tell = (message: string): void => void Notification.info(message, { autoClose: TOAST_MS });

export const tellDone = (message: string): void => void Notification.success(message, { autoClose: TOAST_MS });

/** Shows the reason if `run` fails. */
export async function attempt(what: string, run: () => unknown): Promise<void> {
  try {
    await run();
  } catch (error) {
    void showErrorMessage(what, (error as Error).message);
  }
}

/** Shows a message for as long as `work` lasts, which may change it. */
export async function inProgress<T>(
  message: string,
  work: (say: (message: string) => void) => Promise<T>,
  cancel?: () => void,
): Promise<T> {
  const actions = cancel && [{ label: 'Cancel', callback: cancel }];
  const id = Notification.emit(message, 'in-progress', { autoClose: false, actions });
  try {
    return await work((next) => Notification.update({ id, message: next }));
  } finally {
    Notification.dismiss(id);
  }
}

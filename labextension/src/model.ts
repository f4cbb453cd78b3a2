/** What all the views share. */

import type { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import type { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import type { CommandRegistry } from '@lumino/commands';
import type { ISignal } from '@lumino/signaling';
import { Forbidden, type Overview, type Session, type Tool, type Waiting } from './api';
import type { Feed } from './feed';
import { short } from './format';
import type { Tone } from './parts/states';

export interface Model {
  overview: Feed<Overview>;
  approvals: Feed<Waiting>;
  commands: CommandRegistry;
  rendermime: IRenderMimeRegistry;
  languages: IEditorLanguageRegistry;
  /** The session whose view or notebook is in front. */
  current: () => string | undefined;
  /** Emitted when `current` may have changed. */
  currentChanged: ISignal<unknown, void>;
  /** Puts a call to a tool in the notebook of the session that is in front. */
  insert: (tool: Tool) => Promise<void>;
}

export const STATES: Record<Session['state'], { label: string; tone: Tone; rank: number }> = {
  waiting: { label: 'needs approval', tone: 'warn', rank: 0 },
  running: { label: 'running', tone: 'busy', rank: 1 },
  silent: { label: 'not answering', tone: 'bad', rank: 2 },
  idle: { label: 'idle', tone: 'good', rank: 3 },
  hibernated: { label: 'hibernated', tone: 'quiet', rank: 4 },
  closed: { label: 'closed', tone: 'quiet', rank: 5 },
  damaged: { label: 'damaged', tone: 'bad', rank: 5 },
};

export const titleOf = (session: Session): string => session.title || short(session.handle);

export const isBusy = (session: Session): boolean => session.state === 'running' || session.state === 'waiting';

export const isOpen = (session: Session): boolean => session.state !== 'closed' && session.state !== 'damaged';

/** Whether the person lacks Jupyter's `execute` right, which listing the approvals needs. */
export const isReadOnly = (model: Model): boolean => model.approvals.state.error instanceof Forbidden;

export const findSession = (model: Model, handle: unknown): Session | undefined =>
  model.overview.state.data?.sessions.find((session) => session.handle === handle);

/** What all the views share. */

import type { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import type { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import type { CommandRegistry } from '@lumino/commands';
import type { Approval, Overview, Session } from './api';
import type { Feed } from './feed';
import type { Tone } from './parts/states';

export interface Model {
  overview: Feed<Overview>;
  approvals: Feed<Approval[]>;
  commands: CommandRegistry;
  rendermime: IRenderMimeRegistry;
  languages: IEditorLanguageRegistry;
  /** The session whose view or notebook is in front. */
  current: () => string | undefined;
  insert: (code: string) => void;
}

export const STATES: Record<Session['state'], { label: string; tone: Tone; rank: number }> = {
  waiting: { label: 'needs approval', tone: 'warn', rank: 0 },
  running: { label: 'running', tone: 'busy', rank: 0 },
  idle: { label: 'idle', tone: 'good', rank: 0 },
  hibernated: { label: 'hibernated', tone: 'quiet', rank: 1 },
  closed: { label: 'closed', tone: 'quiet', rank: 2 },
  damaged: { label: 'damaged', tone: 'bad', rank: 2 },
};

export const isBusy = (session: Session): boolean => session.state === 'running' || session.state === 'waiting';

export const isOpen = (session: Session): boolean => session.state !== 'closed' && session.state !== 'damaged';

export const findSession = (model: Model, handle: unknown): Session | undefined =>
  model.overview.state.data?.sessions.find((session) => session.handle === handle);

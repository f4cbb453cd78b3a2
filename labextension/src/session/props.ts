/** What each part of a session's panel is given. */

import type { Query } from '../api';
import type { Model } from '../model';

/** Fetches one of the session's own routes. */
export type Read = <T>(route: string, query?: Query) => Promise<T>;

export interface SessionProps {
  model: Model;
  handle: string;
  read: Read;
}

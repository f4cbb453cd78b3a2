/** What each part of a session's panel is given. */

import type { Model } from '../model';

export interface SessionProps {
  model: Model;
  handle: string;
}

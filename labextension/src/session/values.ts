/** The switch that shows a session's real values. They are only ever in this page's memory, until it is turned off. */

import { Signal } from '@lumino/signaling';
import { get, post, type Query } from '../api';
import type { Read } from './props';

/** Anything that may be a token. The server says which are. */
const TOKEN = /\[[A-Z][A-Z0-9_]{0,40}_\d{1,15}\]/g;
const MAX_ASKED = 50_000;

export class RealValues {
  readonly changed = new Signal<this, void>(this);
  /** How often it has been turned off. Views start afresh each time, so that no value stays in a hidden one. */
  hidings = 0;
  read: Read;
  private readonly masked: Read = (route, query) => get(`sessions/${this.handle}/${route}`, query);

  constructor(private readonly handle: string) {
    this.read = this.masked;
  }

  get areShown(): boolean {
    return this.read !== this.masked;
  }

  toggle(): void {
    if (this.areShown) this.hidings++;
    this.read = this.areShown ? this.masked : this.revealing(new Map());
    this.changed.emit();
  }

  private revealing(values: Map<string, string>): Read {
    return async <T>(route: string, query?: Query) => {
      const answer = await this.masked<T>(route, query);
      const unknown = [...new Set(JSON.stringify(answer).match(TOKEN))].filter((token) => !values.has(token));
      while (unknown.length) {
        const body = new Blob([JSON.stringify(unknown.splice(0, MAX_ASKED))]);
        const found = await post<Record<string, string>>(`sessions/${this.handle}/values`, {}, body);
        for (const [token, value] of Object.entries(found)) values.set(token, value);
      }
      return filled(answer, values) as T;
    };
  }
}

const escaped = (text: string) => text.replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);

/** Replaces the tokens in every text of an answer. In HTML, a value stays text. */
function filled(data: unknown, values: Map<string, string>, key = ''): unknown {
  if (typeof data === 'string') {
    const quote = key === 'text/html' ? escaped : String;
    return data.replace(TOKEN, (token) => quote(values.get(token) ?? token));
  }
  if (Array.isArray(data)) return data.map((item) => filled(item, values, key));
  if (!data || typeof data !== 'object') return data;
  return Object.fromEntries(
    Object.entries(data).map(([name, item]) => [filled(name, values), filled(item, values, name)]),
  );
}

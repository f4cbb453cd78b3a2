/** The gateway's tools for its view, which the host calls for us. They are defined in server/view/requests.py. */

import type { App } from '@modelcontextprotocol/ext-apps';

export interface Address {
  session: string;
  cell: number;
}

/** The arguments of `execute_code`. They name a cell until its reply does. */
export interface Sent {
  code: string;
  session?: string;
  /** The gateway gives a cell to one view only, so the view of an identical call never takes it for its own. */
  view: string;
}

export interface Table {
  columns: string[];
  rows: string[][];
  types?: string[];
  rest?: string;
}

export type Part = { kind: 'text' | 'error'; text: string } | { kind: 'table'; table: Table };

export interface Figure {
  mime_type: string;
  data: string;
}

export interface Delivered {
  id: string;
  name: string;
  size: number;
  location: string;
}

/** How large a file the view takes, and what to do with a larger one. */
export interface Uploads {
  bytes: number;
  for_larger: string;
}

/** A piece of a delivered file in base64, and where the next starts; or else the file's link. */
interface Piece {
  name: string;
  data?: string;
  next?: number;
  link?: string;
}

export interface Cell {
  session?: string;
  cell?: number | null;
  status: string;
  seconds?: number | null;
  parts: Part[];
  images: Figure[];
  images_id?: number;
  tool_calls: number;
  remarks?: string;
  percent?: number | null;
  waits_for_person?: boolean;
  files: Delivered[];
  tools: string[];
  uploads?: Uploads;
}

export interface Call {
  tool: string;
  arguments: string;
  outcome: string | null;
  seconds: number | null;
  detail: string;
}

export interface Revealed {
  text: string;
  notices: string[];
}

interface Tools {
  /** It has no `images` if they are those of `images_id`, and is null for a cell that cannot be told yet. */
  view_cell: [(Address | Sent) & { images_id?: number }, (Omit<Cell, 'images'> & { images: Figure[] | null }) | null];
  view_stop: [Address | Sent, boolean | null];
  view_calls: [Address, Call[]];
  view_values: [Address & { tokens: string[] }, Record<string, string>];
  view_reveal: [Address & { text: string }, Revealed];
  view_download: [Address & { id: string; offset: number; can_save: boolean }, Piece];
  view_upload: [Address & { name: string; data: string }, string];
}

/** The gateway answered, and said no. */
export class Refusal extends Error {}

export class Gateway {
  constructor(
    readonly host: App,
    private readonly key: string,
  ) {}

  async call<Name extends keyof Tools>(name: Name, given: Tools[Name][0]): Promise<Tools[Name][1]> {
    const result = await this.host.callServerTool({ name, arguments: { ...given, key: this.key } });
    const text = result.content.find((block) => block.type === 'text')?.text ?? '';
    if (result.isError) throw new Refusal(text);
    return JSON.parse(text);
  }
}

export const isOpen = (cell: Cell): boolean => ['sending', 'queued', 'running'].includes(cell.status);

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

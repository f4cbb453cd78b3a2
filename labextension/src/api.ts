/** The server extension's routes. The shapes are those of kernel_gateway/control/views.py. */

import { PageConfig, URLExt } from '@jupyterlab/coreutils';
import type { IOutput } from '@jupyterlab/nbformat';
import { ServerConnection } from '@jupyterlab/services';

export interface Session {
  handle: string;
  state: 'running' | 'waiting' | 'idle' | 'hibernated' | 'closed' | 'damaged' | 'silent';
  cells: number;
  last_used: number;
  created: number | null;
  caller: string | null;
  memory: number | null;
  problem: string | null;
  /** Masked. Empty until the session has run some code. */
  title: string;
  /** From `serve --session`. */
  name: string;
  /** The cells that a fork has from its source. */
  inherited: number;
  is_fork: boolean;
}

export interface Overview {
  sessions: Session[];
  /** The command line that gives an MCP client a gateway on this state folder. */
  serve: string;
}

export interface Cell {
  number: number;
  author: 'agent' | 'person';
  language: string;
  status: string;
  started: number;
  seconds: number | null;
  source: string;
  outputs: IOutput[];
  /** What the gateway said happened, without its advice for the model. */
  remarks: string;
  tool_calls: number;
}

export interface Call {
  number: number;
  cell: number;
  started: number;
  seconds: number | null;
  tool: string;
  arguments: string;
  outcome: string | null;
  detail: string;
  /** How long a person took to approve it, and whether that covers later calls. */
  approval: { seconds: number; detail: string } | null;
  awaits_approval: boolean;
  /** Such as an upload. No cell made it. */
  is_by_person: boolean;
}

/** Of `total` items, those that follow the first `after`. */
export interface Page<T> {
  items: T[];
  after: number;
  total: number;
}

export interface Listing<T> {
  state: 'current' | 'busy' | 'hibernated';
  items: T[];
  more: number;
  /** The variables that did not come back when the kernel was last replaced. */
  lost: string[];
}

export interface Variable {
  name: string;
  type: string;
  shape: string;
  size: number | null;
  preview: string;
}

export interface WorkspaceFile {
  id: string;
  path: string;
  size: number;
  modified: number;
}

export interface Delivery {
  id: string;
  cell: number;
  name: string;
  size: number;
  /** Empty if it was given as a link. */
  location: string;
  is_in_place: boolean;
}

export interface Waiting {
  waiting: Approval[];
  /** The process ids of the gateways that did not answer. */
  silent: number[];
}

export interface Approval {
  can_be_remembered: boolean;
  id: string;
  session: string;
  caller: string;
  cell: number;
  tool: string;
  arguments: string;
  asked: number;
  expires: number;
}

export interface Server {
  name: string;
  state: 'starting' | 'ready' | 'down' | 'off';
  reason: string;
  tools: number;
}

export interface Gateway {
  id: string;
  pid: number;
  standby: boolean;
  launch: { config: string | null; servers: string[]; project: string | null };
}

export interface Servers {
  gateways: Gateway[];
  chosen: Gateway | null;
  servers: Server[];
  /** The chosen gateway was started from here, and its files now name other servers. */
  is_outdated: boolean;
  default_config: string;
}

export interface Tool {
  server: string;
  tool: string;
  summary: string;
  purpose: string;
  documentation: string;
  call: string;
  needs_approval: boolean;
  only_if_client_can_ask: boolean;
  /** Where the first value to fill in is in `call`, in code points. */
  blank: [number, number] | null;
}

export type Query = Record<string, string | number | null | undefined>;

const ROOT = 'kernel-gateway';
const SKEW_IGNORED_SECONDS = 3;
const TIMEOUT_MS = 60_000;
const UNREACHABLE = 'The Jupyter server does not answer. Check that it is still running.';
const UNKNOWN = 'The outcome is unknown.';
const REFUSED = 'Jupyter refused the request. You lack the right, or must reload the page and sign in again.';
const NOT_LOADED = 'The server extension is not loaded. Start JupyterLab with “kernel-gateway lab”.';
const FORBIDDEN = 403;
const NOT_FOUND = 404;
const BYTES = { 'Content-Type': 'application/octet-stream' };

/** Jupyter's login or its authorizer said no. */
export class Forbidden extends Error {}

let settings: ServerConnection.ISettings;
let skew = 0;

export function connect(server: ServerConnection.ISettings): void {
  settings = server;
}

/** By the server's clock, which set the times that this is compared with. */
export const now = (): number => Date.now() / 1000 + skew;

export const get = async <T>(path: string, query: Query = {}): Promise<T> =>
  (await request(url(path, query), { signal: AbortSignal.timeout(TIMEOUT_MS) })).json();

export const post = async <T>(path: string, query: Query = {}, body?: Blob): Promise<T> =>
  (await request(url(path, query), { method: 'POST', body, headers: BYTES }, `${UNREACHABLE} ${UNKNOWN}`)).json();

/** The most that Jupyter takes in one request. */
export const maxUpload = (): number => Number(PageConfig.getOption('kernelGatewayMaxUpload'));

/** Fetches a file, telling `onProgress` how many bytes have come. The browser keeps a large one on disk. */
export async function getFile(
  path: string,
  query: Query,
  signal: AbortSignal,
  onProgress: (bytes: number) => void,
): Promise<File> {
  const response = await request(url(path, query), { signal });
  const name = response.headers.get('Content-Disposition')?.match(/filename\*=utf-8''(.*)/)?.[1] ?? 'download';
  let size = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(piece, next) {
      size += piece.length;
      onProgress(size);
      next.enqueue(piece);
    },
  });
  const content = await new Response(response.body?.pipeThrough(counter)).blob().catch(() => {
    throw new Error('The file broke off before its end, so nothing was saved.');
  });
  return new File([content], decodeURIComponent(name), { type: BYTES['Content-Type'] });
}

function url(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([key, value]) => (value == null ? [] : [[key, String(value)]]));
  return URLExt.join(settings.baseUrl, ROOT, path) + (given.length ? `?${new URLSearchParams(given)}` : '');
}

async function request(address: string, init: RequestInit, ifSilent = UNREACHABLE): Promise<Response> {
  const response = await ServerConnection.makeRequest(address, init, settings).catch(() => {
    throw new Error(ifSilent);
  });
  const ahead = (Date.parse(response.headers.get('Date') ?? '') - Date.now()) / 1000;
  skew = Math.abs(ahead) > SKEW_IGNORED_SECONDS ? ahead : 0;
  if (response.ok) return response;
  if (response.status === FORBIDDEN) throw new Forbidden(REFUSED);
  const said = await response.json().catch(() => ({}));
  const own = said.message !== response.statusText && said.message;
  throw new Error(
    own || (response.status === NOT_FOUND ? NOT_LOADED : `The Jupyter server answered ${response.status}.`),
  );
}

/** Follows one cell, from what the host says of its call and from asking the gateway. */

import type { McpUiToolResultNotification } from '@modelcontextprotocol/ext-apps';
import { type Address, type Cell, type Gateway, isOpen, messageOf, Refusal, type Sent } from './gateway';

type Result = McpUiToolResultNotification['params'];

export interface State {
  code: string;
  cell: Cell;
  /** Why the cell is shown as the host has it, and not as the gateway does. */
  problem?: string;
}

const FIRST_PAUSE_MS = 300;
const LONGEST_PAUSE_MS = 2000;
const MAX_MISSES = 150; // five minutes, since a host may first ask the person whether to send the cell
const LABEL = /(s_[0-9a-f]{32})\/(\d+)$/;
const VIEW = crypto.getRandomValues(new Uint32Array(4)).join('-');
const EMPTY: Cell = { status: 'sending', parts: [], images: [], tool_calls: 0, files: [], tools: [] };

export class Feed {
  private state: State = { code: '', cell: EMPTY };
  private sent?: Sent;
  private address?: Address;
  /** Goes up to end the polling that is under way. */
  private round = 0;
  private isAnswered = false;
  private wasStopped = false;

  constructor(
    private readonly gateway: Gateway,
    private readonly onChange: (state: State) => void,
  ) {}

  /** What names the cell to the gateway. */
  private get name(): Address | Sent | undefined {
    return this.address ?? this.sent;
  }

  noteInput(input: Record<string, unknown> = {}): void {
    const code = typeof input.code === 'string' ? input.code : '';
    this.sent = { code, session: typeof input.session === 'string' ? input.session : undefined, view: VIEW };
    this.update({ code });
    if (!this.isAnswered) void this.follow();
  }

  noteResult(result: Result): void {
    this.isAnswered = true;
    this.address = addressIn(result);
    if (this.address?.cell !== this.state.cell.cell) this.update({ cell: EMPTY });
    if (this.address) void this.follow(result);
    else this.settle(this.wasStopped && result.isError ? { ...EMPTY, status: 'cancelled' } : cellIn(result));
  }

  noteCancelled(): void {
    this.isAnswered = true;
    if (this.address) void this.follow();
    else this.settle({ ...EMPTY, status: 'cancelled' });
  }

  async stop(): Promise<void> {
    this.wasStopped = true; // the reply for a cell that never began is an error, with no address
    if (this.name) await this.gateway.call('view_stop', this.name);
    if (this.address || !this.isAnswered) await this.follow();
  }

  end(): void {
    this.round++;
  }

  /** Asks the gateway until the cell has ended. If it cannot say, the view has the `result` that the model got. */
  private async follow(result?: Result): Promise<void> {
    const round = ++this.round;
    let fallback = result;
    for (let pause = FIRST_PAUSE_MS, misses = 0; misses < MAX_MISSES; pause = Math.min(pause * 1.2, LONGEST_PAUSE_MS)) {
      const [name, { images, images_id = 0 }, started] = [this.name, this.state.cell, Date.now()];
      if (!name) return;
      try {
        const cell = await this.gateway.call('view_cell', { ...name, images_id });
        if (round !== this.round) return;
        misses = cell ? 0 : misses + 1;
        if (cell) {
          fallback = undefined;
          if (cell.session && cell.cell) this.address = { session: cell.session, cell: cell.cell };
          this.update({ cell: { ...cell, images: cell.images ?? images }, problem: undefined });
          if (!isOpen(this.state.cell)) return;
        }
      } catch (error) {
        if (round !== this.round) return;
        if (this.address)
          this.update({ cell: fallback ? cellIn(fallback) : this.state.cell, problem: messageOf(error) });
        if (error instanceof Refusal) break;
        misses++;
      }
      // An answer that is slow to make is asked for less often.
      await new Promise((resolve) => setTimeout(resolve, pause + 2 * (Date.now() - started)));
      if (round !== this.round) return;
    }
    if (this.address && isOpen(this.state.cell)) this.settle({ ...this.state.cell, status: 'unfinished' });
  }

  private settle(cell: Cell): void {
    this.end();
    this.update({ cell });
  }

  private update(change: Partial<State>): void {
    this.state = { ...this.state, ...change };
    this.onChange(this.state);
  }
}

function aboutIn(result: Result): Partial<Address> & { status?: string } {
  return result._meta?.kernel_gateway ?? {};
}

/** Some hosts strip `_meta`, so the gateway also ends a reply with its cell's address. */
function addressIn(result: Result): Address | undefined {
  const { session, cell } = aboutIn(result);
  if (session && cell) return { session, cell };
  const label = result.content.findLast((block) => block.type === 'text')?.text.match(LABEL);
  return label?.[1] ? { session: label[1], cell: Number(label[2]) } : undefined;
}

function cellIn(result: Result): Cell {
  const text = result.content.find((block) => block.type === 'text')?.text ?? '';
  const status = aboutIn(result).status ?? (result.isError ? 'error' : 'ok');
  return {
    ...EMPTY,
    status: status === 'running' ? 'unfinished' : status,
    parts: text ? [{ kind: result.isError ? 'error' : 'text', text }] : [],
    images: result.content.flatMap((it) => (it.type === 'image' ? [{ mime_type: it.mimeType, data: it.data }] : [])),
  };
}

/** One cell: a heading that unfolds its code, its output, and what the person can do with it. */

import type { VNode } from 'preact';
import { useCallback, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { bytes, count, duration, span, visible } from '../../labextension/src/format';
import { Calls, RevealBox } from './drawers';
import type { Feed, State } from './feed';
import { Deliveries, download, upload } from './files';
import { type Address, type Call, type Cell, type Gateway, isOpen, messageOf } from './gateway';
import { Output } from './output';
import { Masked, ShownValues, tokensIn, useValues } from './values';

const TRIVIAL_CHARS = 80;
const STATUS_WORDS: Record<string, string> = {
  sending: 'Running',
  queued: 'Queued',
  running: 'Running',
  error: 'Failed',
  timeout: 'Timed out',
  died: 'Kernel died',
  cancelled: 'Cancelled',
  stopped: 'Stopped',
  unfinished: 'Unfinished',
};
const FAILURES = ['error', 'timeout', 'died'];

interface Props {
  gateway: Gateway;
  feed: Feed;
  state: State;
}

export function CellView({ gateway, feed, state }: Props): VNode {
  const { code, cell } = state;
  const [isUnfolded, setUnfolded] = useState(false);
  const [drawer, setDrawer] = useState<'calls' | 'reveal'>();
  const [wantsValues, setWantsValues] = useState(false);
  const [isDropping, setDropping] = useState(false);
  const [message, setMessage] = useState<{ text: string; isBad?: boolean }>();
  const picker = useRef<HTMLInputElement>(null);
  const heading = useRef<HTMLButtonElement>(null);
  const focusHeading = useCallback(() => heading.current?.focus({ preventScroll: true }), []);

  const address = cell.session && cell.cell ? { session: cell.session, cell: cell.cell } : undefined;
  const can = (tool: string) => Boolean(address) && cell.tools.includes(tool);
  const complain = useCallback((text: string) => setMessage({ text, isBad: true }), []);
  const stopRevealing = useCallback(
    (text: string) => {
      setWantsValues(false);
      complain(text);
    },
    [complain],
  );
  const attempt = (work: () => Promise<unknown>) => {
    setMessage(undefined);
    work().catch((error) => complain(messageOf(error)));
  };

  const calls = useCalls(gateway, drawer === 'calls' ? address : undefined, cell, complain);
  const tokens = tokensIn(JSON.stringify([code, cell.parts, cell.files, cell.remarks, calls, message]));
  const values = useValues(gateway, address, tokens, wantsValues, stopRevealing);

  const add = async (files: File[]) => {
    if (!address || !cell.uploads) throw new Error('No file can be added here now.');
    if (!can('view_upload')) throw new Error('Adding files is turned off (view.uploads).');
    const added: string[] = [];
    const sayAdded = () => (added.length ? `Added ${added.join(', ')}. The model is told when it next runs code.` : '');
    for (const file of files) {
      setMessage({ text: `Adding ${visible(file.name)}…` });
      try {
        added.push(visible(await upload(gateway, address, file, cell.uploads)));
      } catch (error) {
        throw new Error(`${sayAdded()} ${messageOf(error)}`.trim());
      }
      setMessage({ text: sayAdded() });
    }
  };
  const onDrag = (event: DragEvent) => {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault(); // or the frame would open the file
    setDropping(can('view_upload') && event.type === 'dragover');
    const files = [...event.dataTransfer.files];
    if (event.type === 'drop') attempt(() => add(files));
  };

  const upTo = `up to ${bytes(cell.uploads?.bytes ?? 0)}`;
  const brief = briefOutput(cell);
  const isQuiet = brief !== undefined && !isUnfolded && !isDropping && !message;
  const toggle = (name: typeof drawer, label: string) => (
    <button type="button" aria-expanded={drawer === name} onClick={() => setDrawer(drawer === name ? undefined : name)}>
      {label}
    </button>
  );
  return (
    <ShownValues.Provider value={values}>
      <section
        aria-label="Code cell"
        class={`cell ${isQuiet ? 'quiet' : ''} ${isDropping ? 'dropping' : ''}`}
        data-drop={`Drop to add to the workspace (${upTo})`}
        onDragOver={onDrag}
        onDragLeave={onDrag}
        onDrop={onDrag}
      >
        <header>
          <button
            ref={heading}
            type="button"
            class="fold"
            aria-expanded={isUnfolded}
            onClick={() => setUnfolded(!isUnfolded)}
          >
            <svg viewBox="0 0 16 16" aria-hidden="true">
              <path d="M6 4l4 4-4 4" />
            </svg>
            <Title code={code} />
            {isQuiet && brief && <span class="brief clipped">{brief}</span>}
          </button>
          <Status cell={cell} />
          {isOpen(cell) && cell.tools.includes('view_stop') && (
            <StopButton onClick={() => attempt(() => feed.stop())} onGone={focusHeading} />
          )}
        </header>
        {cell.status === 'running' && <Progress percent={cell.percent} />}
        {isUnfolded && (
          // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard has to be able to scroll it
          <pre class="code" tabIndex={0}>
            <Masked
              text={code
                .replace(/^\s*\n/, '')
                .trimEnd()
                .replaceAll('\r\n', '\n')}
              spell={visible}
            />
          </pre>
        )}
        {!isQuiet && (
          <>
            <Output parts={cell.parts} images={cell.images} isLive={isOpen(cell)} />
            {cell.remarks && (isUnfolded || cell.status !== 'ok') && (
              <p class="note">
                <Masked text={cell.remarks} />
              </p>
            )}
            {cell.files.length > 0 && (
              <Deliveries
                files={cell.files}
                onDownload={
                  address && can('view_download') ? (it) => attempt(() => download(gateway, address, it)) : undefined
                }
              />
            )}
            {state.problem && <p class="note">This cell cannot be brought up to date. {state.problem}</p>}
            <footer>
              {tokens.length > 0 && can('view_values') && (
                <button type="button" class="main" onClick={() => attempt(async () => setWantsValues(!wantsValues))}>
                  {wantsValues ? 'Hide real values' : 'Show real values'}
                </button>
              )}
              {cell.tool_calls > 0 && can('view_calls') && toggle('calls', count(cell.tool_calls, 'tool call'))}
              {can('view_reveal') && toggle('reveal', 'Reveal text')}
              {can('view_upload') && (
                <button type="button" title={`Or drop one here (${upTo})`} onClick={() => picker.current?.click()}>
                  Add a file
                </button>
              )}
            </footer>
            {wantsValues && cell.images.length > 0 && (
              <p class="note">Figures keep their tokens. Ask for one to be delivered as a file to see its real text.</p>
            )}
            {drawer === 'calls' && <Calls calls={calls} total={cell.tool_calls} />}
            {drawer === 'reveal' && address && <RevealBox gateway={gateway} address={address} />}
          </>
        )}
        <p role="status" class={`message ${message?.isBad ? 'bad' : ''}`}>
          {message && <Masked text={message.text} />}
        </p>
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ currentTarget: input }) => {
            const files = [...(input.files ?? [])];
            input.value = '';
            attempt(() => add(files));
          }}
        />
      </section>
    </ShownValues.Provider>
  );
}

/** Returns the output of a cell that has so little to show that its heading can hold it. */
function briefOutput(cell: Cell): string | undefined {
  const [part, ...more] = cell.parts;
  if (!['ok', 'sending'].includes(cell.status) || more.length || cell.images.length) return undefined;
  if (cell.files.length || cell.tool_calls || (part && part.kind !== 'text')) return undefined;
  const text = part?.text.trim() ?? '';
  return text.length <= TRIVIAL_CHARS && !text.includes('\n') && !tokensIn(text).length ? text : undefined;
}

/** A comment that opens the code says what it is for. Otherwise its first line that is no import has to do. */
function Title({ code }: { code: string }): VNode {
  const lines = code.split('\n').map((line) => line.trim());
  const line =
    lines.find((it) => it && !/^(import |from \S+ import |```|~~~)/.test(it)) ?? lines.find(Boolean) ?? 'Code';
  const comment = line.match(/^(?:#|\/\/)\s*(\S.*)/)?.[1];
  return (
    <span class={`clipped title ${comment ? '' : 'mono'}`}>
      <Masked text={(comment ?? line).slice(0, 300)} spell={visible} />
    </span>
  );
}

/** It goes when the cell ends, and calls `onGone` if it then has the keyboard's focus. */
function StopButton({ onClick, onGone }: { onClick: () => void; onGone: () => void }): VNode {
  const button = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    const it = button.current;
    return () => {
      if (document.hasFocus() && document.activeElement === it) onGone();
    };
  }, [onGone]);
  return (
    <button ref={button} type="button" class="outlined" onClick={onClick}>
      Stop
    </button>
  );
}

function Status({ cell }: { cell: Cell }): VNode {
  const word = cell.waits_for_person ? 'Waiting for you' : STATUS_WORDS[cell.status];
  return (
    <span class="status">
      <span role="status" class={FAILURES.includes(cell.status) ? 'bad' : ''}>
        {word}
      </span>
      {typeof cell.percent === 'number' && <span>{cell.percent}%</span>}
      {cell.seconds ? <span>{isOpen(cell) ? span(cell.seconds) : duration(cell.seconds)}</span> : null}
    </span>
  );
}

function Progress({ percent }: { percent?: number | null }): VNode {
  const share = typeof percent === 'number' ? Math.min(percent, 100) : undefined;
  return (
    <div class="progress" role="progressbar" aria-label="Progress" aria-valuenow={share}>
      <span style={share === undefined ? undefined : { width: `${share}%` }} />
    </div>
  );
}

/** Has a cell's calls while it is given an address, and asks again as the cell goes on. */
function useCalls(
  gateway: Gateway,
  address: Address | undefined,
  { status, tool_calls }: Cell,
  onProblem: (message: string) => void,
): Call[] | undefined {
  const [calls, setCalls] = useState<Call[]>();
  const { session, cell } = address ?? {};
  useEffect(() => {
    if (!session || !cell || !status || !tool_calls) return;
    let isCurrent = true;
    gateway.call('view_calls', { session, cell }).then(
      (found) => isCurrent && setCalls(found),
      (error) => onProblem(messageOf(error)),
    );
    return () => {
      isCurrent = false;
    };
  }, [gateway, session, cell, status, tool_calls, onProblem]);
  return calls;
}

/** Every session in the state folder. */

import { Clipboard } from '@jupyterlab/apputils';
import { copyIcon } from '@jupyterlab/ui-components';
import React from 'react';
import { ACTIONS, OPEN } from '../actions';
import { get, now, type Session } from '../api';
import { useFeed, usePoll, useSettled, useSignal } from '../feed';
import { bytes, count, date, joined, short, span, visible } from '../format';
import { isBusy, isOpen, type Model, STATES, titleOf } from '../model';
import { moveByArrows } from '../parts/arrows';
import { ActionButton, ToolButton } from '../parts/buttons';
import { matches, Search } from '../parts/search';
import { Await, Dot, Notice } from '../parts/states';
import { tellDone } from '../progress';

const BATCH = 200;
const TYPING_MS = 200;
const SEARCH_MS = 5000;
const POINTING_MS = 2000;
const AIMING_MS = 10_000;

/** A busy session is in use all the time, so those go by when they were started. */
const recency = (session: Session) => (isBusy(session) && session.created) || session.last_used;

const inOrder = (a: Session, b: Session) => STATES[a.state].rank - STATES[b.state].rank || recency(b) - recency(a);

export function Sessions({ model }: { model: Model }): React.ReactElement {
  const copy = (command: string) => {
    Clipboard.copyToSystem(command);
    tellDone('Copied the command.');
  };
  return (
    <Await what="sessions" from={useFeed(model.overview)}>
      {({ sessions, serve }) =>
        sessions.length ? (
          <List model={model} sessions={sessions} />
        ) : (
          <Notice title="No sessions yet">
            <p>One appears here when an agent runs code. Give your MCP client this command:</p>
            <pre>{serve}</pre>
            <ToolButton icon={copyIcon} label="Copy" tooltip="Copy the command" onClick={() => copy(serve)} />
          </Notice>
        )
      }
    </Await>
  );
}

/** Sorts the sessions, but moves no row just after the pointer has moved over them, and for longer on a button. */
function useSteadyOrder(sessions: Session[]): [Session[], () => void] {
  const pointedAt = React.useRef(-AIMING_MS);
  const places = React.useRef(new Map<string, number>());
  const sorted = [...sessions].sort(inOrder);
  const isOnButton = document.querySelector('[data-kg-session] .kg-Row-actions:hover') !== null;
  if (performance.now() - pointedAt.current < (isOnButton ? AIMING_MS : POINTING_MS)) {
    const place = ({ handle }: Session) => places.current.get(handle) ?? places.current.size;
    sorted.sort((a, b) => place(a) - place(b));
  }
  places.current = new Map(sorted.map(({ handle }, at) => [handle, at]));
  const onPointer = () => {
    pointedAt.current = performance.now();
  };
  return [sorted, onPointer];
}

/** Asks the server which sessions have the words in their code or tools. `lines` is undefined until it has answered. */
function useCodeSearch(typed: string): { lines?: Record<string, string>; error?: Error } {
  const query = useSettled(typed, TYPING_MS);
  const load = React.useCallback(
    async () => ({ query, lines: query ? await get<Record<string, string>>('search', { query }) : {} }),
    [query],
  );
  const { data, error } = usePoll(load, SEARCH_MS);
  return { lines: data?.query === typed ? data.lines : undefined, error };
}

function List({ model, sessions }: { model: Model; sessions: Session[] }): React.ReactElement {
  const [query, setQuery] = React.useState('');
  const [limit, setLimit] = React.useState(BATCH);
  const [focused, setFocused] = React.useState('');
  const [hovered, setHovered] = React.useState('');
  const [sorted, onPointer] = useSteadyOrder(sessions);
  const { lines, error } = useCodeSearch(query);
  const current = useSignal(model.currentChanged, model.current);
  const hasCallers = new Set(sessions.flatMap((each) => each.caller ?? [])).size > 1;

  const facts = (session: Session) =>
    joined(
      STATES[session.state].label,
      session.is_fork && 'fork',
      hasCallers && visible(session.caller ?? ''),
      count(session.cells, 'cell'),
      !!session.memory && bytes(session.memory),
      session.title && (visible(session.name) || short(session.handle)),
    );
  const found = sorted.filter((each) => {
    const words = [each.title, each.name, each.handle, each.caller, STATES[each.state].label, each.is_fork && 'fork'];
    return matches(query, words.filter(Boolean).join(' ')) || lines?.[each.handle] !== undefined;
  });
  const shown = found.slice(0, limit);
  const tabStop = (shown.find((each) => each.handle === focused) ?? shown[0])?.handle;

  // When the row that had the focus is erased, the row in its place gets it.
  const list = React.useRef<HTMLUListElement>(null);
  const focusedAt = React.useRef(-1);
  React.useLayoutEffect(() => {
    const at = shown.findIndex((each) => each.handle === focused);
    if (at < 0 && focusedAt.current >= 0 && document.activeElement === document.body) {
      list.current?.querySelectorAll<HTMLElement>('[data-row]')[Math.min(focusedAt.current, shown.length - 1)]?.focus();
    }
    focusedAt.current = at;
  });

  const row = (session: Session) => {
    const { handle } = session;
    const line = lines?.[handle];
    const actions = [
      ACTIONS.notebook,
      ACTIONS.interrupt,
      ACTIONS.fork,
      isOpen(session) ? ACTIONS.close : ACTIONS.erase,
    ];
    return (
      <li
        key={handle}
        className="kg-Row"
        data-kg-session={handle}
        aria-current={handle === current}
        onMouseEnter={() => setHovered(handle)}
        onFocus={() => setFocused(handle)}
      >
        <button
          type="button"
          data-row
          tabIndex={handle === tabStop ? 0 : -1}
          onClick={() => model.commands.execute(OPEN, { handle })}
        >
          <Dot tone={STATES[session.state].tone} />
          <span className="kg-Row-name" title={titleOf(session)}>
            {titleOf(session)}
          </span>
          <span className="kg-Row-aside" title={`Last used ${date(session.last_used)}`}>
            {isBusy(session) ? 'now' : span(now() - session.last_used)}
          </span>
          <span className="kg-Row-detail" title={session.problem ?? facts(session)}>
            {facts(session)}
          </span>
          {line && (
            <code className="kg-Row-detail" title={line}>
              {visible(line)}
            </code>
          )}
        </button>
        {/* Each keeps its place whatever the state, so that none slides under the pointer or loses the focus. */}
        {(handle === hovered || handle === focused) && (
          <span className="kg-Row-actions">
            {actions.map((action, place) => (
              <ActionButton key={String(place)} model={model} session={session} action={action} />
            ))}
          </span>
        )}
      </li>
    );
  };

  return (
    <>
      <Search placeholder="Title, code or tool" onChange={setQuery} />
      <div className="kg-Scroll">
        <ul className="kg-List" aria-label="Sessions" ref={list} onKeyDown={moveByArrows} onPointerMove={onPointer}>
          {shown.map(row)}
        </ul>
        {query && !lines && (
          <p className="kg-More">{error ? `Code was not searched. ${error.message}` : 'Searching the code…'}</p>
        )}
        {!found.length && lines && <p className="kg-More">No session matches. Clear the search to see them all.</p>}
        {found.length > limit && (
          <button type="button" className="kg-Link kg-More" onClick={() => setLimit(limit + BATCH)}>
            Show more ({(found.length - limit).toLocaleString()} left)
          </button>
        )}
      </div>
    </>
  );
}

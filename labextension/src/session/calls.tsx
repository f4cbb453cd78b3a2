/** The timeline of a session's tool calls. */

import { listIcon } from '@jupyterlab/ui-components';
import React from 'react';
import { type Call, now, type Page } from '../api';
import { useFeed, usePoll } from '../feed';
import { clock, duration, visible } from '../format';
import { findSession, isBusy } from '../model';
import { toneOf } from '../outcomes';
import { moveByArrows } from '../parts/arrows';
import { Pages } from '../parts/pages';
import { Search } from '../parts/search';
import { Await, Notice, Tag } from '../parts/states';
import type { SessionProps } from './props';

const PAGE = 200;
const CALLS_MS = 500;
const SEARCH_MS = 2000;
/** These say all that there is to say, so their rows show the arguments. */
const ANSWERS = ['approved', 'declined'];

export function Calls({ model, handle, read }: SessionProps): React.ReactElement {
  const [after, setAfter] = React.useState<number | null>(null);
  const [query, setQuery] = React.useState('');
  const [onlyFailed, setOnlyFailed] = React.useState(false);
  const isFiltered = Boolean(query) || onlyFailed;
  const load = React.useCallback(
    () => read<Page<Call>>('calls', { after, limit: PAGE, query, failed: onlyFailed ? 1 : null }),
    [read, after, query, onlyFailed],
  );
  const search = React.useCallback((text: string) => {
    setQuery(text);
    setAfter(null);
  }, []);
  const toggle = () => {
    setOnlyFailed(!onlyFailed);
    setAfter(null);
  };
  useFeed(model.overview);
  const session = findSession(model, handle);
  const runningCell = session && isBusy(session) ? session.cells : null;

  const timeline = (page: Page<Call>) => {
    if (!page.total) {
      return (
        <Notice icon={listIcon} title={isFiltered ? 'No call matches' : 'No tool calls yet'}>
          <p>{isFiltered ? 'Clear the filter to see them all.' : 'Each call that a cell makes appears here.'}</p>
        </Notice>
      );
    }
    return (
      <Pages key={`${query} ${onlyFailed}`} noun="Calls" size={PAGE} page={page} after={after} setAfter={setAfter}>
        {/* biome-ignore lint/a11y/noStaticElementInteractions: it only passes the focus between its buttons */}
        <div onKeyDown={moveByArrows}>
          {grouped(page.items).map(([key, calls]) => (
            <Group key={key} calls={calls} runningCell={runningCell} tabStop={page.items.at(-1)} />
          ))}
        </div>
      </Pages>
    );
  };
  return (
    <>
      <div className="kg-Controls">
        <Search placeholder="Tool, arguments or error" onChange={search} />
        <label>
          <input type="checkbox" checked={onlyFailed} onChange={toggle} />
          Only failed
        </label>
      </div>
      <Await what="tool calls" from={usePoll(load, isFiltered ? SEARCH_MS : CALLS_MS)}>
        {timeline}
      </Await>
    </>
  );
}

/** Groups each cell's calls. What a person did is apart, since it may come long after the cell. */
function grouped(calls: Call[]): [string, Call[]][] {
  const groups = new Map<string, Call[]>();
  let lastCell = 0;
  for (const call of calls) {
    if (!call.is_by_person) lastCell = call.cell;
    const key = `${lastCell} ${call.is_by_person}`;
    groups.set(key, [...(groups.get(key) ?? []), call]);
  }
  return [...groups];
}

/** Each cell has its own scale: the pauses between cells would leave nothing to see of the calls. */
function Group(props: { calls: Call[]; runningCell: number | null; tabStop?: Call }): React.ReactElement {
  const { calls, runningCell, tabStop } = props;
  const { cell, started: start, is_by_person: isByPerson } = calls[0] as Call;
  const isLive = cell === runningCell;
  const took = (call: Call) => call.seconds ?? (isLive ? Math.max(0, now() - call.started) : 0);
  const whole = Math.max(...calls.map((call) => call.started + took(call))) - start;
  const share = (seconds: number) => `${whole ? (100 * seconds) / whole : 0}%`;
  const underWay = (call: Call) => (call.awaits_approval ? 'needs_approval' : 'pending');
  return (
    <section className="kg-Calls">
      <h4>
        {isByPerson ? 'By a person' : `Cell ${cell}`} <span className="kg-Quiet">{clock(start)}</span>
        <span className="kg-Quiet">{!isByPerson && duration(whole)}</span>
      </h4>
      {calls.map((call) => {
        const outcome = call.outcome ?? (isLive ? underWay(call) : 'unfinished');
        const tone = toneOf(outcome);
        const isAnswer = call.awaits_approval || ANSWERS.includes(outcome);
        const brief = visible((!isAnswer && call.detail) || call.arguments);
        return (
          <details key={call.number} className={`kg-Call kg-mod-${tone}`}>
            <summary data-row tabIndex={call === tabStop ? 0 : -1}>
              <span className="kg-Call-tool" title={visible(call.tool)}>
                {visible(call.tool)}
              </span>
              <span className="kg-Call-about">
                <span className="kg-Call-arguments" title={brief}>
                  {brief}
                </span>
                {call.approval && <Tag tone="quiet">approved</Tag>}
              </span>
              <Tag tone={tone}>{outcome.replace('_', ' ')}</Tag>
              <span className="kg-Number">{outcome === 'unfinished' ? '' : duration(took(call))}</span>
              {isByPerson ? (
                <span className="kg-Quiet kg-Call-time">{clock(call.started)}</span>
              ) : (
                <span className="kg-Call-track">
                  <span style={{ left: share(call.started - start), width: share(took(call)) }} />
                </span>
              )}
            </summary>
            <pre>{visible(inFull(call))}</pre>
          </details>
        );
      })}
    </section>
  );
}

function inFull({ tool, arguments: given, approval, detail }: Call): string {
  const approved = approval && `${['Approved', approval.detail].join(' ').trim()} after ${duration(approval.seconds)}.`;
  return [tool, given !== 'null' && given, approved, detail].filter(Boolean).join('\n');
}

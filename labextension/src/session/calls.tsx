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
          {byCell(page.items).map((calls) => (
            <Group key={calls[0]?.cell} calls={calls} runningCell={runningCell} tabStop={page.items.at(-1)} />
          ))}
        </div>
      </Pages>
    );
  };
  return (
    <>
      <div className="kg-Controls">
        <Search placeholder="Filter by tool, arguments or error" onChange={search} />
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

function byCell(calls: Call[]): Call[][] {
  const groups = new Map<number, Call[]>();
  for (const call of calls) groups.set(call.cell, [...(groups.get(call.cell) ?? []), call]);
  return [...groups.values()];
}

/** Each cell has its own scale: the pauses between cells would leave nothing to see of the calls. */
function Group(props: { calls: Call[]; runningCell: number | null; tabStop?: Call }): React.ReactElement {
  const { calls, runningCell, tabStop } = props;
  const { cell, started: start } = calls[0] as Call;
  const isLive = cell === runningCell;
  const took = (call: Call) => call.seconds ?? (isLive ? Math.max(0, now() - call.started) : 0);
  const whole = Math.max(...calls.map((call) => call.started + took(call))) - start;
  const share = (seconds: number) => `${whole ? (100 * seconds) / whole : 0}%`;
  return (
    <section className="kg-Calls">
      <h4>
        Cell {cell} <span className="kg-Quiet">{clock(start)}</span>
        <span className="kg-Quiet">{duration(whole)}</span>
      </h4>
      {calls.map((call) => {
        const outcome = call.outcome ?? (isLive ? 'pending' : 'unfinished');
        const tone = toneOf(outcome);
        return (
          <details key={call.number} className={`kg-Call kg-mod-${tone}`}>
            <summary data-row tabIndex={call === tabStop ? 0 : -1}>
              <span className="kg-Call-tool" title={visible(call.tool)}>
                {visible(call.tool)}
              </span>
              <span className="kg-Call-arguments" title={visible(call.detail || call.arguments)}>
                {visible(call.detail || call.arguments)}
              </span>
              <Tag tone={tone}>{outcome.replace('_', ' ')}</Tag>
              <span className="kg-Number">{outcome === 'unfinished' ? '' : duration(took(call))}</span>
              <span className="kg-Call-track">
                <span style={{ left: share(call.started - start), width: share(took(call)) }} />
              </span>
            </summary>
            <pre>
              {visible(
                [call.tool, call.arguments !== 'null' && call.arguments, call.detail].filter(Boolean).join('\n'),
              )}
            </pre>
          </details>
        );
      })}
    </section>
  );
}

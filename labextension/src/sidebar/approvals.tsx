/** Calls that wait for a person's yes or no. */

import { Button } from '@jupyterlab/ui-components';
import React from 'react';
import { OPEN } from '../actions';
import { type Approval, now, post } from '../api';
import { useFeed, useSettled } from '../feed';
import { clock, counted, joined, short, span, visible } from '../format';
import { findSession, isReadOnly, type Model } from '../model';
import { once } from '../parts/buttons';
import type { Tone } from '../parts/states';

const SETTLE_MS = 600;
const MAX_SHOWN = 20;
const OUTCOME_SECONDS = 5;
const DONE = { approve: 'Approved', remember: 'Approved for the session', deny: 'Denied' };

type Verb = keyof typeof DONE;

export function Approvals({ model }: { model: Model }): React.ReactElement {
  const { data, error } = useFeed(model.approvals);
  const [answered, setAnswered] = React.useState<string[]>([]);
  const [outcome, setOutcome] = React.useState<{ text: string; tone: Tone; at: number }>();
  const say = (text: string, tone: Tone) => setOutcome({ text, tone, at: now() });
  const status = React.useRef<HTMLDivElement>(null);
  // One that may have been answered since is not offered.
  const waiting = ((!error && data?.waiting) || []).filter(({ id }) => !answered.includes(id));
  const shown = waiting.slice(0, MAX_SHOWN);
  const { scroller, noteView, moves } = useReadingPlace(shown);
  // Beside a call that came long after, it could be taken for that one's.
  if (outcome && waiting.some(({ asked }) => asked > outcome.at + OUTCOME_SECONDS)) setOutcome(undefined);

  const answer = async ({ id, tool, cell, session }: Approval, verb: Verb) => {
    const call = `${visible(tool)}, cell ${cell} of ${short(session)}`;
    say(`Sending your answer to ${call}…`, 'busy');
    status.current?.focus({ preventScroll: true });
    try {
      await post(`approvals/${id}/${verb}`);
      setAnswered((before) => [...before.slice(-MAX_SHOWN), id]);
      say(`${DONE[verb]} at ${clock(now())}: ${call}.`, verb === 'deny' ? 'quiet' : 'good');
    } catch (failure) {
      say(`${call}: ${(failure as Error).message}`, 'bad');
    }
    model.approvals.refresh();
  };

  const nothing = () => {
    if (isReadOnly(model)) return 'You may only watch: answering needs Jupyter’s “execute” right, or a new sign-in.';
    if (error) return `Cannot load approvals. ${error.message}`;
    return data ? 'Nothing to approve. Calls that need your approval wait here.' : 'Loading approvals…';
  };
  const silent = (!error && data?.silent) || [];
  const [wasSilent, setWasSilent] = React.useState(false);
  if (data && !error && wasSilent !== silent.length > 0) {
    setWasSilent(!wasSilent);
    if (wasSilent && outcome?.tone === 'bad') say('The session’s Tool Calls tab has the outcome.', 'quiet');
  }
  return (
    <>
      <h3 aria-live="polite">{counted('Approvals', waiting.length)}</h3>
      {/* It takes the focus after an answer, so that Tab leads to the next card and Enter answers nothing. */}
      <div ref={status} role="status" tabIndex={-1} className={outcome && `kg-Banner kg-mod-${outcome.tone}`}>
        {outcome?.text}
      </div>
      <div className="kg-Scroll" ref={scroller} onScroll={noteView}>
        {shown.map((approval, place) => (
          <Card
            key={approval.id}
            model={model}
            approval={approval}
            place={waiting.length > 1 ? `${place + 1} of ${waiting.length}` : ''}
            position={`${place} ${moves}`}
            answer={(verb) => answer(approval, verb)}
          />
        ))}
        {waiting.length > MAX_SHOWN && <p className="kg-More">{waiting.length - MAX_SHOWN} more come after these.</p>}
        {!waiting.length && !silent.length && (error || !outcome) && <p className="kg-More">{nothing()}</p>}
      </div>
      {silent.length > 0 && (
        <div className="kg-Banner kg-mod-warn" role="alert">
          A gateway (process {silent.join(', ')}) does not answer, so its calls are not listed.
        </div>
      )}
    </>
  );
}

/**
 * When a card leaves from the view or from above it, scrolls to the top of the card that was being read, or else of
 * the next. Left alone, the browser would show the end of a card that nobody has read, with its buttons.
 */
function useReadingPlace(shown: Approval[]) {
  const scroller = React.useRef<HTMLDivElement>(null);
  const before = React.useRef({ ids: [] as string[], first: 0, last: 0 });
  const [moves, setMoves] = React.useState(0);
  const cards = () => [...(scroller.current?.querySelectorAll<HTMLElement>('.kg-Approval') ?? [])];

  const noteView = () => {
    const { scrollTop = 0, clientHeight = 0 } = scroller.current ?? {};
    if (!scroller.current?.offsetParent) return;
    const every = cards();
    const first = every.filter((card) => card.offsetTop + card.offsetHeight <= scrollTop).length;
    const last = every.filter((card) => card.offsetTop < scrollTop + clientHeight).length - 1;
    before.current = { ids: shown.map(({ id }) => id), first, last };
  };

  React.useLayoutEffect(() => {
    if (!scroller.current?.offsetParent) return; // hidden, so it waits until it can be scrolled
    const { ids, first, last } = before.current;
    const places = ids.map((id) => shown.findIndex((approval) => approval.id === id));
    if (places.slice(0, last + 1).includes(-1)) {
      const next = places.slice(first).find((place) => place >= 0) ?? places.filter((place) => place >= 0).length;
      const card = cards()[Math.min(next, shown.length - 1)];
      scroller.current?.scrollTo({ top: card?.offsetTop ?? 0 });
      setMoves((count) => count + 1);
    }
    noteView();
  });
  return { scroller, noteView, moves };
}

interface CardProps {
  model: Model;
  approval: Approval;
  place: string;
  /** Changes whenever the card may have moved on the screen. */
  position: string;
  answer: (verb: Verb) => Promise<void>;
}

function Card({ model, approval, place, position, answer }: CardProps): React.ReactElement {
  // Else a click that was meant for what was here a moment ago would answer this call.
  const [drawnAt, setDrawnAt] = React.useState('');
  React.useEffect(() => setDrawnAt(position), [position]);
  const isSettled = useSettled(drawnAt, SETTLE_MS) === position;
  const [isSending, setSending] = React.useState(false);
  const [remembers, setRemembers] = React.useState(false);

  const button = (verb: Verb, label: string, kind: string) => (
    <Button
      className={`jp-mod-styled ${kind}`}
      disabled={isSending || !isSettled}
      {...once(async () => {
        setSending(true);
        await answer(verb);
        setSending(false);
      })}
    >
      {label}
    </Button>
  );
  const tool = visible(approval.tool);
  const title = findSession(model, approval.session)?.title;
  const open = () => model.commands.execute(OPEN, { handle: approval.session });

  return (
    <section className="kg-Approval" aria-label={`Approve ${tool}?`}>
      <h4>
        {tool} <span className="kg-Quiet">{place}</span>
      </h4>
      <div className="kg-Quiet kg-Approval-origin">
        <button type="button" className="kg-Link" title={joined(title, short(approval.session))} onClick={open}>
          {title || short(approval.session)}
        </button>
        {` · cell ${approval.cell} · ${visible(approval.caller)}`}
      </div>
      <pre>{approval.arguments}</pre>
      {approval.can_be_remembered && (
        <label className="kg-Remember">
          <input type="checkbox" checked={remembers} onChange={(event) => setRemembers(event.target.checked)} />
          Allow this tool for the rest of the session
        </label>
      )}
      <footer>
        <span className="kg-Quiet" title="With no answer by then, the call is refused">
          {span(approval.expires - now())} left
        </span>
        {button('deny', 'Deny', 'jp-mod-reject')}
        {button(remembers ? 'remember' : 'approve', 'Approve', 'jp-mod-accept')}
      </footer>
    </section>
  );
}

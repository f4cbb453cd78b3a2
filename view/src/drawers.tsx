/** What opens under a cell: its tool calls, and the box that reveals pasted text. */

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { count, duration, visible } from '../../labextension/src/format';
import { toneOf } from '../../labextension/src/outcomes';
import { type Address, type Call, type Gateway, messageOf, type Revealed } from './gateway';
import { Masked } from './values';

const MAX_TEXT_CHARS = 200_000;

export function Calls({ calls, total }: { calls?: Call[]; total: number }): VNode {
  if (!calls) return <p class="note">Loading…</p>;
  return (
    <div class="calls">
      {calls.map((call, place) => (
        <details key={place}>
          <summary>
            <span class="tool">
              <Masked text={call.tool} spell={visible} />
            </span>
            <span class="clipped faint">
              <Masked text={call.arguments} spell={visible} />
            </span>
            {call.outcome !== 'ok' && (
              <span class={['warn', 'bad'].includes(toneOf(call.outcome ?? 'pending')) ? 'bad' : 'faint'}>
                {call.outcome?.replace('_', ' ') ?? 'no answer yet'}
              </span>
            )}
            <span class="faint">{call.seconds === null ? '' : duration(call.seconds)}</span>
          </summary>
          <pre>
            <Masked text={`${call.arguments}\n${call.detail}`.trim()} spell={visible} />
          </pre>
        </details>
      ))}
      {total > calls.length && (
        <p class="note">
          <code>kernel-gateway audit</code> has the other {count(total - calls.length, 'call')}.
        </p>
      )}
    </div>
  );
}

export function RevealBox({ gateway, address }: { gateway: Gateway; address: Address }): VNode {
  const [text, setText] = useState('');
  const [revealed, setRevealed] = useState<Revealed>();
  const reveal = async () => {
    try {
      if (text.length > MAX_TEXT_CHARS) {
        throw new Error(`This box takes ${count(MAX_TEXT_CHARS, 'character')}. Use kernel-gateway reveal for more.`);
      }
      setRevealed(await gateway.call('view_reveal', { ...address, text }));
    } catch (error) {
      setRevealed({ text: '', notices: [messageOf(error)] });
    }
  };
  return (
    <div class="reveal">
      <textarea
        aria-label="Text with tokens"
        placeholder="Paste an answer that has tokens, such as [NAME_1]"
        rows={3}
        spellcheck={false}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={(event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && reveal()}
      />
      <button type="button" class="outlined" disabled={!text.trim()} onClick={reveal}>
        Reveal
      </button>
      <div role="status">
        {revealed?.text && <p class="revealed">{revealed.text}</p>}
        {revealed?.notices.map((notice) => (
          <p key={notice} class="note">
            {notice}
          </p>
        ))}
      </div>
    </div>
  );
}

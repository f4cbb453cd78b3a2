/** A long log, a page at a time, that follows its end until the reader scrolls away. */

import { caretLeftIcon, caretRightIcon } from '@jupyterlab/ui-components';
import React from 'react';
import type { Page } from '../api';
import { ToolButton } from './buttons';

const NEAR_END_PIXELS = 24;
const GESTURE_MS = 1500;

interface Props {
  noun: string;
  size: number;
  page: Page<unknown>;
  /** How many items come before the page that is wanted, or null for the newest page. */
  after: number | null;
  setAfter: (after: number | null) => void;
  children: React.ReactNode;
}

export function Pages({ noun, size, page, after, setAfter, children }: Props): React.ReactElement {
  const scroller = React.useRef<HTMLDivElement>(null);
  const content = React.useRef<HTMLDivElement>(null);
  const lastTop = React.useRef(0);
  const lastGesture = React.useRef(0);
  /** The edge to hold in view while outputs are laid out. None once the reader has scrolled. */
  const edge = React.useRef<'top' | 'end' | null>('end');
  const leftEndByScrolling = React.useRef(false);
  const end = page.after + page.items.length;

  const hold = React.useCallback(() => {
    const node = scroller.current;
    if (node && edge.current) {
      node.scrollTop = edge.current === 'end' ? node.scrollHeight : 0;
      lastTop.current = node.scrollTop;
    }
  }, []);

  React.useLayoutEffect(() => {
    const observer = new ResizeObserver(hold);
    for (const node of [content.current, scroller.current]) if (node) observer.observe(node);
    return () => observer.disconnect();
  }, [hold]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: other items may have the same height
  React.useLayoutEffect(hold, [page.after, end]);

  const onGesture = () => {
    lastGesture.current = Date.now();
  };

  const onScroll = ({ currentTarget: node }: React.UIEvent<HTMLElement>) => {
    const moved = node.scrollTop - lastTop.current;
    const isAtEnd = node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_END_PIXELS;
    lastTop.current = node.scrollTop;
    if (Date.now() - lastGesture.current > GESTURE_MS) return; // the browser's doing, as content came and went
    onGesture();
    if (isAtEnd && moved > 0 && (leftEndByScrolling.current || end === page.total)) {
      go(null, 'end');
    } else if (after === null && moved < 0 && !isAtEnd) {
      go(page.after, null);
      leftEndByScrolling.current = true;
    } else if (after !== null && moved && !isAtEnd) {
      edge.current = null;
    }
  };

  const go = (to: number | null, keep: 'top' | 'end' | null) => {
    edge.current = keep;
    leftEndByScrolling.current = false;
    setAfter(to === null ? null : Math.max(0, Math.min(to, page.total - 1)));
    hold();
  };

  const jump = (event: React.KeyboardEvent<HTMLInputElement>) => {
    const wanted = Number.parseInt(event.currentTarget.value.replace(/\D/g, ''), 10);
    if (event.key === 'Enter' && wanted) {
      go(wanted - 1, 'top');
      event.currentTarget.value = '';
    }
  };

  return (
    <>
      <section
        className="kg-Scroll"
        ref={scroller}
        onScroll={onScroll}
        onWheel={onGesture}
        onPointerDown={onGesture}
        onKeyDown={onGesture}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard has to be able to scroll it
        tabIndex={0}
        aria-label={noun}
      >
        <div ref={content}>{children}</div>
      </section>
      <div className="kg-Pager">
        <span className="kg-Pager-range">
          {page.total > 0 &&
            `${noun} ${(page.after + 1).toLocaleString()}–${end.toLocaleString()} of ${page.total.toLocaleString()}`}
        </span>
        {page.total > size && (
          <>
            <input inputMode="numeric" placeholder="Go to…" aria-label={`${noun}: go to number`} onKeyDown={jump} />
            <ToolButton
              icon={caretLeftIcon}
              tooltip="Older"
              repeats
              enabled={page.after > 0}
              onClick={() => go(page.after - size, 'end')}
            />
            <ToolButton
              icon={caretRightIcon}
              tooltip="Newer"
              repeats
              enabled={end < page.total}
              onClick={() => go(end, 'top')}
            />
          </>
        )}
        <ToolButton
          label={after === null ? 'Following' : 'Follow'}
          tooltip="Keep the newest in view"
          enabled={after !== null}
          onClick={() => go(null, 'end')}
        />
      </div>
    </>
  );
}

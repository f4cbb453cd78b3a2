/** Keeping a view up to date, and only while someone can see it. */

import { ReactWidget } from '@jupyterlab/ui-components';
import { Poll } from '@lumino/polling';
import { type ISignal, Signal } from '@lumino/signaling';
import React from 'react';

const MAX_RETRY_MS = 4000;

/** After an error, `data` is the last that was loaded. With neither, the first load is under way. */
export interface Loaded<T> {
  data?: T;
  error?: Error;
  /** When `data` was asked for, by `performance.now()`. */
  askedAt?: number;
}

export class Feed<T> {
  readonly changed = new Signal<this, Loaded<T>>(this);
  state: Loaded<T> = {};
  private readonly poll: Poll;
  private asked = 0;

  constructor(
    load: () => Promise<T>,
    interval: number,
    private readonly isWanted: () => boolean = () => true,
  ) {
    const factory = async () => {
      const turn = ++this.asked;
      const askedAt = performance.now();
      const state = await load().then(
        (data): Loaded<T> => ({ data, askedAt }),
        (error: Error) => ({ data: this.state.data, error }),
      );
      if (turn === this.asked) {
        this.state = state;
        this.changed.emit(state);
      }
      if (state.error) throw state.error; // so that the poll backs off
    };
    this.poll = new Poll({ factory, frequency: { interval }, standby: () => !isWanted() });
    document.addEventListener('visibilitychange', this.onVisibility);
    // The constructor would raise this to 30 s.
    this.poll.frequency = { ...this.poll.frequency, max: Math.max(interval, MAX_RETRY_MS) };
  }

  refresh = (): void => void this.poll.refresh();

  /** A hidden tab's timer may have most of a minute still to run. */
  private readonly onVisibility = (): void => {
    if (!document.hidden && this.isWanted()) this.refresh();
  };

  dispose(): void {
    document.removeEventListener('visibilitychange', this.onVisibility);
    this.poll.dispose();
    Signal.clearData(this);
  }
}

const Host = React.createContext<View | null>(null);

/** A widget whose `usePoll` hooks rest while it is hidden. */
export class View extends ReactWidget {
  readonly shown = new Signal<this, void>(this);

  constructor(private readonly element: React.ReactElement) {
    super();
    this.addClass('kg-View');
  }

  protected override onAfterShow(): void {
    this.shown.emit();
  }

  protected render(): React.ReactElement {
    return React.createElement(Host.Provider, { value: this }, this.element);
  }
}

/** When `load` changes, the old data stays until the new has come. */
export function usePoll<T>(load: () => Promise<T>, interval: number): Loaded<T> & { retry: () => void } {
  const view = React.useContext(Host) as View;
  const feed = React.useRef<Feed<T>>();
  const [state, setState] = React.useState<Loaded<T>>({});
  React.useEffect(() => {
    const own = new Feed(load, interval, () => view.isVisible && !document.hidden);
    feed.current = own;
    own.changed.connect((_, next) => setState(next));
    view.shown.connect(own.refresh);
    return () => {
      view.shown.disconnect(own.refresh);
      own.dispose();
    };
  }, [load, interval, view]);
  return { ...state, retry: () => feed.current?.refresh() };
}

/** Gives what `read` returns, and renders again when that has changed after the signal. */
export function useSignal<T>(signal: ISignal<unknown, unknown>, read: () => T): T {
  const subscribe = React.useCallback(
    (notify: () => void) => {
      signal.connect(notify);
      return () => void signal.disconnect(notify);
    },
    [signal],
  );
  return React.useSyncExternalStore(subscribe, read);
}

export function useFeed<T>(feed: Feed<T>): Loaded<T> & { retry: () => void } {
  return { ...useSignal(feed.changed, () => feed.state), retry: feed.refresh };
}

/** Gives a value once it has stayed the same for a moment, as what a person types does when they pause. */
export function useSettled<T>(value: T, ms: number): T {
  const [settled, setSettled] = React.useState(value);
  React.useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}

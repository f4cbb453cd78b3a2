/** Keeping a view up to date, and only while someone can see it. */

import { ReactWidget } from '@jupyterlab/ui-components';
import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';
import React from 'react';

const MAX_RETRY_MS = 4000;

/** After an error, `data` is the last that was loaded. With neither, the first load is under way. */
export interface Loaded<T> {
  data?: T;
  error?: Error;
}

export class Feed<T> {
  readonly changed = new Signal<this, Loaded<T>>(this);
  state: Loaded<T> = {};
  private readonly poll: Poll;
  private asked = 0;

  constructor(load: () => Promise<T>, interval: number, isWanted: () => boolean = () => true) {
    const factory = async () => {
      const turn = ++this.asked;
      const state = await load().then(
        (data): Loaded<T> => ({ data }),
        (error: Error) => ({ data: this.state.data, error }),
      );
      if (turn === this.asked) {
        this.state = state;
        this.changed.emit(state);
      }
      if (state.error) throw state.error; // so that the poll backs off
    };
    this.poll = new Poll({ factory, frequency: { interval }, standby: () => !isWanted() });
    // The constructor would raise this to 30 s.
    this.poll.frequency = { ...this.poll.frequency, max: Math.max(interval, MAX_RETRY_MS) };
  }

  refresh = (): void => void this.poll.refresh();

  dispose(): void {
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

export function useFeed<T>(feed: Feed<T>): Loaded<T> & { retry: () => void } {
  const subscribe = React.useCallback(
    (notify: () => void) => {
      feed.changed.connect(notify);
      return () => void feed.changed.disconnect(notify);
    },
    [feed],
  );
  return { ...React.useSyncExternalStore(subscribe, () => feed.state), retry: feed.refresh };
}

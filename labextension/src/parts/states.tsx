/** What a view shows when it has nothing else to show. */

import { Button, errorIcon, type LabIcon } from '@jupyterlab/ui-components';
import React from 'react';
import type { Loaded } from '../feed';

export function Notice(props: { icon?: LabIcon; title: string; children?: React.ReactNode }): React.ReactElement {
  return (
    <div className="kg-Notice">
      {props.icon && <props.icon.react className="kg-Notice-icon" width="32px" height="32px" />}
      <h3>{props.title}</h3>
      {props.children}
    </div>
  );
}

interface AwaitedProps<T> {
  what: string;
  from: Loaded<T> & { retry: () => void };
  children: (data: T) => React.ReactNode;
}

/** Data that could not be refreshed stays in view, under a warning. */
export function Await<T>({ what, from, children }: AwaitedProps<T>): React.ReactElement {
  if (from.data !== undefined) {
    return (
      <>
        {from.error && (
          <div className="kg-Banner kg-mod-bad" role="alert">
            Not up to date. {from.error.message}
          </div>
        )}
        {children(from.data)}
      </>
    );
  }
  if (from.error) {
    return (
      <Notice icon={errorIcon} title={`Cannot load ${what}`}>
        <p role="alert">{from.error.message}</p>
        <Button className="jp-mod-styled jp-mod-reject" onClick={from.retry}>
          Try again
        </Button>
      </Notice>
    );
  }
  return (
    <div className="kg-Notice kg-mod-loading" role="status">
      <span className="kg-Spinner" />
      <p>Loading {what}…</p>
    </div>
  );
}

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'quiet';

export function Dot({ tone }: { tone: Tone }): React.ReactElement {
  return <span className={`kg-Dot kg-mod-${tone}`} />;
}

export function Tag({ tone, children }: { tone: Tone; children: string }): React.ReactElement {
  return <span className={`kg-Tag kg-mod-${tone}`}>{children}</span>;
}

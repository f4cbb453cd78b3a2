/** A session's variables and its workspace's files. Only its kernel can list either. */

import { Button, downloadIcon, folderIcon, kernelIcon, type LabIcon, Table } from '@jupyterlab/ui-components';
import React from 'react';
import { attempt } from '../actions';
import { download, get, type Listing, post, type Variable, type WorkspaceFile } from '../api';
import { useFeed, usePoll } from '../feed';
import { bytes, date, visible } from '../format';
import { findSession } from '../model';
import { matches, Search } from '../parts/search';
import { Await, Notice } from '../parts/states';
import type { SessionProps } from './props';

const LISTING_MS = 1000;
const MAX_ROWS = 500;

function column<T>(label: string, key: (item: T) => string | number, show = (item: T): React.ReactNode => key(item)) {
  const sort = (a: T, b: T) => String(key(a)).localeCompare(String(key(b)), undefined, { numeric: true });
  return { id: label, label, renderCell: show, sort };
}

const code = (text: string) => <code title={text}>{visible(text)}</code>;

const VARIABLE_COLUMNS = [
  column<Variable>(
    'Name',
    (each) => each.name,
    (each) => code(each.name),
  ),
  column<Variable>('Type', (each) => visible(each.type)),
  column<Variable>('Shape', (each) => each.shape),
  column<Variable>(
    'Size',
    (each) => each.size ?? 0,
    (each) => (each.size === null ? '' : bytes(each.size)),
  ),
  column<Variable>(
    'Value',
    (each) => each.preview,
    (each) => code(each.preview),
  ),
];

export function Variables(props: SessionProps): React.ReactElement {
  const hint = 'Names that cells define appear here.';
  return (
    <Listed
      {...props}
      noun="variables"
      icon={kernelIcon}
      hint={hint}
      columns={VARIABLE_COLUMNS}
      name={(each) => each.name}
    />
  );
}

export function Files(props: SessionProps): React.ReactElement {
  const link = ({ id, path }: WorkspaceFile) => (
    <button
      type="button"
      className="kg-Link"
      title={`Download ${visible(path)}`}
      onClick={() => download(`sessions/${props.handle}/download`, { id, name: path.split('/').at(-1) })}
    >
      <downloadIcon.react tag="span" width="16px" height="16px" />
      {visible(path)}
    </button>
  );
  const columns = [
    column<WorkspaceFile>('File', (each) => each.path, link),
    column<WorkspaceFile>(
      'Size',
      (each) => each.size,
      (each) => bytes(each.size),
    ),
    column<WorkspaceFile>(
      'Modified',
      (each) => Math.round(each.modified),
      (each) => date(each.modified),
    ),
  ];
  const hint = 'Files that cells write in their working folder appear here, to download.';
  return <Listed {...props} noun="files" icon={folderIcon} hint={hint} columns={columns} name={(each) => each.path} />;
}

interface ListedProps<T> extends SessionProps {
  noun: 'variables' | 'files';
  icon: LabIcon;
  hint: string;
  columns: Table.IColumn<T>[];
  name: (item: T) => string;
}

function Listed<T>(props: ListedProps<T>): React.ReactElement {
  const { model, handle, noun, icon } = props;
  useFeed(model.overview);
  if (findSession(model, handle)?.state === 'closed') {
    return (
      <Notice icon={icon} title="The session is closed">
        <p>Its {noun} are gone. Its cells and tool calls are still on record.</p>
      </Notice>
    );
  }
  return <Rows {...props} />;
}

function Rows<T>({ handle, noun, icon, hint, columns, name }: ListedProps<T>): React.ReactElement {
  const path = `sessions/${handle}/${noun}`;
  const polled = usePoll(
    React.useCallback(() => get<Listing<T>>(path), [path]),
    LISTING_MS,
  );
  const [query, setQuery] = React.useState('');
  const [isWaking, setWaking] = React.useState(false);
  const wake = async () => {
    setWaking(true);
    await attempt('Waking', () => post(path));
    setWaking(false);
    polled.retry();
  };

  const table = ({ state, items, more }: Listing<T>) => {
    if (state === 'hibernated') {
      return (
        <Notice icon={icon} title="The session is hibernated">
          <p>Wake its kernel to see its {noun}.</p>
          <Button className="jp-mod-styled jp-mod-accept" disabled={isWaking} onClick={wake}>
            {isWaking ? 'Waking…' : 'Wake'}
          </Button>
        </Notice>
      );
    }
    if (!items.length) {
      return (
        <Notice icon={icon} title={state === 'busy' ? 'A cell is running' : `No ${noun} yet`}>
          <p>{state === 'busy' ? `The ${noun} are listed when it ends.` : hint}</p>
        </Notice>
      );
    }
    const found = items.filter((item) => matches(query, name(item)));
    const rows = found.slice(0, MAX_ROWS).map((data, place) => ({ data, key: `${place} ${name(data)}` }));
    return (
      <>
        <div className="kg-Controls">
          <Search placeholder={`Filter ${noun} by name`} initial={query} onChange={setQuery} />
          {state === 'busy' && <span className="kg-Quiet">A cell is running. These are from before it.</span>}
        </div>
        <div className="kg-Scroll kg-Table">
          <Table rows={rows} columns={columns} sortKey={columns[0]?.id} blankIndicator={() => null} />
          {!found.length && <p className="kg-More">Nothing matches. Clear the filter to see them all.</p>}
          {found.length > MAX_ROWS && (
            <p className="kg-More">Filter to see {(found.length - MAX_ROWS).toLocaleString()} more.</p>
          )}
          {more > 0 && (
            <p className="kg-More">{more.toLocaleString()} more are not listed. Open a notebook to see them.</p>
          )}
        </div>
      </>
    );
  };
  return (
    <Await what={noun} from={polled}>
      {table}
    </Await>
  );
}

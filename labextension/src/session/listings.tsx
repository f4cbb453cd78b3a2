/** A session's variables and its workspace's files. Only its kernel can list either. */

import {
  Button,
  downloadIcon,
  fileUploadIcon,
  folderIcon,
  kernelIcon,
  type LabIcon,
  Table,
} from '@jupyterlab/ui-components';
import React from 'react';
import { ACTIONS } from '../actions';
import { type Delivery, type Listing, type Page, post, type Variable, type WorkspaceFile } from '../api';
import { useFeed, usePoll } from '../feed';
import { bytes, counted, date, joined, visible } from '../format';
import { findSession, isReadOnly, type Model } from '../model';
import { once, ToolButton } from '../parts/buttons';
import { matches, Search } from '../parts/search';
import { Await, Notice } from '../parts/states';
import { attempt } from '../progress';
import { download, upload } from '../transfers';
import type { SessionProps } from './props';

const LISTING_MS = 1000;
const MAX_ROWS = 500;

function column<T>(label: string, key: (item: T) => string | number, show = (item: T): React.ReactNode => key(item)) {
  const sort = (a: T, b: T) => String(key(a)).localeCompare(String(key(b)), undefined, { numeric: true });
  return { id: label, label, renderCell: show, sort };
}

const code = (text: string) => <code title={text}>{visible(text)}</code>;

const plain = (text: string) => <span title={text}>{visible(text)}</span>;

const VARIABLE_COLUMNS = [
  column<Variable>(
    'Name',
    (each) => each.name,
    (each) => code(each.name),
  ),
  column<Variable>(
    'Type',
    (each) => each.type,
    (each) => plain(each.type),
  ),
  column<Variable>(
    'Shape',
    (each) => each.shape,
    (each) => plain(each.shape),
  ),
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

function FileLink(props: { model: Model; name: string; path: string; id: string }): React.ReactElement {
  const name = visible(props.name);
  if (isReadOnly(props.model)) return <span title={name}>{name}</span>;
  const save = () => download(props.name, props.path, { id: props.id });
  return (
    <button type="button" className="kg-Link" title={`Download ${name}`} {...once(save)}>
      <downloadIcon.react tag="span" width="16px" height="16px" />
      {name}
    </button>
  );
}

/** What cells have handed to the person. These outlast the workspace. */
function Delivered({ model, handle, read }: SessionProps): React.ReactElement | null {
  const load = React.useCallback(() => read<Page<Delivery>>('deliveries'), [read]);
  const { data, error } = usePoll(load, LISTING_MS);
  if (!data?.total) return error ? <p className="kg-More">Cannot load the delivered files. {error.message}</p> : null;
  return (
    <section className="kg-Delivered" aria-label="Delivered files">
      <h4>{counted('Delivered', data.total)}</h4>
      <ul className="kg-List">
        {[...data.items].reverse().map(({ id, name, size, cell, location, is_in_place }) => {
          const gone = location ? 'moved, changed or deleted since' : 'its link has expired';
          const facts = joined(bytes(size), `cell ${cell}`, is_in_place ? visible(location) || 'as a link' : gone);
          return (
            <li key={id}>
              {is_in_place ? (
                <FileLink model={model} name={name} path={`sessions/${handle}/delivery`} id={id} />
              ) : (
                <span title={visible(name)}>{visible(name)}</span>
              )}
              <span className="kg-Quiet" title={facts}>
                {facts}
              </span>
            </li>
          );
        })}
      </ul>
    </section>
  );
}

export function Files(props: SessionProps): React.ReactElement {
  const { model, handle } = props;
  useFeed(model.overview);
  const picker = React.useRef<HTMLInputElement>(null);
  const [isOver, setOver] = React.useState(false);
  const session = findSession(model, handle);
  const obstacle = session && ACTIONS.notebook.obstacle(model, session);

  const onDrag = (event: React.DragEvent) => {
    if (!event.dataTransfer.types.includes('Files')) return;
    event.preventDefault(); // or the browser would open the file in place of JupyterLab
    event.stopPropagation();
    event.dataTransfer.dropEffect = obstacle ? 'none' : 'copy';
    setOver(event.type === 'dragover' && !obstacle);
    if (event.type === 'drop' && !obstacle) void upload(handle, [...event.dataTransfer.files]);
  };
  const onPicked = ({ target }: React.ChangeEvent<HTMLInputElement>) => {
    void upload(handle, [...(target.files ?? [])]);
    target.value = '';
  };
  const link = ({ id, path }: WorkspaceFile) => (
    <FileLink model={model} name={path} path={`sessions/${handle}/download`} id={id} />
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
  const hint = 'Files that cells write in their working folder appear here. Drop a file here to add it.';
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the Upload button does the same
    <div className="kg-Files" data-over={isOver} onDragOver={onDrag} onDragLeave={onDrag} onDrop={onDrag}>
      <Delivered {...props} />
      <h4>
        Workspace
        <ToolButton
          icon={fileUploadIcon}
          label="Upload"
          tooltip={`Upload files to the workspace${obstacle ? ` (${obstacle})` : ''}`}
          enabled={!obstacle}
          onClick={() => picker.current?.click()}
        />
        <input type="file" multiple hidden ref={picker} onChange={onPicked} />
      </h4>
      <Listed {...props} noun="files" icon={folderIcon} hint={hint} columns={columns} name={(each) => each.path} />
    </div>
  );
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

function Rows<T>({ model, handle, read, noun, icon, hint, columns, name }: ListedProps<T>): React.ReactElement {
  const polled = usePoll(
    React.useCallback(() => read<Listing<T>>(noun), [read, noun]),
    LISTING_MS,
  );
  const [query, setQuery] = React.useState('');
  const [isWaking, setWaking] = React.useState(false);
  const wake = async () => {
    setWaking(true);
    await attempt('Waking', () => post(`sessions/${handle}/${noun}`));
    setWaking(false);
    polled.retry();
  };

  const table = ({ state, items, more }: Listing<T>) => {
    if (state === 'hibernated') {
      return (
        <Notice icon={icon} title="The session is hibernated">
          <p>Wake its kernel to see its {noun}.</p>
          <Button className="jp-mod-styled jp-mod-accept" disabled={isWaking || isReadOnly(model)} onClick={wake}>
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
          <Search placeholder="Filter by name" initial={query} onChange={setQuery} />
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
      {(listing) => (
        <>
          {listing.lost.length > 0 && (
            <div className="kg-Banner kg-mod-warn">
              These could not be kept when the session was saved: {visible(listing.lost.join(', '))}.
            </div>
          )}
          {table(listing)}
        </>
      )}
    </Await>
  );
}

/** The upstream servers' health, and their tools. */

import { addIcon, Button, caretDownIcon, caretRightIcon } from '@jupyterlab/ui-components';
import React from 'react';
import { attempt } from '../actions';
import { get, post, type Server, type Tool } from '../api';
import { usePoll } from '../feed';
import { count, visible } from '../format';
import type { Model } from '../model';
import { moveByArrows } from '../parts/arrows';
import { ToolButton } from '../parts/buttons';
import { Search } from '../parts/search';
import { Await, Dot, Notice, Tag, type Tone } from '../parts/states';

const SERVERS_MS = 2000;
const TOOLS_MS = 10_000;
const TYPING_MS = 150;
const MAX_FOUND = 30;
const MAX_LISTED = 200;
const TONES: Record<Server['state'], Tone> = { ready: 'good', starting: 'busy', down: 'bad', off: 'quiet' };

export function Tools({ model }: { model: Model }): React.ReactElement {
  const load = React.useCallback(() => get<Server[] | null>('servers', { session: model.current() }), [model]);
  const servers = usePoll(load, SERVERS_MS);
  const [typed, setTyped] = React.useState('');
  const [query, setQuery] = React.useState('');
  React.useEffect(() => {
    const timer = setTimeout(() => setQuery(typed), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  const list = (found: Server[] | null) => {
    if (found === null) return <Unconnected onConnected={servers.retry} />;
    if (!found.length) {
      return (
        <Notice title="No servers">
          <p>
            Add them under <code>[servers]</code> in the config file, or pass a client’s file with{' '}
            <code>--servers</code>.
          </p>
        </Notice>
      );
    }
    return (
      <>
        <Search placeholder="Search tools" initial={typed} onChange={setTyped} />
        <ul className="kg-List kg-Scroll" aria-label="Tools" onKeyDown={moveByArrows}>
          {query ? (
            <Found model={model} query={query} />
          ) : (
            found.map((server) => <ServerRow key={server.name} model={model} server={server} />)
          )}
        </ul>
      </>
    );
  };
  return (
    <Await what="servers" from={servers}>
      {list}
    </Await>
  );
}

/** Connecting starts the servers' programs, so looking at the panel is not enough. */
function Unconnected({ onConnected }: { onConnected: () => void }): React.ReactElement {
  const [isStarting, setStarting] = React.useState(false);
  const start = async () => {
    setStarting(true);
    await attempt('Connecting', () => post('servers'));
    setStarting(false);
    onConnected();
  };
  return (
    <Notice title="No gateway is running">
      <p>Start your MCP client, or connect to the servers from here.</p>
      <Button className="jp-mod-styled jp-mod-accept" disabled={isStarting} onClick={start}>
        {isStarting ? 'Connecting…' : 'Connect'}
      </Button>
    </Notice>
  );
}

function ServerRow({ model, server }: { model: Model; server: Server }): React.ReactElement {
  const [isOpen, setOpen] = React.useState(false);
  const Caret = (isOpen ? caretDownIcon : caretRightIcon).react;
  return (
    <>
      <li className="kg-Row kg-Server">
        <button type="button" data-row aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Dot tone={TONES[server.state]} />
          <span className="kg-Row-name">{visible(server.name)}</span>
          <span className="kg-Row-aside">
            {server.state === 'ready' ? count(server.tools, 'tool') : server.state}
            <Caret tag="span" width="16px" height="16px" />
          </span>
          {server.reason && <span className={`kg-Row-detail ${isOpen ? 'kg-mod-whole' : ''}`}>{server.reason}</span>}
        </button>
      </li>
      {isOpen && <Found key={server.tools} model={model} server={server} />}
    </>
  );
}

function Found({ model, query, server }: { model: Model; query?: string; server?: Server }): React.ReactElement {
  const name = server?.name;
  const load = React.useCallback(
    () => get<Tool[]>('tools', { query, server: name, limit: name ? MAX_LISTED : MAX_FOUND, session: model.current() }),
    [model, query, name],
  );
  const nothing = server ? 'It has no tools that can be called.' : 'No tool matches. Try other words.';
  return (
    <Await what="tools" from={usePoll(load, TOOLS_MS)}>
      {(tools) => (
        <>
          {tools.map((tool) => (
            <ToolRow key={`${tool.server}\n${tool.tool}`} model={model} tool={tool} withServer={!server} />
          ))}
          {!tools.length && <li className="kg-More">{nothing}</li>}
          {tools.length === MAX_LISTED && (
            <li className="kg-More">These are the first {MAX_LISTED}. Search for others.</li>
          )}
        </>
      )}
    </Await>
  );
}

/** A summary is a signature with a comment, and the sidebar has room for only one of them. */
const purpose = ({ summary }: Tool) => summary.match(/\s# (.*)/s)?.[1] ?? summary;

function ToolRow({ model, tool, withServer }: { model: Model; tool: Tool; withServer: boolean }): React.ReactElement {
  const [isOpen, setOpen] = React.useState(false);
  const name = visible(withServer ? `${tool.server}.${tool.tool}` : tool.tool);
  return (
    <li className="kg-Row kg-Tool">
      <button type="button" data-row aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <span className="kg-Row-name">{name}</span>
        <span className="kg-Row-aside">{tool.needs_approval && <Tag tone="warn">asks</Tag>}</span>
        {!isOpen && <span className="kg-Row-detail">{purpose(tool)}</span>}
      </button>
      <span className="kg-Row-actions">
        <ToolButton
          icon={addIcon}
          tooltip={`Insert a call to ${name} into the notebook`}
          onClick={() => model.insert(tool.call)}
        />
      </span>
      {isOpen && <pre>{tool.documentation}</pre>}
    </li>
  );
}

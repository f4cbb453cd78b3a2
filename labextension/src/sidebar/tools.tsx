/** The upstream servers' health, and their tools. */

import { addIcon, Button, caretDownIcon, caretRightIcon } from '@jupyterlab/ui-components';
import React from 'react';
import { type Gateway, get, post, type Query, type Server, type Servers, type Tool } from '../api';
import { usePoll, useSettled, useSignal } from '../feed';
import { count, joined, visible } from '../format';
import { isReadOnly, type Model } from '../model';
import { moveByArrows } from '../parts/arrows';
import { ToolButton } from '../parts/buttons';
import { Search } from '../parts/search';
import { Await, Dot, Notice, Tag, type Tone } from '../parts/states';
import { attempt } from '../progress';

const MAY_ASK = 'Only a client that can ask for approval is asked. Put the tool in policy.ask to be asked always.';
const SERVERS_MS = 2000;
const TOOLS_MS = 10_000;
const TYPING_MS = 150;
const MAX_FOUND = 30;
const MAX_LISTED = 200;
const TONES: Record<Server['state'], Tone> = { ready: 'good', starting: 'busy', down: 'bad', off: 'quiet' };

/** `source` names the gateway whose tools are shown, and the session whose policy applies to them. */
interface SourceProps {
  model: Model;
  source: Query;
}

export function Tools({ model }: { model: Model }): React.ReactElement {
  const session = useSignal(model.currentChanged, model.current);
  const [picked, setPicked] = React.useState<string>();
  const [typed, setTyped] = React.useState('');
  // The key drops one gateway's tools at once, so that they are never shown as another's.
  return <OfGateway key={session} {...{ model, session, picked, setPicked, typed, setTyped }} />;
}

interface GatewayProps {
  model: Model;
  session?: string;
  picked?: string;
  setPicked: (gateway: string) => void;
  typed: string;
  setTyped: (text: string) => void;
}

function OfGateway({ model, session, picked, setPicked, typed, setTyped }: GatewayProps): React.ReactElement {
  const gateway = session ? undefined : picked;
  const load = React.useCallback(() => get<Servers>('servers', { session, gateway }), [session, gateway]);
  const polled = usePoll(load, SERVERS_MS);
  const query = useSettled(typed, TYPING_MS);
  const [isStarting, setStarting] = React.useState(false);
  const connect = async () => {
    setStarting(true);
    await attempt('Connecting', () => post('servers', { session }));
    setStarting(false);
    polled.retry();
  };
  const outdated = polled.data?.is_outdated && polled.data.chosen?.id;
  // biome-ignore lint/correctness/useExhaustiveDependencies: once for each gateway, even if it fails
  React.useEffect(() => void (outdated && !isReadOnly(model) && connect()), [outdated]);

  const list = ({ gateways, chosen, servers, default_config }: Servers) => {
    if (!chosen) {
      // Connecting starts the servers' programs, so looking at the panel is not enough.
      return (
        <Notice title={session ? 'This session’s gateway is not running' : 'No gateway is running'}>
          <p>Start your MCP client, or connect to the servers from here.</p>
          <Button className="jp-mod-styled jp-mod-accept" disabled={isStarting || isReadOnly(model)} onClick={connect}>
            {isStarting ? 'Connecting…' : 'Connect'}
          </Button>
        </Notice>
      );
    }
    const source = { gateway: chosen.id, session };
    const unsearched = servers.filter(({ state }) => state === 'down' || state === 'starting');
    return (
      <>
        {gateways.length > 1 && (
          <select
            className="kg-Source"
            aria-label="Gateway"
            title={about(chosen)}
            value={chosen.id}
            onChange={(event) => setPicked(event.target.value)}
          >
            {gateways.map((each) => (
              <option key={each.id} value={each.id}>
                {nameOf(each)}
              </option>
            ))}
          </select>
        )}
        {servers.length ? (
          <>
            <Search placeholder="Search tools" initial={typed} onChange={setTyped} />
            <ul key={chosen.id} className="kg-List kg-Scroll" aria-label="Tools" onKeyDown={moveByArrows}>
              {query && unsearched.length > 0 && (
                <li className="kg-More">Not searched: {unsearched.map(withState).join(', ')}.</li>
              )}
              {query ? (
                <Found key={servers.map(withState).join()} model={model} source={source} query={query} />
              ) : (
                servers.map((server) => <ServerRow key={server.name} model={model} source={source} server={server} />)
              )}
            </ul>
          </>
        ) : (
          <Notice title="No servers">
            <p>
              Add them under <code>[servers]</code> in {chosen.launch.config ?? default_config}
              {chosen.standby ? '.' : ', and restart your MCP client.'}
            </p>
          </Notice>
        )}
      </>
    );
  };
  return (
    <Await what="servers" from={polled}>
      {list}
    </Await>
  );
}

const withState = ({ name, state }: Server) => `${visible(name)} (${state})`;

const filesOf = ({ launch }: Gateway) => [...(launch.config ? [launch.config] : []), ...launch.servers];

/** The ends of its paths, which are what differs from one gateway to the next. */
function nameOf(gateway: Gateway): string {
  const ends = filesOf(gateway).map((path) => path.split('/').slice(-2).join('/'));
  const project = gateway.launch.project?.split('/').at(-1);
  return joined(project, ends.join(', ') || 'no config', gateway.standby ? 'no agent' : `process ${gateway.pid}`);
}

const about = (gateway: Gateway) => [`Gateway process ${gateway.pid}`, ...filesOf(gateway)].join('\n');

function ServerRow({ model, source, server }: SourceProps & { server: Server }): React.ReactElement {
  const [isOpen, setOpen] = React.useState(false);
  const Caret = (isOpen ? caretDownIcon : caretRightIcon).react;
  return (
    <>
      <li className="kg-Row kg-Server">
        <button type="button" data-row aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Dot tone={TONES[server.state]} />
          <span className="kg-Row-name" title={visible(server.name)}>
            {visible(server.name)}
          </span>
          <span className="kg-Row-aside">
            {server.state === 'ready' ? count(server.tools, 'tool') : server.state}
            <Caret tag="span" width="16px" height="16px" />
          </span>
          {server.reason && (
            <span className={`kg-Row-detail ${isOpen ? 'kg-mod-whole' : ''}`} title={server.reason}>
              {server.reason}
            </span>
          )}
        </button>
      </li>
      {isOpen && server.state !== 'off' && <Found key={server.tools} model={model} source={source} server={server} />}
    </>
  );
}

function Found({
  model,
  source,
  query,
  server,
}: SourceProps & { query?: string; server?: Server }): React.ReactElement {
  const name = server?.name;
  const { gateway, session } = source;
  const load = React.useCallback(
    () => get<Tool[]>('tools', { query, server: name, limit: name ? MAX_LISTED : MAX_FOUND, gateway, session }),
    [gateway, session, query, name],
  );
  const nothing = server ? 'It has no tools that can be called.' : 'No tool of a server that is ready matches.';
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

function ToolRow({ model, tool, withServer }: { model: Model; tool: Tool; withServer: boolean }): React.ReactElement {
  const [isOpen, setOpen] = React.useState(false);
  const name = visible(withServer ? `${tool.server}.${tool.tool}` : tool.tool);
  const purpose = tool.purpose || tool.summary;
  return (
    <li className="kg-Row kg-Tool">
      <button type="button" data-row aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <span className="kg-Row-name" title={name}>
          {name}
        </span>
        <span className="kg-Row-aside" title={tool.only_if_client_can_ask ? MAY_ASK : undefined}>
          {tool.needs_approval && <Tag tone="warn">{tool.only_if_client_can_ask ? 'may ask' : 'asks'}</Tag>}
        </span>
        {!isOpen && (
          <span className="kg-Row-detail" title={purpose}>
            {purpose}
          </span>
        )}
      </button>
      <span className="kg-Row-actions">
        <ToolButton
          icon={addIcon}
          tooltip={`Insert a call to ${name} into the session’s notebook`}
          onClick={() => attempt('The call was not inserted', () => model.insert(tool))}
        />
      </span>
      {isOpen && <pre>{tool.documentation}</pre>}
    </li>
  );
}

/** Connects to the host, follows its theme, and draws the cell. It never sends the host anything for the model. */

import {
  App,
  applyDocumentTheme,
  applyHostStyleVariables,
  type McpUiHostContext,
} from '@modelcontextprotocol/ext-apps';
import { render } from 'preact';
import { CellView } from './cell';
import { Feed } from './feed';
import { Gateway } from './gateway';

const root = document.getElementById('view') as HTMLElement;
const host = new App({ name: 'Kernel Gateway', version: '1' }, {}, { autoResize: true, webMcpBridge: false });
const gateway = new Gateway(host, root.dataset.key ?? '');
const feed: Feed = new Feed(gateway, (state) => render(<CellView gateway={gateway} feed={feed} state={state} />, root));

function applyTheme({ theme, styles }: McpUiHostContext = {}): void {
  if (theme) applyDocumentTheme(theme);
  if (styles?.variables) applyHostStyleVariables(styles.variables);
}

host.addEventListener('hostcontextchanged', applyTheme);
host.addEventListener('toolinput', (input) => feed.noteInput(input.arguments));
host.addEventListener('toolresult', (result) => feed.noteResult(result));
host.addEventListener('toolcancelled', () => feed.noteCancelled());
host.onteardown = () => {
  feed.end();
  return {};
};
void host.connect().then(() => applyTheme(host.getHostContext()));

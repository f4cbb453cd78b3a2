// A chat's side of MCP Apps, on the official bridge. Python stands behind `window.callTool` with a real MCP client.

import { AppBridge, PostMessageTransport } from '@modelcontextprotocol/ext-apps/app-bridge';

window.asked = []; // all that the view has asked of the host, but for tool calls

window.show = async ({ html, capabilities, context }) => {
  const frame = document.createElement('iframe');
  frame.sandbox = 'allow-scripts';
  frame.style = 'display: block; width: 100%; height: 100px; border: 0';
  document.querySelector('main').append(frame);
  const bridge = new AppBridge(null, { name: 'test', version: '1' }, capabilities, { hostContext: context });
  const note = (kind) => async (params) => {
    window.asked.push({ kind, ...params });
    return {};
  };
  bridge.oncalltool = (params) => window.callTool(params.name, params.arguments);
  bridge.ondownloadfile = note('download');
  bridge.onopenlink = note('link');
  bridge.onmessage = note('message');
  bridge.onupdatemodelcontext = note('context');
  bridge.onsizechange = ({ height }) => {
    frame.style.height = `${height}px`;
  };
  const initialized = new Promise((resolve) => {
    bridge.oninitialized = resolve;
  });
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html;
  await initialized;
  return bridge;
};

import { LabIcon } from '@jupyterlab/ui-components';

const outline = (shapes: string): string =>
  `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24"><g class="jp-icon3" fill="none"
   stroke="#616161" stroke-width="2" stroke-linejoin="round"><g fill="none">${shapes}</g></g></svg>`;

export const gatewayIcon = new LabIcon({
  name: 'kernel-gateway:gateway',
  svgstr: outline('<path d="M4 21V11a8 8 0 0 1 16 0v10zM8 11l3 3-3 3M12.5 17H16"/>'),
});

export const forkIcon = new LabIcon({
  name: 'kernel-gateway:fork',
  svgstr: outline(
    '<circle cx="6" cy="5" r="2"/><circle cx="18" cy="5" r="2"/><circle cx="12" cy="19" r="2"/>' +
      '<path d="M6 7v2l6 4 6-4V7M12 13v4"/>',
  ),
});

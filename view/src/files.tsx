/** Files that a cell delivered, and files that the person adds. */

import type { VNode } from 'preact';
import { bytes, visible } from '../../labextension/src/format';
import type { Address, Delivered, Gateway, Uploads } from './gateway';
import { Masked } from './values';

export function Deliveries(props: { files: Delivered[]; onDownload?: (file: Delivered) => void }): VNode {
  const { files, onDownload } = props;
  return (
    <ul class="files" aria-label="Delivered files">
      {files.map((file) => (
        <li key={file.id}>
          <svg viewBox="0 0 16 16" aria-hidden="true">
            <path d="M3.5 1.5h6l3 3v10h-9zM9.5 1.5v3h3" />
          </svg>
          <span class="name">
            <Masked text={file.name} spell={visible} />
            <small>
              <Masked text={file.location} spell={visible} />
            </small>
          </span>
          <span class="faint">{bytes(file.size)}</span>
          {onDownload && (
            <button
              type="button"
              class="outlined"
              aria-label={`Download ${visible(file.name)}`}
              onClick={() => onDownload(file)}
            >
              Download
            </button>
          )}
        </li>
      ))}
    </ul>
  );
}

/** Has the host save a delivered file, or open its link. Throws an error that says why it did not. */
export async function download(gateway: Gateway, address: Address, file: Delivered): Promise<void> {
  const { host } = gateway;
  const can_save = Boolean(host.getHostCapabilities()?.downloadFile);
  const pieceAt = (offset: number) => gateway.call('view_download', { ...address, id: file.id, offset, can_save });
  let piece = await pieceAt(0);
  const { name, link } = piece;
  if (link) {
    const opened = await host.openLink({ url: link }).catch(() => ({ isError: true }));
    if (opened.isError) throw new Error(`The link was not opened. It is ${link}`);
    return;
  }
  let blob = piece.data ?? '';
  while (piece.next) {
    piece = await pieceAt(piece.next);
    blob += piece.data ?? '';
  }
  const resource = { uri: `file:///${encodeURIComponent(name)}`, mimeType: 'application/octet-stream', blob };
  const saved = await host.downloadFile({ contents: [{ type: 'resource', resource }] });
  if (saved.isError) throw new Error('The file was not saved.');
}

/** Puts a file in the session's workspace. Returns the name that it got there, masked. */
export async function upload(gateway: Gateway, address: Address, file: File, limit: Uploads): Promise<string> {
  if (file.size > limit.bytes) {
    throw new Error(
      `${visible(file.name)} was not added: the view takes files of up to ${bytes(limit.bytes)}. ${limit.for_larger}`,
    );
  }
  const url = await new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(new Error(`${visible(file.name)} cannot be read. If it is a folder, zip it first.`));
    reader.readAsDataURL(file.slice());
  });
  return gateway.call('view_upload', { ...address, name: file.name, data: url.split(',')[1] ?? '' });
}

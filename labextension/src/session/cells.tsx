/** A session's cells and their outputs, as they happen. */

import { OutputAreaModel, SimplifiedOutputArea } from '@jupyterlab/outputarea';
import { codeIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';
import React from 'react';
import type { Cell, Page } from '../api';
import { usePoll } from '../feed';
import { clock, count, duration, joined } from '../format';
import type { Model } from '../model';
import { Pages } from '../parts/pages';
import { Await, Notice, Tag, type Tone } from '../parts/states';
import type { Read, SessionProps } from './props';

const PAGE = 50;
const CELLS_MS = 300;
const MAX_HIGHLIGHTED_CHARS = 20_000;
const TONES: Record<string, Tone> = { running: 'busy', cancelled: 'warn', unfinished: 'warn' };

/** A cell that has ended never changes, so each poll asks only for those that follow the ones it has. */
function loader(read: Read, wanted: number | null): () => Promise<Page<Cell>> {
  let ended: Cell[] = [];
  return async () => {
    const known = ended.at(-1)?.number;
    const page = await read<Page<Cell>>('cells', { after: wanted, limit: PAGE, known });
    const items = [...ended.filter((cell) => cell.number > page.after), ...page.items];
    const open = items.findIndex((cell) => cell.seconds === null && cell.number === page.total);
    ended = open < 0 ? items : items.slice(0, open);
    return { ...page, items };
  };
}

export function Cells({ model, read }: SessionProps): React.ReactElement {
  const [after, setAfter] = React.useState<number | null>(null);
  const load = React.useMemo(() => loader(read, after), [read, after]);
  return (
    <Await what="cells" from={usePoll(load, CELLS_MS)}>
      {(page) =>
        page.total ? (
          <Pages noun="Cells" size={PAGE} page={page} after={after} setAfter={setAfter}>
            {page.items.map((cell) => (
              <CellView key={cell.number} model={model} cell={cell} />
            ))}
          </Pages>
        ) : (
          <Notice icon={codeIcon} title="No cells yet">
            <p>The agent’s cells appear here as it runs them. To run your own, open the session as a notebook.</p>
          </Notice>
        )
      }
    </Await>
  );
}

const CellView = React.memo(({ model, cell }: { model: Model; cell: Cell }) => {
  return (
    <article className="kg-Cell" aria-label={`Cell ${cell.number}`} data-status={cell.status}>
      <span className="kg-Cell-prompt">[{cell.number}]:</span>
      <Source model={model} cell={cell} />
      {cell.outputs.length > 0 && <Outputs model={model} json={JSON.stringify(cell.outputs)} />}
      {cell.remarks && <p className="kg-Cell-notices">{cell.remarks}</p>}
      <footer className="kg-Quiet">
        {cell.author === 'person' && <Tag tone="quiet">by a person</Tag>}
        {cell.status !== 'ok' && <Tag tone={TONES[cell.status] ?? 'bad'}>{cell.status}</Tag>}
        {joined(
          cell.language !== 'python' && cell.language,
          cell.tool_calls > 0 && count(cell.tool_calls, 'tool call'),
          cell.seconds !== null && duration(cell.seconds),
          clock(cell.started),
        )}
      </footer>
    </article>
  );
});

function Source({ model, cell: { source, language } }: { model: Model; cell: Cell }): React.ReactElement {
  const node = React.useRef<HTMLPreElement>(null);
  React.useLayoutEffect(() => {
    const plain = node.current as HTMLPreElement;
    const text = source.replace(/^\n+|\n$/g, '');
    const coloured = document.createElement('code');
    plain.textContent = text;
    if (text.length <= MAX_HIGHLIGHTED_CHARS) {
      const { languages } = model;
      void languages
        .highlight(text, languages.findBest(language), coloured)
        .then(() => plain.replaceChildren(coloured));
    }
  }, [model, source, language]);
  return <pre className="kg-Cell-source" ref={node} />;
}

/** `json` is text so that outputs are drawn again only when they have changed. */
function Outputs({ model: { rendermime }, json }: { model: Model; json: string }): React.ReactElement {
  const node = React.useRef<HTMLDivElement>(null);
  React.useLayoutEffect(() => {
    const model = new OutputAreaModel({ trusted: false, values: JSON.parse(json) });
    const area = new SimplifiedOutputArea({ model, rendermime });
    Widget.attach(area, node.current as HTMLDivElement);
    return () => {
      area.dispose();
      model.dispose();
    };
  }, [rendermime, json]);
  return <div className="kg-Cell-outputs" ref={node} />;
}

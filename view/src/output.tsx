/** A cell's output. Everything in it is drawn as text, or as an image from its own bytes. */

import type { VNode } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Figure, Part, Table } from './gateway';
import { areNumbers, isBlank, sortedPlaces } from './order';
import { Masked, ShownValues, withValues } from './values';

const GAP = /^(\.\.\.?|…)$/;
const IMAGE_TYPES = ['image/png', 'image/jpeg'];
const NEAR_END_PX = 40;

export function Output(props: { parts: Part[]; images: Figure[]; isLive: boolean }): VNode {
  const parts = props.parts.map((part, place) =>
    part.kind === 'table' ? (
      <SortableTable key={place} table={part.table} />
    ) : (
      <Printed key={place} kind={part.kind} text={part.text} isLive={props.isLive} />
    ),
  );
  const figures = props.images
    .filter((image) => IMAGE_TYPES.includes(image.mime_type))
    .map((image, place) => (
      <img
        key={place}
        class="figure"
        alt={`Figure ${place + 1}`}
        src={`data:${image.mime_type};base64,${image.data}`}
      />
    ));
  return (
    <div class="output">
      {parts}
      {figures}
    </div>
  );
}

/** It keeps its end in sight while it grows, unless the person has scrolled up. A traceback starts at its end. */
function Printed({ kind, text, isLive }: { kind: string; text: string; isLive: boolean }): VNode {
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (text && (isLive || kind === 'error') && isAtEnd.current)
      box.current?.scrollTo({ top: box.current.scrollHeight });
  }, [text, isLive, kind]);
  const noteScroll = ({ currentTarget: it }: { currentTarget: HTMLElement }) => {
    isAtEnd.current = it.scrollHeight - it.scrollTop - it.clientHeight < NEAR_END_PX;
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard has to be able to scroll it
    <pre ref={box} class={`printed ${kind}`} tabIndex={0} onScroll={noteScroll}>
      <Masked text={text} />
    </pre>
  );
}

function SortableTable({ table }: { table: Table }): VNode {
  const values = useContext(ShownValues);
  const [sort, setSort] = useState<{ column: number; isDescending: boolean }>();
  const isGap = (row: string[]) => row.every((cell) => GAP.test(cell));
  const filled = table.rows.filter((row) => !isGap(row));
  const shown = table.columns.map((_, column) => filled.map((row) => withValues(row[column] ?? '', values)));
  const kinds = shown.map((cells) => (areNumbers(cells) ? 'number' : undefined));
  const order = sort && sortedPlaces(shown[sort.column] ?? [], sort.isDescending);
  const rows = order ? order.map((place) => filled[place] ?? []) : table.rows;
  const next = (column: number) =>
    sort?.column !== column
      ? { column, isDescending: false }
      : sort.isDescending
        ? undefined
        : { column, isDescending: true };

  const headings = table.columns.map((name, column) => (
    <th
      key={column}
      scope="col"
      class={kinds[column]}
      aria-sort={sort?.column !== column ? undefined : sort.isDescending ? 'descending' : 'ascending'}
    >
      <button type="button" aria-label={name ? undefined : 'Index'} onClick={() => setSort(next(column))}>
        <span>
          <Masked text={name} />
          {table.types?.[column] && <small>{table.types[column]}</small>}
        </span>
      </button>
    </th>
  ));
  const body = rows.map((row, place) => (
    <tr key={place}>
      {row.map((cell, column) => (
        <td key={column} class={`${kinds[column] ?? ''} ${isBlank(cell) || !table.columns[column] ? 'faint' : ''}`}>
          <Masked text={cell} />
        </td>
      ))}
    </tr>
  ));
  const isPartial = sort && filled.length < table.rows.length;
  return (
    <div>
      <div class="table">
        <table>
          <thead>
            <tr>{headings}</tr>
          </thead>
          <tbody>{body}</tbody>
        </table>
      </div>
      {(table.rest || isPartial) && (
        <p class="note">
          <Masked text={table.rest ?? ''} />
          {isPartial && ` Only the ${filled.length} rows shown are sorted.`}
        </p>
      )}
    </div>
  );
}

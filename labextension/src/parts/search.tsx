import { FilterBox } from '@jupyterlab/ui-components';
import React from 'react';

export function Search(props: {
  placeholder: string;
  initial?: string;
  onChange: (query: string) => void;
}): React.ReactElement {
  const { onChange } = props;
  const update = React.useCallback((_: unknown, query?: string) => onChange((query ?? '').trim()), [onChange]);
  return (
    <div className="kg-Search">
      <FilterBox
        placeholder={props.placeholder}
        initialQuery={props.initial}
        useFuzzyFilter={false}
        updateFilter={update}
      />
    </div>
  );
}

export const matches = (query: string, text: string): boolean =>
  query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.toLowerCase().includes(word));

import type { LabIcon } from '@jupyterlab/ui-components';
import React from 'react';
import type { Action } from '../actions';
import type { Session } from '../api';
import type { Model } from '../model';

/** The second click of a double click, or a key that is held, is no new wish. */
export const once = (act: () => unknown) => ({
  onClick: (event: React.MouseEvent) => void (event.detail > 1 || act()),
  onKeyDown: (event: React.KeyboardEvent) => void (event.repeat && event.key === 'Enter' && event.preventDefault()),
});

interface ToolProps {
  icon?: LabIcon;
  label?: string;
  tooltip: string;
  enabled?: boolean;
  /** Whether each of several quick clicks counts, as in turning pages. */
  repeats?: boolean;
  onClick: () => unknown;
}

/** A small button. One that is disabled keeps its place, its tooltip and the focus. */
export function ToolButton({ icon, label, tooltip, enabled = true, repeats, onClick }: ToolProps): React.ReactElement {
  const act = () => enabled && onClick();
  const events = repeats ? { onClick: act } : once(act);
  return (
    <button
      type="button"
      className="kg-Button"
      title={tooltip}
      aria-label={tooltip}
      aria-disabled={!enabled}
      {...events}
    >
      {icon && <icon.react tag="span" width="16px" height="16px" />}
      {label && <span className="kg-Button-label">{label}</span>}
    </button>
  );
}

interface Props {
  model: Model;
  session: Session;
  action: Action;
  labelled?: boolean;
}

export function ActionButton({ model, session, action, labelled }: Props): React.ReactElement {
  const obstacle = action.obstacle(model, session);
  return (
    <ToolButton
      icon={action.icon}
      label={labelled ? action.label : undefined}
      tooltip={obstacle ? `${action.caption} (${obstacle})` : action.caption}
      enabled={!obstacle}
      onClick={() => model.commands.execute(action.id, { handle: session.handle, cell: session.cells })}
    />
  );
}

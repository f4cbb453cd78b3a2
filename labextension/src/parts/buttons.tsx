import { ToolbarButtonComponent } from '@jupyterlab/ui-components';
import React from 'react';
import type { Action } from '../actions';
import type { Session } from '../api';
import type { Model } from '../model';

/** Older JupyterLabs act on the key and then again on the click that it makes. */
export function ToolButton(props: ToolbarButtonComponent.IProps): React.ReactElement {
  const once = (event: React.KeyboardEvent) => ['Enter', ' '].includes(event.key) && event.preventDefault();
  return (
    <span role="none" style={{ display: 'contents' }} onKeyDown={once}>
      <ToolbarButtonComponent {...props} />
    </span>
  );
}

interface Props {
  model: Model;
  session: Session;
  action: Action;
  labelled?: boolean;
}

export function ActionButton({ model, session, action, labelled }: Props): React.ReactElement {
  return (
    <ToolButton
      icon={action.icon}
      label={labelled ? action.label : undefined}
      tooltip={action.caption}
      enabled={action.applies(session)}
      onClick={() => void model.commands.execute(action.id, { handle: session.handle })}
    />
  );
}

import { ToolbarButtonComponent } from '@jupyterlab/ui-components';
import React from 'react';
import type { Action } from '../actions';
import type { Session } from '../api';
import type { Model } from '../model';

interface Props {
  model: Model;
  session: Session;
  action: Action;
  labelled?: boolean;
}

export function ActionButton({ model, session, action, labelled }: Props): React.ReactElement {
  return (
    <ToolbarButtonComponent
      icon={action.icon}
      label={labelled ? action.label : undefined}
      tooltip={action.caption}
      enabled={action.applies(session)}
      onClick={() => void model.commands.execute(action.id, { handle: session.handle })}
    />
  );
}

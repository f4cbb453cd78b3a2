/** One session, in the main area. */

import { ReactWidget } from '@jupyterlab/ui-components';
import { Panel, TabPanel } from '@lumino/widgets';
import React from 'react';
import { ACTIONS } from '../actions';
import { now } from '../api';
import { useFeed, useSignal, View } from '../feed';
import { bytes, count, date, joined, short, span, visible } from '../format';
import { gatewayIcon } from '../icons';
import { findSession, isOpen, isReadOnly, type Model, STATES, titleOf } from '../model';
import { ActionButton } from '../parts/buttons';
import { Tag } from '../parts/states';
import { Calls } from './calls';
import { Cells } from './cells';
import { Files, Variables } from './listings';
import type { SessionProps } from './props';
import { RealValues } from './values';

const ABOUT_SWITCH =
  'Only in this tab, until you turn it off or reload. The audit log gets their number, not the values.';
const TABS = { Cells, 'Tool Calls': Calls, Variables, Files };

export class SessionPanel extends Panel {
  private readonly tabs = new TabPanel();
  private readonly openedAt = performance.now();

  constructor(
    private readonly model: Model,
    readonly handle: string,
  ) {
    super();
    this.id = `kernel-gateway-${handle}`;
    this.addClass('kg-Session');
    Object.assign(this.title, {
      label: short(handle),
      caption: `Session ${handle}`,
      icon: gatewayIcon,
      closable: true,
    });
    const values = new RealValues(handle);
    for (const [label, Tab] of Object.entries(TABS)) {
      const view = new View(<WithValues Tab={Tab} model={model} handle={handle} values={values} />);
      view.title.label = label;
      this.tabs.addWidget(view);
    }
    this.addWidget(ReactWidget.create(<Header model={model} handle={handle} values={values} />));
    this.addWidget(this.tabs);
    model.overview.changed.connect(this.follow, this);
    this.follow();
  }

  /** Takes the session's title, and closes once the session has been erased, here or anywhere else. */
  private follow(): void {
    const session = findSession(this.model, this.handle);
    if (session) {
      this.title.label = titleOf(session);
      this.title.caption = joined(session.title, `Session ${this.handle}`);
    } else if ((this.model.overview.state.askedAt ?? 0) > this.openedAt) {
      this.close();
    }
  }

  protected override onAfterShow(): void {
    this.model.overview.refresh();
  }

  protected override onActivateRequest(): void {
    const { contentNode, currentIndex } = this.tabs.tabBar;
    (contentNode.children[currentIndex] as HTMLElement | undefined)?.focus();
  }

  protected override onCloseRequest(): void {
    this.dispose();
  }
}

interface PartProps extends Omit<SessionProps, 'read'> {
  values: RealValues;
}

function WithValues({ Tab, values, ...props }: PartProps & { Tab: React.FC<SessionProps> }): React.ReactElement {
  const read = useSignal(values.changed, () => values.read);
  return <Tab key={values.hidings} read={read} {...props} />;
}

function Header({ model, handle, values }: PartProps): React.ReactElement {
  useFeed(model.overview);
  const mayReveal = useFeed(model.approvals).data !== undefined && !isReadOnly(model);
  const areShown = useSignal(values.changed, () => values.areShown);
  const session = findSession(model, handle);
  if (!session) {
    return (
      <header className="kg-Header">
        <h2>{short(handle)}</h2>
      </header>
    );
  }
  const { label, tone } = STATES[session.state];
  const { created, memory, caller, inherited } = session;
  const button = (action: keyof typeof ACTIONS, labelled = false) => (
    <ActionButton model={model} session={session} action={ACTIONS[action]} labelled={labelled} />
  );
  const facts = joined(
    session.title && short(handle),
    count(session.cells, 'cell'),
    session.is_fork && (inherited ? `forked after cell ${inherited}` : 'a fork'),
    !!memory && bytes(memory),
    !!created && `started ${span(now() - created)} ago`,
    visible(caller ?? ''),
  );
  return (
    <header className="kg-Header" data-kg-session={handle}>
      <div>
        <h2 title={titleOf(session)}>{titleOf(session)}</h2>
        <Tag tone={tone}>{label}</Tag>
        <span className="kg-Header-actions">
          {button('notebook', true)}
          {button('interrupt')}
          {button('fork')}
          {button('rename')}
          {button('export')}
          {button('copy')}
          {button(isOpen(session) ? 'close' : 'erase')}
        </span>
      </div>
      <div>
        <span className="kg-Quiet" title={joined(facts, !!created && date(created))}>
          {facts}
        </span>
        {(mayReveal || areShown) && (
          <label className="kg-Switch" title={ABOUT_SWITCH}>
            <input
              type="checkbox"
              role="switch"
              aria-checked={areShown}
              checked={areShown}
              onChange={() => values.toggle()}
            />
            Show real values
          </label>
        )}
      </div>
    </header>
  );
}

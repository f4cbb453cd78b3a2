/** The left sidebar: approvals, sessions and tools. */

import { Notification } from '@jupyterlab/apputils';
import { PanelWithToolbar, SidePanel } from '@jupyterlab/ui-components';
import type { AccordionPanel } from '@lumino/widgets';
import React from 'react';
import { View } from '../feed';
import { count } from '../format';
import { gatewayIcon } from '../icons';
import type { Model } from '../model';
import { Approvals } from './approvals';
import { Sessions } from './sessions';
import { Tools } from './tools';

export class Sidebar extends SidePanel {
  private readonly approvals: PanelWithToolbar;
  private readonly seen = new Set<string>();
  private toast = '';

  constructor(
    private readonly model: Model,
    private readonly reveal: () => void,
  ) {
    super();
    this.id = 'kernel-gateway-sidebar';
    this.addClass('kg-Sidebar');
    this.title.icon = gatewayIcon;
    this.title.caption = 'Kernel Gateway';
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', 'Kernel Gateway');

    this.approvals = this.addSection('Approvals', <Approvals model={model} />);
    const sessions = this.addSection('Sessions', <Sessions model={model} />);
    this.addSection('Tools', <Tools model={model} />);
    this.accordion.setRelativeSizes([3, 4, 3]);

    model.overview.changed.connect((_, { data }) => setLabel(sessions, 'Sessions', data?.sessions.length));
    model.approvals.changed.connect(this.announce, this);
  }

  private get accordion(): AccordionPanel {
    return this.content as AccordionPanel;
  }

  protected override onAfterShow(): void {
    this.model.overview.refresh();
  }

  private addSection(label: string, element: React.ReactElement): PanelWithToolbar {
    const section = new PanelWithToolbar();
    section.addClass('kg-Section');
    section.title.label = label;
    section.addWidget(new View(element));
    this.addWidget(section);
    return section;
  }

  /** A badge while calls wait, and a notification when a new one comes out of sight. */
  private announce(): void {
    const waiting = this.model.approvals.state.data ?? [];
    setLabel(this.approvals, 'Approvals', waiting.length);
    const className = waiting.length ? 'kg-mod-waiting' : '';
    if (this.title.className !== className) this.title.className = className;

    const isNew = waiting.some(({ id }) => !this.seen.has(id));
    this.seen.clear();
    for (const { id } of waiting) this.seen.add(id);
    const isInSight = this.isVisible && !this.approvals.isHidden;
    if (this.toast && (isNew || isInSight || !waiting.length)) {
      Notification.dismiss(this.toast);
      this.toast = '';
    }
    if (isNew && !isInSight) {
      const callback = () => {
        this.reveal();
        this.accordion.expand(this.widgets.indexOf(this.approvals));
      };
      this.toast = Notification.warning(`${count(waiting.length, 'tool call')} waiting for your approval.`, {
        autoClose: false,
        actions: [{ label: 'Review', callback }],
      });
    }
  }
}

function setLabel(section: PanelWithToolbar, name: string, total = 0): void {
  section.title.label = total ? `${name} (${total.toLocaleString()})` : name;
}

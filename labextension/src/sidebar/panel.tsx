/** The left sidebar: approvals, sessions and tools. */

import { Notification } from '@jupyterlab/apputils';
import { PanelWithToolbar, SidePanel } from '@jupyterlab/ui-components';
import type { AccordionPanel, PanelLayout } from '@lumino/widgets';
import React from 'react';
import { View } from '../feed';
import { count, counted } from '../format';
import { gatewayIcon } from '../icons';
import type { Model } from '../model';
import { Approvals } from './approvals';
import { Sessions } from './sessions';
import { Tools } from './tools';

export class Sidebar extends SidePanel {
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

    // Above the sections and as tall as it needs, so that a call that waits cannot be folded away.
    const approvals = new View(<Approvals model={model} />);
    approvals.addClass('kg-Approvals');
    (this.layout as PanelLayout).insertWidget(0, approvals);
    new ResizeObserver(() => this.content.update()).observe(this.content.node);

    const sessions = this.addSection('Sessions', <Sessions model={model} />);
    this.addSection('Tools', <Tools model={model} />);
    (this.content as AccordionPanel).setRelativeSizes([3, 2]);

    model.overview.changed.connect((_, { data }) => {
      sessions.title.label = counted('Sessions', data?.sessions.length);
    });
    model.approvals.changed.connect(this.announce, this);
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
    const className = waiting.length ? 'kg-mod-waiting' : '';
    if (this.title.className !== className) this.title.className = className;

    const isNew = waiting.some(({ id }) => !this.seen.has(id));
    this.seen.clear();
    for (const { id } of waiting) this.seen.add(id);
    if (this.toast && (isNew || this.isVisible || !waiting.length)) {
      Notification.dismiss(this.toast);
      this.toast = '';
    }
    if (isNew && !this.isVisible) {
      this.toast = Notification.warning(`${count(waiting.length, 'tool call')} waiting for your approval.`, {
        autoClose: false,
        actions: [{ label: 'Review', callback: this.reveal }],
      });
    }
  }
}

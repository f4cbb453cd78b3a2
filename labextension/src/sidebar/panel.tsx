/** The left sidebar: approvals, sessions and tools. */

import { Notification } from '@jupyterlab/apputils';
import { PanelWithToolbar, SidePanel } from '@jupyterlab/ui-components';
import type { AccordionPanel, PanelLayout } from '@lumino/widgets';
import React from 'react';
import { View } from '../feed';
import { count, counted, joined } from '../format';
import { gatewayIcon } from '../icons';
import { findSession, type Model, titleOf } from '../model';
import { Approvals } from './approvals';
import { Sessions } from './sessions';
import { Tools } from './tools';

const TITLE_MARK = /^\(\d+ to approve\) ?/;

export class Sidebar extends SidePanel {
  private seen = new Set<string>();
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
    const tools = this.addSection('Tools', <Tools model={model} />);
    (this.content as AccordionPanel).setRelativeSizes([3, 2]);

    model.overview.changed.connect((_, { data }) => {
      sessions.title.label = counted('Sessions', data?.sessions.length);
    });
    model.currentChanged.connect(() => {
      const session = findSession(model, model.current());
      tools.title.label = tools.title.caption = joined('Tools', session && titleOf(session));
    });
    model.approvals.changed.connect(this.announce, this);
    // JupyterLab rewrites the title whenever another tab comes to the front.
    const title = document.querySelector('title');
    if (title) new MutationObserver(() => this.markTitle()).observe(title, { childList: true });
  }

  protected override onAfterShow(): void {
    this.model.overview.refresh();
    this.model.approvals.refresh();
  }

  private addSection(label: string, element: React.ReactElement): PanelWithToolbar {
    const section = new PanelWithToolbar();
    section.addClass('kg-Section');
    section.title.label = label;
    section.addWidget(new View(element));
    this.addWidget(section);
    return section;
  }

  /** While calls wait, shows a badge and a count in the browser tab's title, and a notification if they are hidden. */
  private announce(): void {
    const { data, error } = this.model.approvals.state;
    const waiting = (!error && data?.waiting) || [];
    const className = waiting.length ? 'kg-mod-waiting' : '';
    if (this.title.className !== className) this.title.className = className;

    const isNew = waiting.some(({ id }) => !this.seen.has(id));
    const hasChanged = waiting.length !== this.seen.size;
    this.seen = new Set(waiting.map(({ id }) => id));
    this.markTitle();
    if (this.toast && (isNew || this.isVisible || !waiting.length)) {
      Notification.dismiss(this.toast);
      this.toast = '';
    }
    const message = `${count(waiting.length, 'tool call')} waiting for your approval.`;
    if (isNew && !this.isVisible) {
      const actions = [{ label: 'Review', callback: this.reveal }];
      this.toast = Notification.warning(message, { autoClose: false, actions });
    } else if (this.toast && hasChanged) {
      Notification.update({ id: this.toast, message });
    }
  }

  private markTitle(): void {
    const marked = (this.seen.size ? `(${this.seen.size} to approve) ` : '') + document.title.replace(TITLE_MARK, '');
    if (document.title !== marked) document.title = marked;
  }
}

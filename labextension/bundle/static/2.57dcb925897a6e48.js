"use strict";(self.rspackChunkmcp_kernel_gateway=self.rspackChunkmcp_kernel_gateway||[]).push([[2],{e(e,o,r){var a=r("IU"),t=r.n(a),i=r("T"),n=r.n(i),l=r("VW"),p=r("CB"),d=r("g"),s=n()(t());s.i(l.A),s.i(p.A),s.i(d.A),s.push([e.id,`
`,""]),r.d(o,{},{A:s})},VW(e,o,r){var a=r("IU"),t=r.n(a),i=r("T"),n=(r.n(i))()(t());n.push([e.id,`.kg-View {
  display: flex;
  flex-direction: column;
  min-height: 0;
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}

.kg-Scroll {
  flex: 1 1 0;
  min-height: 0;
  overflow: auto;
}

.kg-Button {
  display: inline-flex;
  flex: none;
  align-items: center;
  gap: 4px;
  height: 24px;
  padding: 0 4px;
  border: none;
  border-radius: var(--jp-border-radius);
  background: none;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
  white-space: nowrap;
  cursor: pointer;
}

.kg-Button > span {
  display: flex;
}

.kg-Button[aria-disabled="true"] {
  cursor: default;
}

.kg-Button[aria-disabled="true"] > span {
  opacity: 0.4;
}

.kg-Button[aria-disabled="false"]:hover {
  background: color-mix(in srgb, var(--jp-ui-font-color1) 14%, transparent);
}

.kg-Button:focus-visible,
.kg-View :is(.kg-Scroll, .kg-Link, [data-row]):focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: -2px;
}

.kg-mod-good {
  --kg-tone: var(--jp-success-color1);
}
.kg-mod-busy {
  --kg-tone: var(--jp-brand-color1);
}
.kg-mod-warn {
  --kg-tone: var(--jp-warn-color1);
}
.kg-mod-bad {
  --kg-tone: var(--jp-error-color1);
}
.kg-mod-quiet {
  --kg-tone: var(--jp-ui-font-color3);
}

.kg-Dot {
  box-sizing: border-box;
  width: 8px;
  height: 8px;
  border-radius: 50%;
  background: var(--kg-tone);
}

.kg-Dot.kg-mod-quiet {
  border: 1.5px solid var(--kg-tone);
  background: none;
}

.kg-Tag {
  padding: 0 7px;
  border-radius: 9px;
  background: color-mix(in srgb, var(--kg-tone) 22%, transparent);
  color: var(--jp-ui-font-color1);
  font: 11px / 18px var(--jp-ui-font-family);
  white-space: nowrap;
}

.kg-Quiet,
.kg-More {
  color: var(--jp-ui-font-color2);
  font-size: 12px;
  font-weight: normal;
}

.kg-Link {
  padding: 0;
  border: none;
  background: none;
  color: var(--jp-content-link-color);
  font: inherit;
  text-align: left;
  cursor: pointer;
}

.kg-Link:hover {
  text-decoration: underline;
}

.kg-More {
  margin: 0;
  padding: 8px 12px;
}

.kg-Number {
  font-variant-numeric: tabular-nums;
  text-align: right;
  white-space: nowrap;
}

.kg-Search {
  padding: 8px;
}

.kg-Search .jp-FilterBox {
  box-sizing: border-box;
  width: 100%;
}

.kg-Notice {
  display: flex;
  flex: 1 1 auto;
  flex-direction: column;
  align-items: center;
  justify-content: safe center;
  gap: 6px;
  padding: 12px;
  overflow: auto;
  color: var(--jp-ui-font-color2);
  text-align: center;
}

.kg-Notice > * {
  flex: none;
}

.kg-Notice :is(h3, p) {
  max-width: min(100%, 30em);
  margin: 0;
  line-height: 1.45;
  overflow-wrap: anywhere;
}

.kg-Notice h3 {
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
  font-weight: 600;
}

.kg-Notice-icon {
  opacity: 0.6;
}

.kg-View :is(.kg-Notice, .kg-Approval, .kg-Tool, .kg-Call) pre {
  margin: 0;
  padding: 6px 8px;
  border: var(--jp-border-width) solid var(--jp-border-color2);
  border-radius: var(--jp-border-radius);
  background: var(--jp-cell-editor-background);
  color: var(--jp-content-font-color1);
  font: 12px / 1.4 var(--jp-code-font-family);
  text-align: left;
  white-space: pre-wrap;
  overflow-wrap: anywhere;
  user-select: text;
}

.kg-Notice code {
  font-size: 12px;
  white-space: nowrap;
}

.kg-View button.jp-Button.jp-mod-styled {
  height: 26px;
  padding: 0 12px;
  letter-spacing: normal;
  line-height: 26px;
  cursor: pointer;
}

.kg-View button.jp-Button.jp-mod-styled:disabled {
  opacity: 0.5;
  cursor: default;
}

/* A quick load shows no flash of this. */
.kg-mod-loading {
  animation: kg-appear 0.2s 0.3s backwards;
}

.kg-Spinner {
  width: 16px;
  height: 16px;
  border: 2px solid var(--jp-border-color2);
  border-top-color: var(--jp-brand-color1);
  border-radius: 50%;
}

@media (prefers-reduced-motion: no-preference) {
  .kg-Spinner {
    animation: kg-spin 0.9s linear infinite;
  }
}

@keyframes kg-spin {
  to {
    transform: rotate(1turn);
  }
}

@keyframes kg-appear {
  from {
    opacity: 0;
  }
}

.kg-Banner {
  flex: none;
  padding: 6px 12px;
  border-left: 3px solid var(--kg-tone);
  background: color-mix(in srgb, var(--kg-tone) 14%, transparent);
  font-size: 12px;
  overflow-wrap: anywhere;
}

.kg-Pager {
  display: flex;
  align-items: center;
  gap: 4px;
  min-height: 28px;
  padding: 0 8px 0 12px;
  border-top: var(--jp-border-width) solid var(--jp-border-color2);
  color: var(--jp-ui-font-color2);
  font-size: 12px;
}

.kg-Pager-range {
  flex: 1;
}

.kg-Pager input {
  width: 5em;
  padding: 2px 6px;
  border: var(--jp-border-width) solid var(--jp-border-color1);
  border-radius: var(--jp-border-radius);
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font: inherit;
}
`,""]),r.d(o,{},{A:n})},g(e,o,r){var a=r("IU"),t=r.n(a),i=r("T"),n=(r.n(i))()(t());n.push([e.id,`.kg-Session {
  display: flex;
  flex-direction: column;
  min-width: 360px;
  color: var(--jp-ui-font-color1);
  background: var(--jp-layout-color0);
  font-size: var(--jp-ui-font-size1);
}

.kg-Session > .lm-TabPanel {
  flex: 1;
}

/* Known before React draws it, since the tabs are laid out only once. */
.kg-Session > :first-child {
  flex: 0 0 58px;
  container-type: inline-size;
}

.kg-Header {
  padding: 8px 8px 0 16px;
  white-space: nowrap;
}

.kg-Header > div {
  display: flex;
  align-items: center;
  gap: 8px;
  height: 24px;
}

.kg-Header h2,
.kg-Header .kg-Quiet {
  overflow: hidden;
  text-overflow: ellipsis;
}

.kg-Header h2 {
  margin: 0;
  font-size: var(--jp-ui-font-size2);
  font-weight: 600;
}

.kg-Header-actions,
.kg-Switch {
  display: flex;
  align-items: center;
  margin-left: auto;
}

@container (max-width: 640px) {
  .kg-Header .kg-Button-label {
    display: none;
  }
}

.kg-Switch {
  gap: 4px;
  padding: 0 6px 0 2px;
  border-radius: 10px;
  font-size: 12px;
  cursor: pointer;
}

.kg-Switch:has(:checked) {
  background: color-mix(in srgb, var(--jp-warn-color1) 30%, transparent);
}

.kg-Files {
  display: flex;
  flex: 1;
  flex-direction: column;
  min-height: 0;
}

.kg-Files[data-over="true"] {
  outline: 2px dashed var(--jp-brand-color1);
  outline-offset: -4px;
}

.kg-Files h4 {
  display: flex;
  align-items: center;
  justify-content: space-between;
  min-height: 24px;
  margin: 0;
  padding: 8px 8px 0 16px;
  font-size: inherit;
  font-weight: 600;
}

.kg-Delivered {
  flex: none;
  max-height: 35%;
  padding-bottom: 8px;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
  overflow: auto;
}

.kg-Delivered li {
  display: grid;
  grid-template-columns: minmax(0, 2fr) minmax(0, 3fr);
  align-items: baseline;
  gap: 12px;
  padding: 3px 16px;
}

.kg-Delivered li > * {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.kg-Session .lm-TabPanel-tabBar {
  padding: 0 4px;
  box-shadow: inset 0 -1px var(--jp-border-color2);
}

.kg-Session .lm-TabPanel-tabBar .lm-TabBar-tab {
  flex: none;
  padding: 0 12px;
  border: none;
  background: none;
  color: var(--jp-ui-font-color2);
  cursor: pointer;
}

.kg-Session .lm-TabPanel-tabBar .lm-TabBar-tab.lm-mod-current {
  box-shadow: inset 0 -2px var(--jp-brand-color1);
  color: var(--jp-ui-font-color0);
}

.kg-Session .lm-TabPanel-tabBar .lm-TabBar-tab:hover:not(.lm-mod-current) {
  background: none;
  color: var(--jp-ui-font-color0);
}

.kg-Session .lm-TabPanel-tabBar .lm-TabBar-tabIcon {
  display: none;
}

.kg-Session .lm-TabPanel-stackedPanel {
  border: none;
  box-shadow: none;
}

.kg-Session .kg-View {
  container-type: inline-size;
}

.kg-Controls {
  display: flex;
  align-items: center;
  gap: 8px;
  padding: 0 8px;
}

.kg-Controls .kg-Search {
  flex: 0 1 300px;
}

.kg-Controls label {
  display: flex;
  align-items: center;
  gap: 4px;
  white-space: nowrap;
}

.kg-Cell {
  display: grid;
  grid-template-columns: 68px minmax(0, 1fr);
  gap: 2px 6px;
  padding: 8px 16px 0 0;
}

.kg-Cell:first-child {
  padding-top: 14px;
}

.kg-Cell:last-child {
  padding-bottom: 10px;
}

.kg-Cell > :not(.kg-Cell-prompt) {
  grid-column: 2;
}

.kg-Cell-prompt {
  padding-top: 6px;
  color: var(--jp-ui-font-color2);
  font: var(--jp-code-font-size) / var(--jp-code-line-height) var(--jp-code-font-family);
  text-align: right;
}

.kg-Cell .kg-Cell-source {
  max-height: 40em;
  margin: 0;
  padding: 5px 8px;
  border: var(--jp-border-width) solid var(--jp-cell-editor-border-color);
  overflow: auto;
  background: var(--jp-cell-editor-background);
  color: var(--jp-content-font-color1);
  font: var(--jp-code-font-size) / var(--jp-code-line-height) var(--jp-code-font-family);
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}

.kg-Cell-source code {
  font: inherit;
}

.kg-Cell[data-status="running"] .kg-Cell-source {
  box-shadow: inset 3px 0 var(--jp-brand-color1);
}

/* Nothing in an output can be drawn over the rest of the page. */
.kg-Cell-outputs {
  contain: paint;
}

.kg-Cell .kg-Cell-outputs pre {
  word-break: normal;
  overflow-wrap: anywhere;
}

.kg-Cell-notices {
  margin: 2px 0;
  padding: 2px 8px;
  border-left: 2px solid var(--jp-border-color1);
  color: var(--jp-ui-font-color2);
  font-size: 12px;
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}

.kg-Cell > footer {
  display: flex;
  align-items: center;
  justify-content: flex-end;
  gap: 6px;
  font-size: 11px;
}

.kg-Calls h4 {
  position: sticky;
  top: 0;
  z-index: 1;
  display: flex;
  align-items: baseline;
  gap: 8px;
  margin: 0;
  padding: 8px 16px 4px;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
  background: var(--jp-layout-color0);
  font-size: inherit;
  font-weight: 600;
}

.kg-Calls h4 > :last-child {
  margin-left: auto;
}

.kg-Call > summary {
  display: grid;
  grid-template-columns: minmax(0, 3fr) minmax(0, 5fr) 96px 72px minmax(0, 4fr);
  align-items: center;
  gap: 10px;
  padding: 3px 16px;
  scroll-margin-top: 30px;
  cursor: pointer;
}

.kg-Call > summary:hover {
  background: var(--jp-layout-color2);
}

.kg-Call .kg-Tag {
  justify-self: start;
}

.kg-Call-tool,
.kg-Call-arguments {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.kg-Call-about {
  display: flex;
  align-items: center;
  justify-content: space-between;
  gap: 6px;
}

.kg-Call-arguments {
  color: var(--jp-ui-font-color2);
  font: 12px var(--jp-code-font-family);
}

.kg-Call-track {
  position: relative;
  height: 10px;
}

.kg-Call-track > span {
  position: absolute;
  min-width: 2px;
  height: 100%;
  border-radius: 2px;
  background: var(--kg-tone);
}

.kg-View details.kg-Call pre {
  margin: 2px 16px 8px;
}

.kg-Table table {
  table-layout: fixed;
  background: none;
}

.kg-Table td,
.kg-Table td code {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.kg-Table :is(td, th):first-child {
  padding-left: 16px;
}

.kg-Table td code {
  font-size: 12px;
}

.kg-Table .kg-Link {
  max-width: 100%;
  overflow: hidden;
  text-overflow: ellipsis;
  vertical-align: bottom;
  white-space: nowrap;
}

.kg-Files .kg-Link span {
  margin-right: 6px;
  vertical-align: -3px;
}

.kg-Table th[data-id="Name"] {
  width: 18%;
}

.kg-Table th:is([data-id="Type"]) {
  width: 13%;
}

.kg-Table th:is([data-id="Shape"], [data-id="Size"]) {
  width: 72px;
}

.kg-Table th[data-id="Modified"] {
  width: 190px;
}

/* In a narrow tab, names and values take the room of what matters less. */
@container (max-width: 640px) {
  .kg-Call > summary {
    grid-template-columns: minmax(0, 1fr) minmax(0, 1fr) 96px 56px;
  }

  .kg-Table th[data-id="Type"] {
    width: 22%;
  }

  .kg-Call-track,
  .kg-Call-time,
  .kg-Table:has([data-id="Value"]) :is(td, th):nth-child(4),
  .kg-Table:has([data-id="Modified"]) :is(td, th):nth-child(3) {
    display: none;
  }

  .kg-Cell {
    grid-template-columns: 48px minmax(0, 1fr);
  }
}
`,""]),r.d(o,{},{A:n})},CB(e,o,r){var a=r("IU"),t=r.n(a),i=r("T"),n=(r.n(i))()(t());n.push([e.id,`.kg-Section {
  display: flex;
  flex-direction: column;
  min-height: 60px;
}

.kg-Section > .kg-View {
  flex: 1;
}

.lm-TabBar-tab.kg-mod-waiting::after {
  content: "";
  position: absolute;
  top: 6px;
  right: 3px;
  width: 9px;
  height: 9px;
  border-radius: 50%;
  background: var(--jp-warn-color1);
}

.kg-List {
  margin: 0;
  padding: 0;
  list-style: none;
}

.kg-Row {
  --kg-row-color: var(--jp-layout-color1);

  position: relative;
  background: var(--kg-row-color);
}

.kg-Row[aria-current="true"] {
  --kg-row-color: color-mix(in srgb, var(--jp-brand-color1) 14%, var(--jp-layout-color1));
}

.kg-Row:hover {
  --kg-row-color: var(--jp-layout-color2);
}

.kg-Row > [data-row] {
  display: grid;
  grid-template-columns: 8px minmax(0, 1fr) auto;
  align-items: center;
  gap: 1px 8px;
  width: 100%;
  padding: 5px 12px;
  border: none;
  background: none;
  color: inherit;
  font: inherit;
  line-height: 18px;
  text-align: left;
  cursor: pointer;
}

.kg-Row-name,
.kg-Row-detail {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.kg-Row-name {
  grid-column: 2;
}

.kg-Row-aside,
.kg-Row-detail {
  color: var(--jp-ui-font-color2);
  font-size: 12px;
}

.kg-Row-aside,
.kg-Row-aside span {
  display: flex;
  align-items: center;
}

.kg-Row-detail {
  grid-column: 2 / 4;
}

.kg-Row-detail.kg-mod-whole {
  white-space: normal;
  overflow-wrap: anywhere;
}

.kg-Row-actions {
  position: absolute;
  top: 4px;
  right: 6px;
  display: flex;
  align-items: center;
  height: 20px;
  background: var(--kg-row-color);
}

.kg-Row:not(.kg-Tool, :hover, :focus-within) .kg-Row-actions {
  display: none;
}

.kg-View code.kg-Row-detail {
  font-size: 11px;
}

.kg-Source {
  flex: none;
  margin: 8px 8px 0;
  padding: 0 4px;
  text-overflow: ellipsis;
  height: 26px;
  border: var(--jp-border-width) solid var(--jp-border-color1);
  border-radius: var(--jp-border-radius);
  background: var(--jp-layout-color1);
  color: inherit;
  font: inherit;
}

.kg-Tool > [data-row] {
  padding-right: 34px;
}

.kg-View .kg-Row.kg-Tool pre {
  margin: 0 12px 0 28px;
}

.kg-Tool:has(pre) {
  padding-bottom: 8px;
}

/* Its own height, up to half of the sidebar's. */
.kg-Approvals {
  flex: none;
  max-height: 50%;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
}

.kg-Approvals > h3 {
  margin: 0;
  padding: 2px 18px;
  border-bottom: var(--jp-border-width) solid var(--jp-toolbar-border-color);
  box-shadow: var(--jp-toolbar-box-shadow);
  font-size: var(--jp-ui-font-size0);
  line-height: 27px;
  text-transform: uppercase;
}

/* Below the cards, so that it never moves them. */
.kg-Approvals > [role="status"] {
  order: 1;
  outline: none;
}

.kg-Approvals > .kg-Scroll {
  position: relative;
  flex: 0 1 auto;
  overflow-anchor: none;
}

.kg-Approval {
  display: flex;
  flex-direction: column;
  gap: 4px;
  margin: 8px;
  padding: 8px;
  border: var(--jp-border-width) solid var(--jp-border-color2);
  border-left: 3px solid var(--jp-warn-color1);
  border-radius: var(--jp-border-radius);
}

/* The tool's name stays in view above its arguments, however long those are. */
.kg-Approval h4 {
  position: sticky;
  top: 0;
  display: flex;
  align-items: baseline;
  justify-content: space-between;
  gap: 8px;
  margin: 0;
  padding: 2px 0;
  background: var(--jp-layout-color1);
  font-size: inherit;
  font-weight: 600;
  overflow-wrap: anywhere;
}

.kg-Approval h4 > span {
  flex: none;
}

.kg-Approval-origin {
  display: flex;
  white-space: pre;
}

.kg-Approval-origin > .kg-Link {
  min-width: 4em;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.kg-Remember {
  display: flex;
  align-items: center;
  gap: 4px;
}

.kg-Approval footer {
  display: flex;
  align-items: center;
  gap: 6px;
  margin-top: 2px;
}

.kg-Approval footer > span {
  flex: 1;
}
`,""]),r.d(o,{},{A:n})},T(e){e.exports=function(e){var o=[];return o.toString=function(){return this.map(function(o){var r="",a=void 0!==o[5];return o[4]&&(r+="@supports (".concat(o[4],") {")),o[2]&&(r+="@media ".concat(o[2]," {")),a&&(r+="@layer".concat(o[5].length>0?" ".concat(o[5]):""," {")),r+=e(o),a&&(r+="}"),o[2]&&(r+="}"),o[4]&&(r+="}"),r}).join("")},o.i=function(e,r,a,t,i){"string"==typeof e&&(e=[[null,e,void 0]]);var n={};if(a)for(var l=0;l<this.length;l++){var p=this[l][0];null!=p&&(n[p]=!0)}for(var d=0;d<e.length;d++){var s=[].concat(e[d]);a&&n[s[0]]||(void 0!==i&&(void 0===s[5]||(s[1]="@layer".concat(s[5].length>0?" ".concat(s[5]):""," {").concat(s[1],"}")),s[5]=i),r&&(s[2]&&(s[1]="@media ".concat(s[2]," {").concat(s[1],"}")),s[2]=r),t&&(s[4]?(s[1]="@supports (".concat(s[4],") {").concat(s[1],"}"),s[4]=t):s[4]="".concat(t)),o.push(s))}},o}},IU(e){e.exports=function(e){return e[1]}},s6(e,o,r){r.r(o);var a=r("l"),t=r.n(a),i=r("rV"),n=r.n(i),l=r("J"),p=r.n(l),d=r("a"),s=r.n(d),g=r("V"),c=r.n(g),u=r("G"),f=r.n(u),x=r("e"),k={};k.styleTagTransform=f(),k.setAttributes=s(),k.insert=p().bind(null,"head"),k.domAPI=n(),k.insertStyleElement=c(),t()(x.A,k);let h=x.A&&x.A.locals?x.A.locals:void 0;r.d(o,{},{default:h})},l(e){var o=[];function r(e){for(var r=-1,a=0;a<o.length;a++)if(o[a].identifier===e){r=a;break}return r}function a(e,a){for(var t={},i=[],n=0;n<e.length;n++){var l=e[n],p=a.base?l[0]+a.base:l[0],d=t[p]||0,s="".concat(p," ").concat(d);t[p]=d+1;var g=r(s),c={css:l[1],media:l[2],sourceMap:l[3],supports:l[4],layer:l[5]};if(-1!==g)o[g].references++,o[g].updater(c);else{var u=function(e,o){var r=o.domAPI(o);return r.update(e),function(o){o?(o.css!==e.css||o.media!==e.media||o.sourceMap!==e.sourceMap||o.supports!==e.supports||o.layer!==e.layer)&&r.update(e=o):r.remove()}}(c,a);a.byIndex=n,o.splice(n,0,{identifier:s,updater:u,references:1})}i.push(s)}return i}e.exports=function(e,t){var i=a(e=e||[],t=t||{});return function(e){e=e||[];for(var n=0;n<i.length;n++){var l=r(i[n]);o[l].references--}for(var p=a(e,t),d=0;d<i.length;d++){var s=r(i[d]);0===o[s].references&&(o[s].updater(),o.splice(s,1))}i=p}}},J(e){var o={};e.exports=function(e,r){var a=function(e){if(void 0===o[e]){var r=document.querySelector(e);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(e){r=null}o[e]=r}return o[e]}(e);if(!a)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");a.appendChild(r)}},V(e){e.exports=function(e){var o=document.createElement("style");return e.setAttributes(o,e.attributes),e.insert(o,e.options),o}},a(e,o,r){e.exports=function(e){var o=r.nc;o&&e.setAttribute("nonce",o)}},rV(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var o=e.insertStyleElement(e);return{update:function(r){var a,t,i;a="",r.supports&&(a+="@supports (".concat(r.supports,") {")),r.media&&(a+="@media ".concat(r.media," {")),(t=void 0!==r.layer)&&(a+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),a+=r.css,t&&(a+="}"),r.media&&(a+="}"),r.supports&&(a+="}"),(i=r.sourceMap)&&"u">typeof btoa&&(a+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(i))))," */")),e.styleTagTransform(a,o,e.options)},remove:function(){var e;null===(e=o).parentNode||e.parentNode.removeChild(e)}}}},G(e){e.exports=function(e,o){if(o.styleSheet)o.styleSheet.cssText=e;else{for(;o.firstChild;)o.removeChild(o.firstChild);o.appendChild(document.createTextNode(e))}}}}]);
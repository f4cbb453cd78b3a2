/** Numbers, times and untrusted names, as a person reads them. */

const SHORT_HANDLE = 10;

export const short = (handle: string): string => handle.slice(0, SHORT_HANDLE);

export const count = (n: number, noun: string): string => `${n.toLocaleString()} ${noun}${n === 1 ? '' : 's'}`;

export const clock = (epoch: number): string => new Date(epoch * 1000).toLocaleTimeString();

/** Made once, since that is slow and every row of a list has a date. */
const DATE = /* @__PURE__ */ new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

export function date(epoch: number): string {
  const moment = new Date(epoch * 1000);
  return Number.isNaN(moment.getTime()) ? '' : DATE.format(moment); // a cell can give a file any time
}

export function duration(seconds: number): string {
  if (seconds < 0.01) return `${(seconds * 1000).toFixed(1)} ms`;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 60 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export function span(seconds: number): string {
  if (seconds < 60) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 86400 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
}

/** Gives a size as the gateway's replies do. */
export function bytes(size: number): string {
  const power = [1e3, 1e6, 1e9].filter((scale) => size >= scale).length;
  return power ? `${(size / 1000 ** power).toFixed(1)} ${['kB', 'MB', 'GB'][power - 1]}` : count(size, 'byte');
}

/** Spells out characters that could hide or reorder the text around them. */
export const visible = (text: string): string =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);

export const joined = (...parts: (string | false | null | undefined)[]): string => parts.filter(Boolean).join(' · ');

export const counted = (title: string, total = 0): string => (total ? `${title} (${total.toLocaleString()})` : title);

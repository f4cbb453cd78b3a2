/** PII tokens in string literals. The source only ever names a token: its value is looked up as the cell runs. */

import { type Edit, replace, type Token } from "./tokens.ts";

const SHAPE = /\[[^[\]\\\s"'`]+\]/g;
const ESCAPE_OR_SHAPE = new RegExp(`\\\\[^]|${SHAPE.source}`, "g");

export const values = new Map<string, string>();

export function fill(text: string): string {
  return text.replace(SHAPE, (token) => values.get(token) ?? token);
}

export function* restoreTokens(tokens: Token[], index: number, isInObject: boolean): Iterable<Edit> {
  const token = tokens[index];
  if (token.kind === "text") {
    for (const { 0: found, index: at } of token.text.matchAll(ESCAPE_OR_SHAPE)) {
      const start = token.start + at;
      if (values.has(found)) yield replace({ start, end: start + found.length }, `\${__kernel.fill("${found}")}`);
    }
  } else if (token.kind === "string" && token.text.match(SHAPE)?.some((found) => values.has(found))) {
    const startsItem = isInObject && (index === 0 || tokens[index - 1].text === ",");
    const isKey = startsItem && (tokens[index + 1]?.text === ":" || tokens[index + 1]?.kind === "(");
    yield replace(token, isKey ? `[__kernel.fill(${token.text})]` : ` __kernel.fill(${token.text})`);
  }
}

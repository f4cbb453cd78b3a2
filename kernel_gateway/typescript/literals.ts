/** Restores PII tokens in string literals. The source only names a token: its value is looked up as the cell runs. */

// deno-lint-ignore-file no-control-regex

import { type Edit, replace, type Token } from "./tokens.ts";

// A token, with the mark before it that says how its value is spelled.
const SHAPE = /(?:\x1a|(?:\\{4}|\\\\?)(?:u001[aA]|x1a))?\[[^[\]\\\s"'`]+\]/g;
// The same in source text, with any backslashes that its meaning there depends on.
const IN_SOURCE = /(?<!\\)(?:\x1a|\\+(?:u001[aA]|x1a)?)?(\[[^[\]\\\s"'`]+\])/g;

export const values = new Map<string, string>();

/** Returns the text with each known PII token replaced by its value. */
export function fill(text: string): string {
  return text.replace(SHAPE, (token) => values.get(token) ?? token);
}

export function* restoreTokens(tokens: Token[], index: number, isInObject: boolean): Iterable<Edit> {
  const token = tokens[index];
  const tokensIn = (text: string) => [...text.matchAll(IN_SOURCE)].filter((found) => values.has(found[1]));
  if (token.kind === "`") {
    const isRaw = tokens[index - 1]?.text === "raw";
    for (const part of token.inner.filter(({ kind }) => kind === "text")) {
      for (const { 0: found, index: at } of tokensIn(part.text)) {
        const start = part.start + at, literal = isRaw ? JSON.stringify(found) : `"${found}"`;
        yield replace({ start, end: start + found.length }, `\${__kernel.fill(${literal})}`);
      }
    }
  } else if (token.kind === "string" && tokensIn(token.text).length) {
    const startsItem = isInObject && (index === 0 || tokens[index - 1].text === ",");
    const isKey = startsItem && (tokens[index + 1]?.text === ":" || tokens[index + 1]?.kind === "(");
    yield replace(token, isKey ? `[__kernel.fill(${token.text})]` : ` __kernel.fill(${token.text})`);
  }
}

/** Makes a cell's code check for interrupts, since nothing can interrupt Deno's main thread and leave it running. */

import { type Edit, insert, keyword, precedesOperand, type Token } from "./tokens.ts";

const ADDED = /\/\*<\*\/.*?\/\*>\*\//g;
const TICK = "__kernel.tick()", CHECK = "__kernel.check()";

/**
 * Yields the edits that add a check for an interrupt at the token at `index`, if it needs one.
 * Checks go in each loop and function, and wherever a cell that was stopped could wake up or catch the interrupt.
 */
export function* addChecks(source: string, tokens: Token[], index: number): Iterable<Edit> {
  const [token, next, third] = [tokens[index], tokens[index + 1], tokens[index + 2]];
  if (token.text === "=>") {
    yield next.kind === "{" ? add(next.start + 1, `${TICK};`) : add(token.end, `${TICK}?0:`);
  }
  switch (keyword(tokens, index)) {
    case "while": // the compiler puts a space before the body of a method, and none before that of a loop
      if (next?.kind === "(" && !source.startsWith(" {", next.end)) yield add(next.start + 1, `${TICK},`);
      break;
    case "for":
      if (next?.text === "await") yield add(third.end, `if(${CHECK});else `);
      else if (next?.kind === "(" && !source.startsWith(" {", next.end)) yield add(next.end, `if(${TICK});else `);
      break;
    case "catch":
      for (const body of bodyAfter(tokens, index, 2)) yield add(body.start + 1, `${CHECK};`);
      break;
    case "function":
      for (const body of bodyAfter(tokens, index, 4)) yield add(body.start + 1, `${TICK};`);
      break;
    case "await":
      if (tokens[index - 1]?.text !== "for" && startsOperand(next) && !source.startsWith(" {", next.end)) {
        yield add(token.start, "__kernel.check(");
        yield add(endOfOperand(tokens, index), ")");
      }
  }
}

/** Returns a function's source without the added checks, so that it can run elsewhere. */
export function withoutChecks(source: string): string {
  return source.replace(ADDED, "");
}

function add(at: number, text: string): Edit {
  return insert(at, `/*<*/${text}/*>*/`);
}

function bodyAfter(tokens: Token[], index: number, within: number): Token[] {
  const following = tokens.slice(index + 1, index + 1 + within);
  const body = following.findIndex(({ kind }) => kind === "{");
  const isHead = following.slice(0, body).every(({ kind, text }) => kind === "(" || kind === "word" || text === "*");
  return body >= 0 && isHead ? [following[body]] : [];
}

function startsOperand(token: Token | undefined): boolean {
  return token !== undefined && token.kind !== "sign" && token.text !== "using";
}

function endOfOperand(tokens: Token[], index: number): number {
  let last = index + 1;
  for (; last + 1 < tokens.length; last++) {
    const { kind, text } = tokens[last + 1];
    const isOperator = kind === "sign" ? !/^(\??\.|\+\+|--)$/.test(text) : text === "in" || text === "instanceof";
    if (isOperator && !precedesOperand(tokens, last)) break;
  }
  return tokens[last].end;
}

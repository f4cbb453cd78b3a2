/** Edits a cell's top level. Its declarations become `var`s, which a later cell can declare again in any other way. */

import { alias } from "./aliases.ts";
import { type Edit, insert, keyword, replace, type Token } from "./tokens.ts";

const NOT_EXPRESSIONS = new Set(
  "catch class debugger do else finally for function if return switch throw try var while"
    .split(" "),
);

/**
 * Yields the edits that make declarations into `var`s, drop `export`, and show the last expression.
 * `tokens` are the compiler's output, where a statement ends with a semicolon, or with a bracket and its line.
 */
export function* editStatements(tokens: Token[]): Iterable<Edit> {
  const statements = split(tokens);
  // The compiler declares a namespace's variable at the very end.
  const last = statements.findLast((statement) => statement[0].text !== "var" || statement.length > 3);
  for (let statement of statements) {
    const isLast = statement === last;
    if (keyword(statement, 0) === "export") {
      const [word, next] = statement;
      if (statement.some(({ text }, index) => text === "from" && statement[index + 1]?.kind === "string")) {
        throw new SyntaxError("A cell cannot export from another module. Import from it instead.");
      }
      if (next.kind === "{") {
        yield replace({ start: word.start, end: next.end }, "");
        continue;
      }
      statement = statement.slice(next.text === "default" ? 2 : 1);
      yield replace({ start: word.start, end: statement[0].start }, "");
      if (isNameless(statement)) {
        yield* [insert(statement[0].start, "void "), insert(statement.at(-1)!.end, ";")];
        continue;
      }
    }
    const first = keyword(statement, 0), end = statement.at(-1)!;
    if (statement.slice(0, 2).some(({ text }, index) => text === "using" && statement[index + 1]?.kind === "word")) {
      throw new SyntaxError("Top-level variables outlive their cell, so put `using` inside a block: { ... }");
    }
    if (first === "let" || first === "const") {
      yield replace(statement[0], "var");
      yield* resetUninitialised(statement);
    } else if (first === "class") {
      yield insert(statement[0].start, `var ${alias(statement[1].text)} = `);
      yield insert(end.end, ";");
    } else if (isLast && first === "return" && statement.length > 2) {
      yield replace(statement[0], "__kernel.show((");
      yield insert(end.start, "))");
    } else if (isLast && isWorthShowing(statement)) {
      yield insert(statement[0].start, "__kernel.show((");
      yield replace(end, "));");
    }
  }
}

export function* declaredNames(tokens: Token[]): Iterable<string> {
  for (const statement of split(tokens)) {
    const [first, ...rest] = statement.filter(({ text }) => !["export", "default", "async", "*"].includes(text));
    if (["var", "let", "const"].includes(first?.text)) yield* boundNames(rest);
    else if (["function", "class"].includes(first?.text) && rest[0]) yield rest[0].text;
  }
}

/** Yields the names bound by a list of declarators, or by the inside of a destructuring pattern. */
function* boundNames(tokens: Token[]): Iterable<string> {
  let isValue = false;
  for (const [index, { text, inner }] of tokens.entries()) {
    if (text === "," || text === "=") isValue = text === "=";
    else if (!isValue && tokens[index + 1]?.text !== ":") yield* [text, ...boundNames(inner)];
  }
}

function split(tokens: Token[]): Token[][] {
  const statements: Token[][] = [];
  let current: Token[] = [];
  tokens.forEach((token, index) => {
    const before = tokens[index - 1];
    const endsWithBracket = token.startsLine && (before?.kind === "{" || before?.kind === "(") && isBlock(current);
    if (!before || before.text === ";" || endsWithBracket) statements.push(current = []);
    current.push(token);
  });
  return statements.filter((statement) => statement[0].text !== ";");
}

/** Tells whether a statement that starts like this can end without a semicolon. */
function isBlock(statement: Token[]): boolean {
  const [first, second] = statement.slice(0, 4).filter(({ text }) => !["export", "default", "async"].includes(text));
  const isDeclaration = ["const", "let", "var", "throw"].includes(first?.text);
  return !isDeclaration && (first?.kind === "{" || NOT_EXPRESSIONS.has(first?.text) || second?.text === ":");
}

/** Tells whether a statement starts as a function or class with no name does, which only a default export can. */
function isNameless(statement: Token[]): boolean {
  const next = statement.find(({ text }) => !["async", "function", "*", "class"].includes(text))!;
  return next.kind !== "word" || next.text === "extends";
}

/**
 * Yields edits that set each variable declared without a value to undefined.
 * `let best;` must forget the last run's value, and `var best;` would not.
 */
function* resetUninitialised(statement: Token[]): Iterable<Edit> {
  for (let index = 1; index < statement.length; index++) {
    const startsDeclarator = index === 1 || statement[index - 1].text === ",";
    if (startsDeclarator && [",", ";"].includes(statement[index + 1]?.text)) {
      yield insert(statement[index].end, " = undefined");
    }
  }
}

/** Tells whether a statement is an expression whose value should be shown. As in Python, an assignment is not. */
function isWorthShowing(statement: Token[]): boolean {
  const isStatement = isBlock(statement) || NOT_EXPRESSIONS.has(keyword(statement, 0));
  return !isStatement && statement.at(-1)!.text === ";" && !statement.some(({ text }) => text === "=");
}

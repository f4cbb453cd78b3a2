/** Turns a cell's TypeScript into the script that runs, and maps a place in that script back to the cell's line. */

import { SourceMap, stripTypeScriptTypes } from "node:module";
import { Buffer } from "node:buffer";
import { type Place, placeOf, rename, taken } from "./aliases.ts";
import { addChecks } from "./checks.ts";
import { type Import, takeImports } from "./imports.ts";
import { restoreTokens } from "./literals.ts";
import { declaredNames, editStatements } from "./statements.ts";
import { apply, type Edit, keyword, replace, type Token, tokenize } from "./tokens.ts";

const MAP_COMMENT = "//# sourceMappingURL=data:application/json;base64,";
const PROBLEM = /^(?:SyntaxError: )?(.*)(?:[^]*?stripTypeScriptTypes\.ts:(\d+))?/;

/** One cell, compiled to JavaScript and edited to run in the kernel. */
export class Script {
  readonly imports: Import[];
  /** The specifiers that the cell passes to `require` as literals. */
  readonly required: string[] = [];
  readonly code: string;
  readonly #compiled: string;
  readonly #encodedMap: string;
  #map?: SourceMap;
  readonly #taken: Set<string>;
  readonly #edits: Edit[];

  constructor(readonly name: string, source: string) {
    let rest: string;
    [rest, this.imports] = takeImports(source.replace(/^#!/, "//"));
    const output = compile(rest, name), mapStart = output.lastIndexOf(MAP_COMMENT);
    this.#compiled = output.slice(0, mapStart);
    this.#encodedMap = output.slice(mapStart + MAP_COMMENT.length);
    const tokens = tokenize(this.#compiled);
    this.#taken = taken([
      ...declaredNames(tokens),
      ...this.imports.flatMap(({ names }) => names.map(([local]) => local)),
    ]);
    this.#edits = [...editStatements(tokens)];
    this.#editExpressions(tokens, "other");
    this.code = apply(this.#compiled, this.#edits);
  }

  /** Returns the cell's line for a position in `code`. Lines and columns count from 1. */
  lineOf(line: number, column: number): number | undefined {
    let offset = this.code.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, column - 1);
    for (const { start, end, text } of this.#edits) {
      if (start >= offset) break;
      offset = Math.max(start, offset - text.length + (end - start));
    }
    const before = this.#compiled.slice(0, offset).split("\n");
    this.#map ??= new SourceMap(JSON.parse(Buffer.from(this.#encodedMap, "base64").toString()));
    const entry = this.#map.findEntry(before.length - 1, before.at(-1)!.length);
    return "originalLine" in entry ? entry.originalLine + 1 : undefined;
  }

  #editExpressions(tokens: Token[], place: Place): void {
    tokens.forEach((token, index) => {
      this.#edits.push(...addChecks(this.#compiled, tokens, index));
      for (const edit of restoreTokens(tokens, index, place === "object")) this.#edits.push(edit);
      if (this.#taken.has(keyword(tokens, index))) this.#edits.push(...rename(this.#compiled, tokens, index, place));
      const next = tokens[index + 1];
      const isCall = next?.kind === "(" && !this.#compiled.startsWith(" {", next.end);
      if (keyword(tokens, index) === "import" && (isCall || next?.text === ".")) {
        this.#edits.push(replace(token, "__kernel.import"));
      }
      if (keyword(tokens, index) === "require" && isCall && next.inner[0]?.kind === "string") {
        this.required.push(next.inner[0].text.slice(1, -1));
      }
      this.#editExpressions(token.inner, placeOf(tokens, index));
    });
  }
}

function compile(source: string, name: string): string {
  const transform = (text: string) => stripTypeScriptTypes(text, { mode: "transform", sourceMap: true });
  if (/^\s*\{[^]*\}\s*$/.test(source)) {
    try {
      return transform(`(${source})`);
    } catch { /* a block, then, and not an object */ }
  }
  try {
    return transform(source);
  } catch (error) {
    const [, message, line] = PROBLEM.exec((error as Error).message)!, problem = new SyntaxError(message);
    problem.stack = `${problem}\n    at ${name}:${line ?? 1}`;
    throw problem;
  }
}

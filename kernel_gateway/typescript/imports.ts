/** Import statements, taken out of a cell: it runs as a script, and the compiler would drop those it does not use. */

import { apply, type Edit, keyword, replace, type Token, tokenize } from "./tokens.ts";

export interface Import {
  specifier: string;
  /** The import's attributes, such as `{ type: "json" }`. */
  attributes: Record<string, string>;
  /** Each local name, with the export that it stands for; `*` is the whole module. */
  names: [string, string][];
}

/** Returns the source with its import statements blanked out, and the imports. The rest keeps its line and column. */
export function takeImports(source: string): [string, Import[]] {
  const tokens = source.includes("import") ? tokenize(source) : [];
  const imports: Import[] = [], edits: Edit[] = [];
  for (let index = 0; index < tokens.length; index++) {
    if (keyword(tokens, index) !== "import") continue;
    let last = index + 1;
    while (isInClause(tokens[last])) last++;
    const clause = tokens.slice(index + 1, last), specifier = tokens[last];
    if (specifier?.kind !== "string" || (clause.length && clause.pop()!.text !== "from")) continue;
    const hasAttributes = ["with", "assert"].includes(tokens[last + 1]?.text) && tokens[last + 2]?.kind === "{";
    const attributes = hasAttributes
      ? split(tokens[last += 2].inner).map((pair) => [name(pair[0]), name(pair[2])])
      : [];
    if (!isTypeOnly(clause)) {
      const names = split(clause).flatMap(bindings);
      imports.push({ specifier: name(specifier), attributes: Object.fromEntries(attributes), names });
    }
    const start = tokens[index].start, end = tokens[last].end;
    edits.push(replace({ start, end }, ";" + source.slice(start + 1, end).replace(/./g, " ")));
  }
  return [apply(source, edits), imports];
}

function isInClause(token: Token | undefined): boolean {
  return token?.kind === "{" || (token?.kind === "word" && token.text !== "import") || /^[*,]$/.test(token?.text ?? "");
}

function isTypeOnly(words: Token[]): boolean {
  return words[0]?.text === "type" && words.length > 1 && words[1].text !== "," && words[1].text !== "as";
}

function bindings(part: Token[]): [string, string][] {
  if (part[0].kind !== "{") return [[part.at(-1)!.text, part[0].text === "*" ? "*" : "default"]];
  return split(part[0].inner).filter((words) => !isTypeOnly(words)).map((
    words,
  ) => [words.at(-1)!.text, name(words[0])]);
}

function split(tokens: Token[]): Token[][] {
  const parts: Token[][] = [[]];
  for (const token of tokens) token.text === "," ? parts.push([]) : parts.at(-1)!.push(token);
  return parts.filter((part) => part.length);
}

function name(token: Token | undefined): string {
  return token?.kind === "string" ? (0, eval)(token.text) : token?.text ?? "";
}

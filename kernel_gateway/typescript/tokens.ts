/** Source text as a tree of tokens. Deno has a compiler, but no parser that a program can call. */

export interface Token {
  kind: "word" | "string" | "text" | "literal" | "sign" | "(" | "[" | "{" | "`";
  /** The token's source text. It is empty for a group, whose contents are in `inner`. */
  text: string;
  start: number;
  end: number;
  startsLine: boolean;
  inner: Token[];
}

export interface Edit {
  start: number;
  end: number;
  text: string;
}

const BLANK = /(?:\s+|\/\/.*|\/\*[^]*?(?:\*\/|$))*/y;
const TEMPLATE_TEXT = /(?:[^`\\$]+|\\[^]|\$(?!\{))*/y;
const REGEX = /\/(?:[^/\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*\])+\/\w*/y;
const SIMPLE: [Token["kind"], RegExp][] = [
  ["string", /"[^"\\\n]*(?:\\(?:\r\n|[^])[^"\\\n]*)*"|'[^'\\\n]*(?:\\(?:\r\n|[^])[^'\\\n]*)*'/y],
  ["literal", /\.?\d[\w.]*/y],
  ["word", /#?[\p{ID_Continue}$\\]+/uy],
  ["sign", /\.\.\.|\?\.(?!\d)|=>|\+\+|--|[=!]==?|[<>]=|[^]/y],
];
const BEFORE_OPERAND = new Set(
  "await case delete do else in instanceof new of return throw typeof void yield".split(" "),
);

/** Splits source into a tree of tokens. It accepts any text, and leaves it to the compiler to say what is wrong. */
export function tokenize(source: string): Token[] {
  let at = 0;

  function take(pattern: RegExp): string {
    pattern.lastIndex = at;
    const text = pattern.exec(source)?.[0] ?? "";
    at += text.length;
    return text;
  }

  function sequence(isNested: boolean): Token[] {
    const tokens: Token[] = [];
    for (;;) {
      const startsLine = take(BLANK).includes("\n"), start = at, first = source[at];
      if (at >= source.length || (isNested && ")]}".includes(first) && ++at)) return tokens;
      const token: Token = { kind: "literal", text: "", start, end: 0, startsLine, inner: [] };
      if (first === "(" || first === "[" || first === "{" || first === "`") {
        at++;
        token.kind = first;
        token.inner = first === "`" ? template() : sequence(true);
      } else if (first !== "/" || !expectsOperand(tokens, startsLine) || !(token.text = take(REGEX))) {
        token.kind = SIMPLE.find(([, pattern]) => token.text = take(pattern))![0];
      }
      token.end = at;
      tokens.push(token);
    }
  }

  function template(): Token[] {
    const parts: Token[] = [];
    for (;;) {
      const start = at, text = take(TEMPLATE_TEXT), end = at;
      parts.push({ kind: "text", text, start, end, startsLine: false, inner: [] });
      if (source[at++] !== "$") return parts;
      at++;
      const inner = sequence(true);
      parts.push({ kind: "(", text: "", start: end, end: at, startsLine: false, inner });
    }
  }

  return sequence(false);
}

/** Returns the word at `index`, or an empty string if there is none or it only names a property. */
export function keyword(tokens: Token[], index: number): string {
  const before = tokens[index - 1]?.text;
  return tokens[index]?.kind === "word" && before !== "." && before !== "?." ? tokens[index].text : "";
}

/** Tells whether an operand, and not an operator, can follow the token at `index`. */
export function precedesOperand(tokens: Token[], index: number): boolean {
  const { kind, text } = tokens[index];
  return kind === "sign" ? text !== "++" && text !== "--" : BEFORE_OPERAND.has(keyword(tokens, index));
}

function expectsOperand(tokens: Token[], startsLine: boolean): boolean {
  const last = tokens.length - 1;
  if (last < 0) return true;
  if (tokens[last].kind === "(") return ["if", "while", "for", "await"].includes(keyword(tokens, last - 1));
  return tokens[last].kind === "{" ? startsLine : precedesOperand(tokens, last);
}

export function insert(at: number, text: string): Edit {
  return { start: at, end: at, text };
}

export function replace({ start, end }: { start: number; end: number }, text: string): Edit {
  return { start, end, text };
}

/**
 * Returns the source with the edits made, and sorts `edits` in place.
 * Insertions at one place keep their order, and an edit inside text that was replaced is dropped.
 */
export function apply(source: string, edits: Edit[]): string {
  edits.sort((a, b) => a.start - b.start || a.end - b.end);
  let result = "", at = 0;
  for (const edit of edits) {
    if (edit.start < at) continue;
    result += source.slice(at, edit.start) + edit.text;
    at = edit.end;
  }
  return result + source.slice(at);
}

/** Tokens, and the real values that take their place once the person has asked. Those live only in this frame. */

import { createContext, type VNode } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import { type Address, type Gateway, messageOf } from './gateway';

export type Values = ReadonlyMap<string, string>;

const TOKEN = /(\[[A-Z][A-Z0-9_]{0,36}_[0-9]{1,15}\])/g;
/** A mark before a token says that the value's letters were escaped there, as by `json.dumps`. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: the mark is one
const MARK_AT_END = /(?:(?:\\{4}|\\{1,2})(?:u001[aA]|x1a)|\x1a)$/;
const NONE: Values = new Map();

export const ShownValues = createContext(NONE);

export const tokensIn = (text: string): string[] => [...new Set(text.match(TOKEN))];

export const withValues = (text: string, values: Values): string =>
  piecesOf(text, values)
    .map((piece) => values.get(piece) ?? piece)
    .join('');

/** Returns the text between the tokens, with the tokens at the odd places. One that has its value loses its mark. */
const piecesOf = (text: string, values: Values): string[] =>
  text
    .split(TOKEN)
    .map((piece, index, all) => (values.has(all[index + 1] ?? '') ? piece.replace(MARK_AT_END, '') : piece));

/** Draws a text, with each token marked or replaced. `spell` says how its characters are written. */
export function Masked({ text, spell = String }: { text: string; spell?: (text: string) => string }): VNode {
  const values = useContext(ShownValues);
  const pieces = piecesOf(text, values).map((piece, index) => {
    if (index % 2 === 0) return spell(piece);
    const value = values.get(piece);
    return (
      <bdi key={index} class={value === undefined ? 'token' : 'value'} title={value === undefined ? undefined : piece}>
        {spell(value ?? piece)}
      </bdi>
    );
  });
  return <>{pieces}</>;
}

/** Has the values of these tokens for as long as they are wanted, and asks for none before. */
export function useValues(
  gateway: Gateway,
  address: Address | undefined,
  tokens: string[],
  isWanted: boolean,
  onProblem: (message: string) => void,
): Values {
  const [known, setKnown] = useState({ values: NONE, asked: new Set<string>() });
  const missing = isWanted ? tokens.filter((token) => !known.asked.has(token)).join(' ') : '';
  const { session, cell } = address ?? {};
  const [isAsking, setAsking] = useState(false);

  useEffect(() => {
    if (!isWanted) setKnown({ values: NONE, asked: new Set() });
  }, [isWanted]);

  useEffect(() => {
    if (!missing || !session || !cell || isAsking) return;
    const asked = missing.split(' ');
    setAsking(true);
    gateway
      .call('view_values', { session, cell, tokens: asked })
      .then((found) =>
        setKnown((old) => ({
          values: new Map([...old.values, ...Object.entries(found)]),
          asked: new Set([...old.asked, ...asked]),
        })),
      )
      .catch((error) => onProblem(messageOf(error)))
      .finally(() => setAsking(false));
  }, [gateway, missing, session, cell, isAsking, onProblem]);

  return isWanted ? known.values : NONE;
}

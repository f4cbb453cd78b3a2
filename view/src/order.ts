/** How a table's cells, which are all text, compare. */

const BLANK = /^(|nan|nat|none|null|undefined|<na>|\.\.\.|…)$/i;
const NUMBER = /^([-+−]?)[$€£¥]?((?:\d{1,3}(?:,\d{3})+|\d+)?(?:\.\d*)?(?:e[-+]?\d+)?|inf(?:inity)?)[%n]?$/i;
const WORDS = new Intl.Collator(undefined, { numeric: true });

export const isBlank = (cell: string): boolean => BLANK.test(cell);

function numberIn(cell: string): number {
  const [, sign, digits] = cell.match(NUMBER) ?? [];
  if (!digits) return Number.NaN;
  return (sign && sign !== '+' ? -1 : 1) * (/^inf/i.test(digits) ? Infinity : Number(digits.replaceAll(',', '')));
}

export function areNumbers(cells: string[]): boolean {
  const filled = cells.filter((cell) => !isBlank(cell));
  return filled.length > 0 && filled.every((cell) => !Number.isNaN(numberIn(cell)));
}

/** Returns the places of a column's cells in sorted order. Blanks come last either way. */
export function sortedPlaces(cells: string[], isDescending: boolean): number[] {
  const isNumeric = areNumbers(cells);
  const compare = (a: string, b: string): number => {
    if (!isNumeric) return WORDS.compare(a, b);
    // Integers beyond 2**53 can be equal as floats.
    return numberIn(a) - numberIn(b) || (/^-?\d+$/.test(a) && /^-?\d+$/.test(b) ? Number(BigInt(a) - BigInt(b)) : 0);
  };
  const entries = [...cells.entries()];
  const filled = entries.filter(([, cell]) => !isBlank(cell));
  filled.sort(([, a], [, b]) => (isDescending ? compare(b, a) : compare(a, b)));
  return [...filled, ...entries.filter(([, cell]) => isBlank(cell))].map(([place]) => place);
}

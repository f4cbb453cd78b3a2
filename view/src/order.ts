/** How a table's cells, which are all text, compare. */

const BLANK = /^(|nan|nat|none|null|undefined|<na>|n\/a|[-–—]|\.\.\.|…)$/i;
const CURRENCY = String.raw`(?:[A-Z]{0,2}\p{Sc} ?|[A-Z]{3} )`;
const DIGITS = String.raw`(?:\d{1,3}(?:(?:,\d\d)*(?:[, '’]\d{3})+)|\d+|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d+)?`;
const AMOUNT = new RegExp(
  String.raw`^([-+−]?)${CURRENCY}?([-+−]?)(${DIGITS}|[iI]nf(?:inity)?)([kKMB](?!\p{L}))?(?: ?[%\p{Sc}]|n| ?(\p{L}+))?$`,
  'u',
);
const SCALES: Record<string, number> = { k: 1e3, K: 1e3, M: 1e6, B: 1e9 };
const IN_BRACKETS = /^(\p{Sc}? ?)\((.+)\)/u; // how accountants write a negative amount
const DAYS = /^(-?\d+) days?,? \+?(\d+):(\d\d):([\d.]+)$/;
const DATE = /^\d{4}-\d\d-\d\d/;
const INTEGER = /^-?\d+$/;
const WORDS = new Intl.Collator(undefined, { numeric: true });

interface Amount {
  value: number;
  unit: string;
}

export const isBlank = (cell: string): boolean => BLANK.test(cell);

const isMost = (some: number, cells: string[]): boolean => 2 * some > cells.filter((cell) => !isBlank(cell)).length;

function amountIn(cell: string): Amount | undefined {
  const [days, hours = 0, minutes = 0, seconds = 0] = cell.match(DAYS)?.slice(1).map(Number) ?? [];
  if (days !== undefined) return { value: days + (hours + (minutes + seconds / 60) / 60) / 24, unit: 'day' };
  const [, before, after, digits, scale = '', unit = ''] = cell.replace(IN_BRACKETS, '-$1$2').match(AMOUNT) ?? [];
  if (!digits) return undefined;
  const size = /^inf/i.test(digits) ? Infinity : Number(digits.replace(/[, '’]/g, '')) * (SCALES[scale] ?? 1);
  return { value: /[-−]/.test(`${before}${after}`) ? -size : size, unit: unit.replace(/(?<=..)s$/, '') };
}

/** Returns the numbers, by their places, of the cells that have the commonest unit. */
function inOneUnit(cells: string[]): Map<number, number> {
  const units = new Map<string, Map<number, number>>();
  for (const [place, amount] of cells.map(amountIn).entries()) {
    if (amount) units.set(amount.unit, (units.get(amount.unit) ?? new Map()).set(place, amount.value));
  }
  return [...units.values()].reduce((most, each) => (each.size > most.size ? each : most), new Map());
}

/** Returns a column's numbers by their places, if most cells are numbers. A comma is a decimal one if more then are. */
function numbersIn(cells: string[]): Map<number, number> | undefined {
  const withPoints = inOneUnit(cells);
  const withCommas = inOneUnit(cells.map((cell) => cell.replace(/[.,]/g, (sign) => (sign === '.' ? ',' : '.'))));
  const numbers = withCommas.size > withPoints.size ? withCommas : withPoints;
  return isMost(numbers.size, cells) ? numbers : undefined;
}

export const areNumbers = (cells: string[]): boolean => numbersIn(cells) !== undefined;

/** Returns the places of a column's cells in sorted order. Blanks, and words among numbers, come last either way. */
export function sortedPlaces(cells: string[], isDescending: boolean): number[] {
  const numbers = numbersIn(cells);
  const areDates = isMost(cells.filter((cell) => DATE.test(cell)).length, cells);
  const compare = (first: number, second: number): number => {
    const [a, b] = [cells[first] ?? '', cells[second] ?? ''];
    if (!numbers) return areDates ? Number(a > b) - Number(a < b) : WORDS.compare(a, b);
    const difference = (numbers.get(first) ?? 0) - (numbers.get(second) ?? 0);
    // Integers beyond 2**53 can be equal as floats.
    return difference || (INTEGER.test(a) && INTEGER.test(b) ? Number(BigInt(a) - BigInt(b)) : 0);
  };
  const isSorted = (place: number) => (numbers ? numbers.has(place) : !isBlank(cells[place] ?? ''));
  const places = [...cells.keys()];
  const sorted = places.filter(isSorted).sort((a, b) => (isDescending ? compare(b, a) : compare(a, b)));
  return [...sorted, ...places.filter((place) => !isSorted(place))];
}

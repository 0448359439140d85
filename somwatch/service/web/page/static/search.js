// Text is found whatever its letter case and accents.

const alike = new Intl.Collator("en", { sensitivity: "base" });
const LATIN = [..."abcdefghijklmnopqrstuvwxyz", "ae", "oe", "ss"];
const plainLetters = new Map();

/** For letters such as ø and ł, which Unicode does not take apart. */
function plain(letter) {
  if (!plainLetters.has(letter)) {
    plainLetters.set(letter, LATIN.find((latin) => !alike.compare(latin, letter)) ?? letter);
  }
  return plainLetters.get(letter);
}

export const fold = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[^\0-~]/gu, plain)
    .trim();

export function hasWords(text, words) {
  const folded = fold(text);
  return fold(words)
    .split(/\s+/)
    .every((word) => folded.includes(word));
}

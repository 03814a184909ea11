// Which texts have a query's words, in any order and in any script.

// These scripts have no spaces between words, or join particles to them.
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}ー\\p{sc=Hangul}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}";
const IS_UNSPACED = new RegExp(`^[${UNSPACED}]`, "u");
const WORD = new RegExp(`[${UNSPACED}]+|(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}])+(?:[+#]+(?![\\p{L}]))?|\\p{Extended_Pictographic}`, "gu");
// The endings that set a plural apart from its singular, and what replaces each.
const ENDINGS = [
  [/(?<=\p{L}{2}[^s\d])s$/u, ""], [/(?<=.(?:[sxzo]|[cs]h))es$/, ""], [/(?<=..)ies$/, "y"], [/(?<=..)ves$/, "f"], [/(?<=..)ves$/, "fe"], [/(?<=eau)x$/, ""],
  [/(?<=...)[аяыиь]$/, ""], [/(?<=...)(?:ος|οι|ες|α|η)$/, ""], [/(?<=...)(?:ات|ة)$/, ""], [/(?<=...)(?:ים|ות|ה)$/, ""], [/(?<=...)(?:ें|ों)$/, ""],
];

// Only Latin and Greek accents and Arabic vowel signs are dropped. Other marks make other words.
function plain(text) {
  const lower = text.replace(/['‘’ʼ`´]/g, "").toLowerCase();
  if (/^[ -~]*$/.test(lower)) return lower;
  return lower.normalize("NFKD").toLowerCase().replace(/(?<=[a-zα-ω])[\u0300-\u036f]+|[\u064b-\u0652]/g, "").normalize("NFC");
}

const wordsOf = (text) => plain(text).match(WORD) ?? [];
const formsOf = (word) => [word, ...ENDINGS.filter(([ending]) => ending.test(word)).map(([ending, by]) => word.replace(ending, by))];

// Two words written as one, as "door mat" may be. Two numbers stay two.
const compound = (first, second) => (second === undefined || (/\d$/.test(first) && /^\d/.test(second)) ? "" : first + second);

// Maps each word, and each compound of two neighbours, to the places of the texts that have it.
function indexWords(texts) {
  const [words, compounds] = [new Map(), new Map()];
  const add = (index, word, at) => index.get(word)?.push(at) ?? index.set(word, [at]);
  texts.forEach((text, at) => wordsOf(text).forEach((word, place, all) => {
    add(words, word, at);
    add(compounds, compound(word, all[place + 1]), at);
  }));
  return { words, compounds };
}

const placesWhere = (index, passes) => [...index.keys()].filter(passes).flatMap((word) => index.get(word));

// Returns the places of a word, and of its plural or singular.
function placesOfWhole(index, word) {
  if (!word) return [];
  if (IS_UNSPACED.test(word)) return placesWhere(index, (each) => each.includes(word));
  const [forms, start] = [formsOf(word), word.slice(0, 2)];
  return placesWhere(index, (each) => each.startsWith(start) && formsOf(each).some((form) => forms.includes(form)));
}

// Only if no text has a word whole does it match as a part.
function placesOf(index, word) {
  const whole = placesOfWhole(index, word);
  if (whole.length) return whole;
  const begun = placesWhere(index, (each) => each.startsWith(word));
  return begun.length || word.length < 4 ? begun : placesWhere(index, (each) => each.includes(word));
}

// Returns the places of the texts that have every word of `query`, alone or in a compound, rising.
function matching({ words, compounds }, query) {
  const asked = wordsOf(query);
  const together = asked.map((word, at) => placesOfWhole(words, compound(word, asked[at + 1])));
  const [first = [], ...others] = asked.map((word, at) => new Set([placesOf(words, word), placesOfWhole(compounds, word), together[at], together[at - 1] ?? []].flat()));
  return [...first].filter((at) => others.every((set) => set.has(at))).sort((a, b) => a - b);
}

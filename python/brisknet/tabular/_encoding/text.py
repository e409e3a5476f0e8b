"""A column of free text, or of labels whose spelling tells something, such as job titles."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from brisknet._base._types import Array
from brisknet.tabular._encoding.category import Category, category_of
from brisknet.tabular._encoding.column import LEAST_COUNT, Column, Features
from brisknet.tabular._encoding.quantity import snap
from brisknet.tabular._reading.cells import Cells
from brisknet.tabular._reading.table import Name

_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]"  # Thai, kana and Han have no spaces
_TOKEN = re.compile(rf"{_UNSPACED}|\w+|[^\w\s]")
_WORD = re.compile(rf"{_UNSPACED}|[^\W\d_]{{2,}}")
_PHRASE = re.compile(rf"{_UNSPACED}|[\s,;|]")  # a list of tags may have no spaces either
_DIGIT = re.compile(r"\d")
_GRAM_SIZES = (3, 4)
_MOST_TERMS, _TOPICS = 16_384, 24
_MOST_STUDIED = 20_000  # distinct texts, from which the terms and the topics are learned
_LEAST_TEXTS = 30  # fewer distinct values make a good category
_NEARLY_ALL = 0.9


def is_text(cells: Cells) -> bool:
    """Whether the values are many, and are phrases that share some words but not others."""
    if cells.form != "text" or len(cells.words) < _LEAST_TEXTS:
        return False
    texts = _spread(cells.words, 2000)
    words = [set(_WORD.findall(text.casefold())) for text in texts]
    counts = Counter(itertools.chain.from_iterable(words))
    shared = {word for word, count in counts.items() if 1 < count < _NEARLY_ALL * len(texts)}
    pairs = zip(texts, words, strict=True)
    return 3 * sum(bool(own & shared and _PHRASE.search(text)) for text, own in pairs) > len(texts)


def _spread(texts: Sequence[str], most: int) -> Sequence[str]:
    return texts[:: len(texts) // most + 1]


@functools.lru_cache(2**15)
def _terms_of_token(token: str) -> tuple[str, ...]:
    padded = f" {token} "
    grams = [padded[at : at + n] for n in _GRAM_SIZES for at in range(len(padded) - n + 1)]
    return padded, _DIGIT.sub("0", padded), *grams  # the second makes phone numbers alike


def _terms(text: str) -> set[str]:
    """Return the words, the pairs of neighbouring words, and the words' character n-grams."""
    tokens = _TOKEN.findall(text.casefold())
    return set(map(" ".join, itertools.pairwise(tokens))).union(*map(_terms_of_token, tokens))


@dataclass
class Text(Column):
    """A column that is read by its n-grams.

    Attributes:
        terms, rarities: The n-grams, and their inverse document frequencies.
        topics, centre: (terms, topics) and (topics,). A text's TF-IDF vector times the first, less
            the second, is its place along the directions in which the texts differ most.
        whole: The same column as a category, if its values repeat.
    """

    terms: list[str]
    rarities: Array
    topics: Array
    centre: Array
    whole: Category | None

    def __post_init__(self) -> None:
        count = len(set(self.terms))
        shapes = self.rarities.shape, self.topics.shape, self.centre.ndim
        if count != len(self.terms) or shapes != ((count,), (count, self.centre.size), 1):
            raise ValueError("a text needs distinct terms, with a rarity and topics for each.")
        if not (self.rarities > 0).all():
            raise ValueError("a term's rarity must be positive.")

    @property
    def kind(self) -> str:
        return "text"

    @property
    def category(self) -> Category | None:
        return self.whole

    @classmethod
    def learn(cls, name: Name, cells: Cells, originals: Array) -> Column:
        """Learn from the training rows. Texts that share nothing are at most a category."""
        cells, whole = cells.as_text(), Category.learn(name, cells, originals)
        texts = _spread(cells.words, _MOST_STUDIED)
        counts = Counter(itertools.chain.from_iterable(map(_terms, texts)))
        shared = sorted(term for term, count in counts.items() if count >= LEAST_COUNT)
        if not (terms := sorted(shared, key=counts.__getitem__, reverse=True)[:_MOST_TERMS]):
            return whole
        rarities = 1 + np.log(len(texts) / np.array([counts[term] for term in terms]))
        repeats = isinstance(whole, Category) and sum(whole.shares) > 0.5
        note = f"{len(terms):,} n-grams" + f"; {whole.note}" * repeats
        no_topics = np.empty((len(terms), 0)), np.empty(0)
        kept = category_of(whole) if repeats else None
        column = cls(name, whole.missing, note, terms, rarities, *no_topics, kept)
        column._learn_topics(column.vectors(texts))
        return column

    def _learn_topics(self, vectors: csr_array) -> None:
        count = min(_TOPICS, *vectors.shape)
        topics = randomized_svd(vectors, count, n_iter=2, random_state=0)[2].T
        places = vectors @ topics
        spread = max(2 * places.std(axis=0).mean(), 1e-3)
        self.topics = np.ascontiguousarray(topics / spread, np.float32)
        self.centre = places.mean(axis=0) / spread

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.terms)}

    def known_terms(self, text: str) -> list[int]:
        """Return the rising positions in `terms` of those that the text has."""
        positions = self._positions
        return sorted(map(positions.__getitem__, positions.keys() & _terms(text)))

    def vectors(self, texts: Sequence[str]) -> csr_array:
        """Return (texts, terms): TF-IDF vectors of length 1, where a term counts once."""
        found = list(map(self.known_terms, texts))
        sizes = np.fromiter(map(len, found), np.intp, len(found))
        indices = np.fromiter(itertools.chain.from_iterable(found), np.int32)
        rows, values = np.repeat(np.arange(len(texts)), sizes), self.rarities[indices]
        values = values / np.sqrt(np.bincount(rows, values**2))[rows]
        parts = values.astype(np.float32), indices, np.append(0, sizes.cumsum()).astype(np.int32)
        return csr_array(parts, shape=(len(texts), len(self.terms)))

    def read(self, cells: Cells) -> tuple[csr_array, Array]:
        """Return the vectors of the distinct texts, and each row's position among them."""
        text = cells.as_text()
        return self.vectors(["", *text.words]), text.values + 1

    def encode_words(self, cells: Cells, into: Features) -> None:
        vectors, positions = into.texts[self.name] = self.read(cells)
        into.flags.extend(snap(vectors @ self.topics - self.centre)[positions].T)
        into.flags.append((np.diff(vectors.indptr) == 0)[positions])  # no known term

    def encode(self, cells: Cells, into: Features) -> None:
        self.encode_words(cells, into)
        if self.whole is not None:
            self.whole.encode_codes(self.whole.codes(cells, checked=False), into)

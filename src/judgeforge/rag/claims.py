"""A text's claims: its sentences, or the facts that a generator finds in them."""

import logging
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from tqdm.auto import tqdm

from judgeforge.core.language import language_of
from judgeforge.generator import Generator
from judgeforge.rag.questions import wordings
from judgeforge.rag.sentences import sentences

logger = logging.getLogger(__name__)


def atomic_claims(texts: Iterable[str], generator: Generator, at_once: int) -> dict[str, list[str]]:
    """A sentence that the generator fails on stays whole, so that it is still checked."""
    found: dict[str, list[str]] = {text: [] for text in texts}
    asked = [(text, sentence) for text in found for sentence in sentences(text)]

    def split(pair: tuple[str, str]) -> list[str]:
        prompt = wordings(language_of(pair[0]))["prompts"]["claims"]
        lines = (generator.whole(prompt.format(text=pair[0], sentence=pair[1])) or "").splitlines()
        bare = (re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+", "", line).strip() for line in lines)
        return [line for line in dict.fromkeys(bare) if line and not line.endswith(":")]

    with ThreadPoolExecutor(at_once) as pool:
        facts = list(tqdm(pool.map(split, asked), "claims", len(asked), unit="sentence", delay=1))
    for (text, sentence), own in zip(asked, facts, strict=True):
        found[text] += own or [sentence]
    if whole := facts.count([]):
        logger.warning("The generator failed on %d sentences, which stay whole.", whole)
    return found

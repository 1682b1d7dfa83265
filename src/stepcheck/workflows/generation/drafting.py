"""Asking the model for cases until there are enough, it has no more, or it fails."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from stepcheck.formats.source_material import Piece
from stepcheck.llm.client import Client
from stepcheck.llm.reply import ContextTooLong, ModelError
from stepcheck.model.suite import Suite
from stepcheck.model.values import show
from stepcheck.workflows.generation.batch import Batch, Dropped, Unfit
from stepcheck.workflows.generation.prompts import drafts_in, messages, reply_schema
from stepcheck.workflows.generation.vetting import vetted

_CASES_A_REQUEST = 5
_ATTEMPTS = 2
_SHORTEST_PIECE = 300


class Drafting:
    def __init__(self, client: Client, suite: Suite, batch: Batch) -> None:
        self._client, self._suite, self._batch = client, suite, batch
        self._asked: defaultdict[str, list[str]] = defaultdict(list)
        self.failure: str | None = None

    async def fill(self, files: Sequence[Sequence[Piece]], count: int) -> None:
        """A piece that gave nothing twice is not asked about again, which bounds the requests."""
        misses: Counter[str] = Counter()
        try:
            while (lacking := count - len(self._batch.cases)) > 0 and not self.failure:
                left = [[piece for piece in pieces if misses[piece.text] < _ATTEMPTS] for pieces in files]
                if not (shares := _shares([pieces for pieces in left if pieces], lacking)):
                    return
                asking = [(piece, share, asyncio.create_task(self._ask(piece, share))) for piece, share in shares]
                for piece, share, task in asking:  # in order, so that the file follows the documents
                    misses[piece.text] += not self._keep(await task, piece, share)
        finally:
            await self._client.close()

    async def _ask(self, piece: Piece, count: int) -> list[Any]:
        try:
            for _ in range(_ATTEMPTS):
                question = messages(piece, count, self._asked[piece.text])
                reply = await self._client.ask(question, schema=reply_schema(piece))
                if (drafts := drafts_in(reply.text)) is not None:
                    return drafts
            raise ModelError(f"its reply holds no list of cases: {show(reply.text)}")
        except ModelError as error:
            if isinstance(error, ContextTooLong) and len(piece.text) > _SHORTEST_PIECE:
                parts = piece.cut(len(piece.text) * 2 // 3)
                if len(parts) > 1:
                    return [draft for part, share in _shares([parts], count) for draft in await self._ask(part, share)]
            self.failure = self.failure or f"The model failed on {piece.file}: {error}"
            return []

    def _keep(self, drafts: list[Any], piece: Piece, share: int) -> int:
        kept = 0
        for draft in drafts:
            if kept == share:
                break
            asked = draft.get("input", draft) if isinstance(draft, dict) else draft
            self._asked[piece.text].append(str(asked))
            try:
                note = f"Written by {self._client.identity['model']} from {piece.file.name}."
                self._batch.add(vetted(draft, piece, self._suite), note)
                kept += 1
            except Unfit as unfit:
                self._batch.dropped.append(Dropped(show(asked, 50), str(unfit)))
        return kept


def _shares(files: Sequence[Sequence[Piece]], count: int) -> list[tuple[Piece, int]]:
    """How many cases to ask of which piece: evenly among the files, and from the start to the end of each."""
    shares = []
    for pieces, wanted in _spread(files, count):
        shares += [(piece, min(share, _CASES_A_REQUEST)) for piece, share in _spread(pieces, wanted)]
    return shares


def _spread(items: Sequence[Any], count: int) -> list[tuple[Any, int]]:
    places = Counter((2 * number + 1) * len(items) // (2 * count) for number in range(count if items else 0))
    return [(items[place], share) for place, share in places.items()]

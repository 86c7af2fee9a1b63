"""The prompts that a Python agent sent, stored once for a run however many of its transcripts have them.

A prompt is cut into pieces, so that a date or a name in it makes few new ones. A stored transcript has their digests.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from zlib import crc32

from sqlalchemy import Connection, literal, select

from seatrial.core.data import batches
from seatrial.core.ids import digest
from seatrial.core.transcript import Transcript
from seatrial.store.tables import KEYS_A_QUERY, checkpoints, insert_if_new

_KEY = "prompt:"  # among the run's checkpoints, so that they are deleted with it
_SHORTEST_PIECE = 512


def packed(transcript: Transcript, pieces: dict[str, str]) -> Transcript:
    """The transcript as it is stored. The pieces that it needs are added to `pieces`."""
    if not (transcript.prompts or transcript.context):
        return transcript

    def pack(text: str) -> str:
        pieces.update(own := _pieces(text))
        return " ".join(name for name, _ in own)

    return replace(transcript, prompts=[*map(pack, transcript.prompts)], context=[*map(pack, transcript.context)])


@lru_cache(maxsize=32)
def _pieces(text: str) -> list[tuple[str, str]]:
    """Each piece after its digest. A line's own text decides whether it ends one, so an insertion moves few cuts."""
    pieces = [""]
    for line in text.splitlines(keepends=True):
        pieces[-1] += line
        if len(pieces[-1]) >= _SHORTEST_PIECE and line.strip() and crc32(line.encode()) % 4 == 0:
            pieces.append("")
    return [(digest(piece), piece) for piece in pieces if piece]


def save(db: Connection, run_id: str, pieces: dict[str, str]) -> None:
    # In one order, or two workers could each wait for a row of the other's.
    if rows := [{"run_id": run_id, "key": _KEY + name, "body": pieces[name].encode()} for name in sorted(pieces)]:
        db.execute(insert_if_new(db, checkpoints), rows)


def copy(db: Connection, source: str, run_id: str) -> None:
    rows = select(literal(run_id), checkpoints.c.key, checkpoints.c.body).where(checkpoints.c.run_id == source)
    rows = rows.where(checkpoints.c.key.startswith(_KEY))
    db.execute(checkpoints.insert().from_select(["run_id", "key", "body"], rows))


def unpack(db: Connection, run_id: str, transcripts: Iterable[Transcript]) -> None:
    """Gives stored transcripts their texts back."""
    lists = [texts for each in transcripts for texts in (each.prompts, each.context)]
    keys = {_KEY + name for texts in lists for text in texts for name in text.split()}
    query = select(checkpoints.c.key, checkpoints.c.body).filter_by(run_id=run_id)
    pieces = {
        key: body.decode()
        for batch in batches(keys, KEYS_A_QUERY)
        for key, body in db.execute(query.where(checkpoints.c.key.in_(batch)))
    }
    for texts in lists:
        texts[:] = ["".join(pieces[_KEY + name] for name in text.split()) for text in texts]

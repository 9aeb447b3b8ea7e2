"""Checks on the follow-ups that a handler asks for."""

from jobyard.errors import InvalidInput
from jobyard.store.batch import Batch
from jobyard.store.new_job import not_enqueueable
from jobyard.values.enqueueable import Enqueueable
from jobyard.workflow import Step


def checked_follow_up(item: Enqueueable) -> Step:
    """Raise now, in the handler, for anything that would keep the job from completing."""
    if not isinstance(item, Step):
        raise not_enqueueable(item)
    batch = Batch([item])
    batch.describe()
    refuse_rejection(batch)
    return item


def refuse_rejection(batch: Batch) -> None:
    if "reject" in batch.conflict_policies:
        raise InvalidInput("A follow-up cannot use on_conflict='reject': nobody would be there to hear. Use 'ignore'.")

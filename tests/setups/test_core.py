"""A core set of the other folders' tests, run again on each setup of the database."""

# ruff: noqa: F401
import pytest

from tests.logs.test_keeping import test_a_log_lives_as_long_as_its_job
from tests.operations.conftest import pool
from tests.operations.test_causes import (
    test_a_workers_failures_are_grouped_by_place_and_timeouts_by_type,
    test_numbers_and_ids_do_not_split_a_cause_but_words_and_types_do,
    test_the_top_frame_is_the_applications_in_any_language,
)
from tests.setups.conftest import SETUPS
from tests.store.test_audit import test_the_trail_is_bounded_by_age_and_by_count_for_each_way_in
from tests.store.test_retention import test_each_job_is_kept_seven_days_as_the_ring_turns_round_twice
from tests.store.test_sql_enqueue import (
    test_a_unique_job_from_sql_meets_pythons,
    test_lists_from_both_sides_are_appended,
)
from tests.store.test_unique import (
    test_a_duplicate_is_a_result_until_the_job_has_finished,
    test_a_retry_gets_only_the_items_that_were_not_marked_done,
)
from tests.tenants.keys import stage
from tests.tenants.test_breakers import (
    test_it_opens_at_its_threshold_probes_at_growing_intervals_and_closes_on_a_success,
)
from tests.tenants.test_turns import (
    test_a_paused_or_full_tenant_is_passed_over_and_its_limits_hold_in_all_queues,
    test_priority_comes_first_then_turns_and_each_tenant_keeps_its_order,
)
from tests.waiting.test_handlers import (
    shop,
    test_a_job_waits_with_no_slot_or_attempt_and_keeps_its_turn,
    test_a_retry_waits_again_until_a_refund_has_begun,
)
from tests.worker.test_context import test_follow_ups_are_enqueued_only_with_the_completion
from tests.worker.test_failures import (
    test_a_dead_letter_is_retried_with_all_its_attempts_or_deleted,
    test_a_job_keeps_its_id_and_every_attempt,
    test_a_retry_waits_for_its_backoff,
)
from tests.worker.test_limits import test_failures_and_cancels_give_a_keys_place_back_and_groups_keep_their_order
from tests.worker.test_workflows import step, test_nested_steps_run_in_order_across_queues_and_read_their_parents

pytestmark = pytest.mark.parametrize("setup", SETUPS)
